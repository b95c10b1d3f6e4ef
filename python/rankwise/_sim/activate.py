"""The steps by which a Python process comes under the simulator.

Imports are local, since each step may load only what the steps before it have made safe.
"""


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
            on_note=link.note,
        )
    )


def end_process() -> None:
    """Call it when a process that has imported PyTorch exits with no error."""
    from rankwise._sim.distributed import takeover

    takeover.finish()
