"""Tells the simulator how a process ends, and whether the fault is in the set-up."""

import atexit
import os
import re
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from types import TracebackType
from typing import NoReturn

from rankwise import _patching, _sites
from rankwise._sim import activate, link
from rankwise._sim.imports import when_imported

# What loaders, PyTorch and extensions say when code needs a GPU or its libraries.
_NEEDS_CUDA = re.compile(
    r"lib(cu|nccl|nv|torch_cuda|c10_cuda)[\w-]*\.so|CUDA_HOME|NVIDIA driver|CUDA driver"
    r"|not compiled with CUDA|No CUDA GPUs|0 active drivers"
    r"|Could not run '(?!aten::).*' with arguments from the 'CPU' backend"
)


@dataclass
class _Ending:
    has_torch: bool = False
    is_failing: bool = False  # as far as is known: a `SystemExit` may yet be caught
    has_left: bool = False


_ending = _Ending()


def begin() -> None:
    _patching.wrap(sys, "excepthook")(_print_unless_obstacle)
    _patching.wrap(sys, "exit")(_exit)
    _patching.wrap(os, "_exit")(_exit_at_once)
    # Before Python waits for the other threads, which may be blocked for good.
    _patching.require(threading, "_register_atexit")(_fail_if_uncaught)
    atexit.register(lambda: None if _ending.is_failing else leave(0))
    when_imported("torch", lambda torch: setattr(_ending, "has_torch", True))
    os.register_at_fork(after_in_child=_forget_parent)


def obstacle_in(error: BaseException) -> str | None:
    """Why the program cannot be simulated, if that is what the exception comes from."""
    seen = [error]
    while (cause := seen[-1].__cause__) is not None and cause not in seen:
        seen.append(cause)
    return next(filter(None, map(_obstacle, reversed(seen))), None)


def explain(error: BaseException) -> None:
    """Says that the process is about to fail because of this exception."""
    obstacle = obstacle_in(error)
    cause = obstacle or f"uncaught exception: {link.describe(error)}"
    link.tell_mishap(cause, _place_of(error), obstacle is not None)


def fail(error: BaseException) -> None:
    explain(error)
    leave(1)


def leave(code: int) -> None:
    """The process has run the last of the user's code."""
    if _ending.has_left:
        return
    _ending.has_left = True
    if code == 0 and _ending.has_torch:
        activate.end_process()
    link.flush_output()
    if code != 0:
        link.say_farewell(code)


def give_up(error: Exception) -> NoReturn:
    """Ends a process that could not be prepared for the user's code."""
    cause = obstacle_in(error) or f"Python could not be prepared: {link.describe(error)}"
    link.tell_mishap(cause, _sites.Place("", 0), True)
    os._exit(1)


def _obstacle(error: BaseException) -> str | None:
    summary = link.describe(error)
    if isinstance(error, _patching.HookMoved):
        return f"{error}; use a release that this Rankwise supports"
    if type(error).__name__ == "NotSimulated":
        return str(error)
    if type(error).__module__ == "runpy":
        return f"{sys.executable} cannot run the module: {error}"
    if isinstance(error, SyntaxError) and os.path.isfile(error.filename or ""):
        return f"the program is not valid Python: {error.msg}"
    if isinstance(error, ModuleNotFoundError) and error.name:
        missing = "PyTorch" if error.name == "torch" else f"module named {error.name}"
        return (
            f"{sys.executable} has no {missing}; install it, or name another Python with --python"
        )
    if isinstance(error, (ImportError, OSError, RuntimeError, AssertionError)) and (
        _NEEDS_CUDA.search(summary)
    ):
        return f"the program uses code that needs a real GPU, which is not simulated: {summary}"
    if isinstance(error, ImportError):
        return f"the program cannot load a module: {summary}"
    return None


def _place_of(error: BaseException) -> _sites.Place:
    if isinstance(error, SyntaxError) and os.path.isfile(path := error.filename or ""):
        return _sites.Place(path.removeprefix(os.path.join(os.getcwd(), "")), error.lineno or 0)
    return _sites.of_traceback(error.__traceback__)


def _print_unless_obstacle(
    print_traceback: Callable[..., None],
    kind: type[BaseException],
    error: BaseException,
    traceback: TracebackType | None,
) -> None:
    """`rankwise sim` names an obstacle once, for all the ranks."""
    if not link.is_watched() or sys.flags.inspect or obstacle_in(error) is None:
        print_traceback(kind, error, traceback)


def _fail_if_uncaught() -> None:
    """Unlike `sys.excepthook`, no library replaces this."""
    error = getattr(sys, "last_value", None)
    if error is None or hasattr(sys, "ps1"):
        return
    # Test runners also set that variable, for exceptions that they have caught.
    outermost = error.__traceback__
    if outermost is None or outermost.tb_frame.f_globals.get("__name__") in ("__main__", "runpy"):
        fail(error)


def _exit(exit_: Callable[[object], NoReturn], status: object = None, /) -> NoReturn:
    if not _ending.has_left and threading.current_thread() is threading.main_thread():
        _ending.is_failing = status not in (None, 0)
        if _ending.is_failing:
            _explain_exit(status)
        if link.is_watched() and sys._getframe(2).f_globals.get("__name__") == "runpy":
            status = 1  # instead of a message from every rank
    exit_(status)


def _exit_at_once(exit_: Callable[[int], NoReturn], status: int) -> NoReturn:
    try:
        if status != 0 and not _ending.has_left:
            _explain_exit(status)
        link.say_farewell(status)
    finally:
        exit_(status)


def _explain_exit(status: object) -> None:
    error = sys.exc_info()[1]
    if isinstance(error, Exception):
        explain(error)
    elif link.is_watched():
        cause = "" if isinstance(status, int) else f"sys.exit: {status}".partition("\n")[0]
        link.tell_mishap(cause, _sites.here(), False)


def _forget_parent() -> None:
    _ending.is_failing = _ending.has_left = False
