"""The core library. Calls into it release the GIL."""

import ctypes
import functools
import os
import sys
import threading
import time
from collections.abc import Sequence
from typing import Any

from rankwise import _capi, _locations, _runtime_library
from rankwise._capi import Status
from rankwise._errors import Error, UsageError

_runtime_library.load()
lib = ctypes.CDLL(_locations.core_library())
_capi.declare_api(lib)

NO_SITE = _capi.Site()
# The longest that one call into the library waits, so that Python gets to handle signals.
_WAIT_SLICE = 0.1
_LEAVE_GROUP_USABLE = (Status.INVALID_ARGUMENT, Status.UNSUPPORTED, Status.MISMATCH)


@functools.cache
def lasting(text: str) -> int:
    """The address of a C string that lasts until the process ends."""
    address: int = lib.rw_intern(os.fsencode(text))
    return address


def take_error(error: int, fatal: type[Error] = Error) -> Error:
    """Frees what a native function returned, and gives it as an exception."""
    kind = UsageError if lib.rw_error_status(error) in _LEAVE_GROUP_USABLE else fatal
    exception = kind(lib.rw_error_message(error).decode(errors="replace"))
    if finding := lib.rw_error_finding_json(error):
        import json

        exception.finding = json.loads(finding.decode(errors="replace"))
        _use_python_help(exception, exception.finding)
    count = ctypes.c_size_t()
    lost = lib.rw_error_lost_ranks(error, count)
    exception.lost_ranks = [lost[index] for index in range(count.value)]
    lib.rw_error_free(error)
    return exception


def _use_python_help(exception: Error, finding: dict[str, Any]) -> None:
    """The core's own help names calls of the C++ API."""
    native = ctypes.CDLL(_locations.native_file("librankwise_python.so"))
    _capi.declare(native, "rwpy_help", ctypes.c_char_p, ctypes.c_char_p, ctypes.c_char_p)
    usual = finding["help"]
    finding["help"] = native.rwpy_help(finding["kind"].encode(), usual.encode()).decode()
    exception.args = (str(exception).replace(usual, finding["help"]),)


def check(error: int | None, fatal: type[Error] = Error) -> None:
    if error is not None:
        raise take_error(error, fatal)


def nanoseconds(seconds: float) -> int:
    return max(1, int(min(seconds, 1e9) * 1e9))


def open_ranks(config: _capi.Config, fatal: type[Error] = Error) -> list[int]:
    config.struct_size = ctypes.sizeof(config)
    comms, count = (ctypes.c_void_p * _capi.MAX_LOCAL_RANKS)(), ctypes.c_size_t()
    check(lib.rw_open(config, comms, len(comms), count), fatal)
    return [comm for comm in comms[: count.value] if comm is not None]


def close_rank(comm: int | None, *, is_on_gpu: bool = False) -> None:
    """A process that an uncaught exception is ending stays in its groups, so that the other ranks
    learn of its death and do not take it to have left."""
    is_dying = hasattr(sys, "last_value") and not threading.main_thread().is_alive()
    if is_dying and not os.environ.get("RANKWISE_SIM_SOCKET"):
        if not is_on_gpu:
            return
        lib.rw_comm_abort(comm)  # a kernel that waits for a peer would hold up the exit
    lib.rw_comm_close(comm)


def submit(comm: int | None, ops: Sequence[bytes], fatal: type[Error] = Error) -> ctypes.c_void_p:
    """Starts packed operations together, and gives their work."""
    work = ctypes.c_void_p()
    if len(ops) == 1:
        check(lib.rw_submit(comm, ops[0], work), fatal)
        return work
    batch = ctypes.c_void_p()
    check(lib.rw_batch_create(batch), fatal)
    try:
        for op in ops:
            check(lib.rw_batch_add(batch, comm, op), fatal)
        check(lib.rw_batch_submit(batch, work), fatal)
    finally:
        lib.rw_batch_free(batch)
    return work


def wait_for(work: ctypes.c_void_p, seconds: float, fatal: type[Error] = Error) -> bool:
    """Whether the work has ended in time. If it has failed, this raises its error."""
    ended, deadline = ctypes.c_int(), time.monotonic() + seconds
    while True:
        slice_ns = int(min(seconds, _WAIT_SLICE) * 1e9)
        check(lib.rw_work_wait_for(work, slice_ns, ended, NO_SITE), fatal)
        if ended or (seconds := deadline - time.monotonic()) <= 0:
            return bool(ended)


def wait(work: ctypes.c_void_p, timeout: float | None, fatal: type[Error] = Error) -> bool:
    """Like `wait_for`, but running out of time, by default the communicator's, is an error. The
    watchdog counts this as blocking, and that as polling."""
    ended, timeout_ns = ctypes.c_int(), nanoseconds(timeout) if timeout else 0
    while not ended:
        check(lib.rw_work_wait_step(work, timeout_ns, ended, NO_SITE), fatal)
    return True
