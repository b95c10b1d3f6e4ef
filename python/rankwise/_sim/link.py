"""What a process tells `rankwise sim` about itself: its place, its threads and its current line."""

import _thread
import contextlib
import ctypes
import faulthandler
import os
import re
import signal
import sys
import threading
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char_p, c_int32, c_void_p
from dataclasses import dataclass

from rankwise import _patching, _sites
from rankwise._capi import Site, declare
from rankwise._sim import native, unwinding

declare(native.lib, "rwpy_claim", c_void_p, c_int32, c_int32, POINTER(c_int32))
declare(native.lib, "rwpy_tell_note", None, c_char_p)
declare(native.lib, "rwpy_tell_foreground_thread", None, c_int32)
declare(native.lib, "rwpy_tell_watcher_thread", None)
declare(native.lib, "rwpy_tell_position", None, Site)
declare(native.lib, "rwpy_tell_handling", None, c_char_p, Site, c_bool)
declare(native.lib, "rwpy_tell_mishap", None, c_char_p, Site, c_bool, c_int32)
declare(native.lib, "rwpy_say_farewell", None, c_int32)
declare(native.lib, "rwpy_await_question", c_bool)

_LONGEST_TEXT = 1000
_LONGEST_HEADLINE = 240
# The launcher's variables of the nearest Python process that this one descends from.
_PARENTS_PLACE = "RANKWISE_SIM_PARENT"


@dataclass
class _Process:
    is_watched: bool = False
    has_claimed: bool = False
    intended_rank: int = -1  # what its launcher gave it, if anything
    node_processes: int = 1
    handled_exception: int = id(None)


_process = _Process()


def claim(rank: int, world_size: int) -> None:
    """Takes this place in a job. One that conflicts with -n ends the run, with the reason."""
    watch()
    _process.has_claimed = True
    os.environ[_PARENTS_PLACE] = _place_in_environment()
    count = c_int32()
    native.check(native.lib.rwpy_claim(rank, world_size, ctypes.byref(count)))
    _process.node_processes = count.value
    if not faulthandler.is_enabled():
        faulthandler.enable(2)  # The report of a crash has only the last call, and not its line.


def node_processes() -> int:
    """How many processes of the job share this one's node. It is known after `claim`."""
    return _process.node_processes


def note(text: str) -> None:
    """Says in the report, once however many processes do, that a check is off."""
    native.lib.rwpy_tell_note(_encode(text))


def before_blocking() -> None:
    """Lets the report tell of an exception that a call in a `finally` block would hide."""
    error = sys.exc_info()[1]
    if id(error) == _process.handled_exception:
        return
    _process.handled_exception = id(error)
    place = _sites.of_traceback(None if error is None else error.__traceback__)
    if error is None or isinstance(error, (StopIteration, GeneratorExit)) or not place.file:
        native.lib.rwpy_tell_handling(b"", Site(), False)
    else:
        is_fatal = isinstance(error, Exception) and unwinding.is_passing_through(error)
        native.lib.rwpy_tell_handling(_encode(describe(error)), place.site(), is_fatal)


def describe(error: BaseException) -> str:
    """Its type and first line, with no address, since reports repeat byte for byte."""
    text = ""
    with contextlib.suppress(Exception):
        text = re.sub(r"\b0x[0-9a-f]{8,}", "0x...", str(error).strip().partition("\n")[0])
    if len(text) > _LONGEST_HEADLINE:
        text = text[:_LONGEST_HEADLINE].rpartition(" ")[0] + " ..."
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def tell_mishap(cause: str, place: _sites.Place, is_obstacle: bool) -> None:
    """Says why the process is about to fail."""
    native.lib.rwpy_tell_mishap(_encode(cause), place.site(), is_obstacle, _process.intended_rank)


def say_farewell(code: int) -> None:
    """After a failure, this returns only once the other ranks have gone as far as they can."""
    native.lib.rwpy_say_farewell(code)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def is_watched() -> bool:
    """Whether this is the program itself or one of its ranks, and no mere helper."""
    return _process.is_watched


def has_claimed() -> bool:
    return _process.has_claimed


def begin() -> None:
    """Call it once in a new interpreter."""
    _patching.wrap(threading.Thread, "start")(_start_thread)
    os.register_at_fork(after_in_child=_forget_parent)
    place = _place_in_environment()
    if os.environ.get(_PARENTS_PLACE) != place:
        os.environ[_PARENTS_PLACE] = place
        rank = os.environ.get("RANK", os.environ.get("LOCAL_RANK", ""))
        watch(int(rank) if rank.isdecimal() else -1)


def watch(intended_rank: int = -1) -> None:
    """From now on the simulator follows this process's threads, and can ask for its line."""
    if _process.is_watched:
        return
    _process.is_watched = True
    _process.intended_rank = intended_rank
    for thread in threading.enumerate():
        _tell_if_foreground(thread)
    introduced = threading.Event()
    _thread.start_new_thread(_answer_simulator, (introduced,))  # which `threading` does not list
    introduced.wait()  # or a run that ends at once would not know to ask


def _answer_simulator(introduced: threading.Event) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    native.lib.rwpy_tell_watcher_thread()
    introduced.set()
    if not native.lib.rwpy_await_question():
        return
    main = threading.main_thread().ident or 0
    place = _sites.of_frame(sys._current_frames().get(main))
    flush_output()
    native.lib.rwpy_tell_position(place.site())
    native.lib.rwpy_await_question()  # The one question comes as the run ends.
    if _process.has_claimed or _process.intended_rank >= 0:
        os._exit(1)
    signal.pthread_kill(main, signal.SIGINT)  # A launcher unwinds, and so removes its files.


def _start_thread(start: Callable[[threading.Thread], None], thread: threading.Thread) -> None:
    start(thread)
    if _process.is_watched:
        _tell_if_foreground(thread)


def _tell_if_foreground(thread: threading.Thread) -> None:
    if not thread.daemon and thread.native_id is not None:
        native.lib.rwpy_tell_foreground_thread(thread.native_id)


def _forget_parent() -> None:
    global _process
    _process = _Process()


def _place_in_environment() -> str:
    return f"{os.environ.get('RANK', '')}/{os.environ.get('LOCAL_RANK', '')}"


def _encode(text: str) -> bytes:
    return text[:_LONGEST_TEXT].encode(errors="backslashreplace")
