"""The steps by which a Python process comes under the simulator.

Imports are local, since each step may load only what the steps before it have made safe.
"""

_queried_at: set[object] = set()


def before_torch() -> None:
    from rankwise._sim import native  # noqa: F401


def after_torch() -> None:
    """Patches PyTorch. It opens and starts nothing, so the process may still fork ranks."""
    from rankwise._sim import cuda, link
    from rankwise._sim.distributed import takeover
    from rankwise._sim.memory import allocation, exits, holds, runner

    allocation.install()
    exits.install()
    holds.install()
    takeover.install()
    cuda.install(
        cuda.Hooks(
            make_runner=runner.make_runner,
            run_backward=runner.run_unseen,
            synchronize=takeover.synchronize,
            on_query=_note_query,
            on_note=link.note,
        )
    )


def _note_query() -> None:
    from rankwise import _sites
    from rankwise._sim import link

    place = _sites.here()
    if place.via is None and place not in _queried_at:
        _queried_at.add(place)
        link.note(f"query() at {place.text()} is always true here; on a GPU it may be false")


def end_process() -> None:
    """Call it when a process that has imported PyTorch exits with no error."""
    from rankwise._sim.distributed import takeover

    takeover.finish()
