"""Groups for NumPy arrays, which need no PyTorch."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading

from rankwise import _capi, _core, _sites
from rankwise._core import lib
from rankwise._errors import Error, UsageError

_IS_SIMULATED = bool(os.environ.get("RANKWISE_SIM_SOCKET"))


class Communicator:
    """One rank's membership of a job. `open` makes it, and the collectives take it as `group`.

    Leaving a `with` block closes it, and so does the end of the program.
    """

    __module__ = "rankwise"
    #: Its rank, the number of ranks, and its device on this node.
    rank: int
    size: int
    device: int
    backend: str

    def __init__(self, _handle: int) -> None:
        self.rank = lib.rw_comm_rank(_handle)
        self.size = lib.rw_comm_size(_handle)
        self.device = lib.rw_comm_device(_handle)
        self.backend = lib.rw_comm_backend(_handle).decode()
        self._handle: int | None = _handle
        self._calling = threading.RLock()
        self._is_on_device = not _IS_SIMULATED and _works_on_device(_handle)
        atexit.register(self.close)

    def close(self) -> None:
        """Leaves the job without waiting for the others."""
        atexit.unregister(self.close)
        if not self._calling.acquire(blocking=False):
            lib.rw_comm_abort(self._handle)  # which ends the other thread's call
            self._calling.acquire()
        try:
            handle, self._handle = self._handle, None
            _core.close_rank(handle, is_on_gpu=self._is_on_device)
        finally:
            self._calling.release()

    def world_rank(self, rank: int) -> int:
        """The rank that a member had when the job was opened, by which errors name it."""
        if not 0 <= rank < self.size:
            raise UsageError(f"there is no rank {rank} in a group of {self.size}")
        world_rank: int = lib.rw_comm_world_rank(self._open_handle(), rank)
        return world_rank

    def shrink(self) -> Communicator:
        """Closes this communicator, and gives one of the ranks that call this too, in their order.

        It blocks until each other rank has called it, died, closed its communicator or let the
        timeout pass. It raises `Error` on a rank that the others have gone on without.
        """
        with self._calling:
            if _IS_SIMULATED:
                from rankwise._sim import link

                link.before_blocking()
            old, new = ctypes.c_void_p(self._open_handle()), ctypes.c_void_p()
            _core.check(lib.rw_comm_shrink(old, 1, new, _sites.here().site()))
            self.close()
        assert new.value is not None
        return Communicator(new.value)

    def __enter__(self) -> Communicator:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<rankwise.Communicator: rank {self.rank} of {self.size} on {self.backend}>"

    def _open_handle(self) -> int:
        if self._handle is None:
            raise Error("the communicator is closed; open a new one to go on")
        return self._handle

    def _run(self, op: bytes, place: _sites.Place) -> None:
        with self._calling:
            if _IS_SIMULATED:
                from rankwise._sim import link

                link.before_blocking()
            work = _core.submit(self._open_handle(), [op])
            try:
                if _IS_SIMULATED:  # only a wait with no limit can be proved to hang
                    _core.check(lib.rw_work_wait(work, place.site()))
                else:
                    _core.wait(work, None)
            finally:
                lib.rw_work_cancel(work)  # after an interruption, the buffers must be free


def _works_on_device(handle: int) -> bool:
    byte = _capi.pack_buffer(0, 1, 0, 0, _capi.DTYPES["uint8"], 0, 0, 0, 0)
    array = ctypes.c_void_p()
    _core.check(lib.rw_array_create(handle, byte, array, _core.NO_SITE))
    memory: int = lib.rw_array_buffer(array).contents.memory
    lib.rw_array_free(array)
    return memory == _capi.MEMORY_DEVICE


def open(backend: str | None = None, *, timeout: float | None = None) -> Communicator:
    """Joins the job with one rank, and blocks until every process has.

    `backend` is a plugin's name or path, and `timeout` the seconds that a call may wait. They
    default to RANKWISE_BACKEND and RANKWISE_TIMEOUT. The launcher's variables say the rest.
    """
    return _open(backend, timeout, 1)[0]


def open_all(backend: str | None = None, *, timeout: float | None = None) -> list[Communicator]:
    """Like `open`, with a rank for each of this process's devices. Give each its own thread."""
    return _open(backend, timeout, _capi.ALL_DEVICES)


def _open(backend: str | None, timeout: float | None, local_ranks: int) -> list[Communicator]:
    if timeout is not None and not timeout > 0:
        raise UsageError(f"the timeout is {timeout}; give a positive number of seconds")
    config = _capi.Config(
        backend=None if backend is None else os.fsencode(backend),
        local_ranks=local_ranks,
        timeout_ns=0 if timeout is None else _core.nanoseconds(timeout),
        site=_sites.here().site(),
    )
    if _IS_SIMULATED:
        from rankwise._sim import link, native

        link.watch()
        config.plugin = native.lib.rwpy_plugin()
    return [Communicator(handle) for handle in _core.open_ranks(config)]
