"""The steps by which a Python process comes under the simulator."""


def before_torch() -> None:
    from rankwise._sim import native  # noqa: F401


def after_torch() -> None:
    """Patches PyTorch. It opens and starts nothing, so the process may still fork ranks."""


def begin_process() -> None:
    """Call it in each process that runs the user's code, once PyTorch is imported."""


def end_process() -> None:
    """Call it when such a process exits with no error."""
