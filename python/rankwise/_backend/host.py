"""Calls on CPU tensors."""

import array
import collections
import contextlib
import ctypes
import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from rankwise import _core
from rankwise._backend import futures
from rankwise._backend.opening import Membership, connect_host
from rankwise._capi import MEMORY_HOST, Kind, pack_buffer, pack_op
from rankwise._core import NO_SITE, lasting, lib
from rankwise._errors import Error, UsageError
from rankwise._sites import Place
from rankwise._torch.calls import TRANSFERS, Call, type_of
from rankwise._torch.staging import Stager
from rankwise._torch.work import BackendError

_STAGER = Stager()
# Other threads cannot submit during this wait, so the rest of a longer one goes the usual way.
_SHORT_WAIT_NS = 1_000_000
#: How long closing waits for a send or recv, which the program may have given up on.
_PATIENCE_AT_CLOSE = 1.0


class HostFlight:
    """Calls that were started together. They have landed once their results are in place."""

    __slots__ = ("_communicator", "_handle", "_lock", "_was_raised", "calls", "error")

    def __init__(
        self, communicator: "HostCommunicator", calls: Sequence[Call], handle: Any
    ) -> None:
        self._communicator = communicator
        self._handle = handle  # None once it has landed
        self._lock = threading.Lock()  # the core takes one wait at a time
        self._was_raised = False
        self.calls = calls
        self.error: Error | None = None

    def __del__(self) -> None:
        if isinstance(self.error, UsageError) and not self._was_raised:
            self._communicator.unseen_error = self.error

    @property
    def has_landed(self) -> bool:
        return self._handle is None

    def wait(self, timeout: float | None = None) -> None:
        communicator = self._communicator
        # The core takes one wait at a time, and another thread's may last longer than this one.
        if not self._lock.acquire(True, timeout or -1):
            communicator.abort()
            self._lock.acquire()
        try:
            self._conclude(lambda: _core.wait(self._handle, timeout, BackendError))
        finally:
            self._lock.release()
        if self.error is not None:
            self._was_raised = True
            raise self.error
        if communicator.unseen_error is not None:
            error, communicator.unseen_error = communicator.unseen_error, None
            raise error

    def test(self) -> bool:
        return self.land(0)

    def promise(self, result: list[Tensor]) -> torch.futures.Future[Any]:
        return futures.promise(self, result, self._communicator.keeper)

    def land(self, timeout: float) -> bool:
        """False if it has not ended in time."""
        if not self._lock.acquire(True, timeout):
            return False
        try:
            return self._conclude(lambda: _core.wait_for(self._handle, timeout, BackendError))
        finally:
            self._lock.release()

    def _conclude(self, has_ended: Callable[[], bool]) -> bool:
        if self._handle is None:
            return True
        try:
            if not has_ended():
                return False
        except Error as error:
            self.error = error.with_traceback(None)  # which would keep this flight alive
        self._communicator.land_those_before(self)
        try:
            for call in self.calls if self.error is None else ():
                call.unstage(_STAGER)
        except RuntimeError as error:  # as when the program has resized one meanwhile
            self.error = Error(f"the result of {call.name} could not be stored: {error}")
        self._communicator.forget(self)
        lib.rw_work_free(self._handle)
        self._handle, self.calls = None, ()
        return True


class HostCommunicator:
    def __init__(self, membership: Membership) -> None:
        self.timeout = membership.timeout
        self.keeper = futures.Keeper()
        #: The mismatch of work that was dropped, for the next wait to raise.
        self.unseen_error: Error | None = None
        self._connection = connect_host(membership)
        self._submitting = threading.RLock()
        # Both keep the tensors alive. Collectives end in order, and transfers in any.
        self._collectives: collections.deque[HostFlight] = collections.deque()
        self._transfers: dict[HostFlight, None] = {}
        self._may_owe_copies = False

    def start(self, calls: Sequence[Call], place: Place) -> HostFlight:
        if self._collectives or self._transfers:
            self._make_way_for(calls)
        ops = []
        for call in calls:
            call.stage(_STAGER)
            self._may_owe_copies |= call.output_is_copy
            ops.append(call.descriptor(place, MEMORY_HOST))
        with self._submitting:
            if self._connection.handle is None:
                raise BackendError(f"{calls[0].name} is called on a destroyed process group")
            handle = _core.submit(self._connection.handle, ops, BackendError)
            flight = HostFlight(self, calls, handle)
            if calls[0].kind in TRANSFERS:
                self._transfers[flight] = None
            else:
                self._collectives.append(flight)
        return flight

    def all_reduce_at_once(self, tensor: Tensor, reduction: int, place: Place) -> bool:
        """A short cut for the most frequent call, blocking on a tensor that needs no copy, where
        Python's own work would take longer than the core's. False if it does not apply."""
        op, _ = _all_reduce_of(tensor.data_ptr(), tensor.shape, tensor.dtype, reduction, place)
        handle, ended = ctypes.c_void_p(), ctypes.c_int()
        with self._submitting:
            if self._collectives or self.unseen_error is not None:
                return False
            if (error := lib.rw_submit(self._connection.handle, op, handle)) is not None:
                lib.rw_error_free(error)  # the usual way meets it again, and explains it
                return False
            try:
                error = lib.rw_work_wait_for(handle, _SHORT_WAIT_NS, ended, NO_SITE)
            finally:
                if error is not None or not ended:
                    lib.rw_error_free(error)
                    call = Call("all_reduce", Kind.ALL_REDUCE, [tensor], [tensor])
                    self._collectives.append(flight := HostFlight(self, [call], handle))
        if error is None and ended:
            lib.rw_work_free(handle)
        else:
            flight.wait()
        return True

    def announce_refusal(self, name: str, reason: str, place: Place, count: int) -> None:
        """Takes the turns of refused calls. Unless all refuse alike, all get the same mismatch."""
        self.start([Call(f"{name} (refused: {reason})", Kind.BARRIER)] * count, place).wait()

    def land_those_before(self, flight: HostFlight) -> None:
        if flight in self._transfers:
            return
        while (first := self._collectives[0]) is not flight:
            first.land(self.timeout)

    def forget(self, flight: HostFlight) -> None:
        if flight in self._transfers:
            del self._transfers[flight]
        else:
            self._collectives.popleft()

    def _make_way_for(self, calls: Sequence[Call]) -> None:
        # Lets go of the tensors of work that nobody waits for.
        for flights in (self._collectives, self._transfers):
            with contextlib.suppress(RuntimeError, StopIteration):  # another thread changed them
                while next(iter(flights)).test():
                    pass
        # A call may use what the one before it writes, but copies are made outside that order.
        takes_copy = any(call.takes_copy() for call in calls)
        self._may_owe_copies &= bool(self._collectives)
        if not (takes_copy or self._may_owe_copies):
            return
        used = _storages(tensor for call in calls for tensor in (*call.reads, *call.writes))
        for flight in list(self._collectives):
            for earlier in flight.calls:
                if (takes_copy or earlier.output_is_copy) and used & _storages(earlier.writes):
                    flight.wait()

    def abort(self) -> None:
        with self._submitting:
            lib.rw_comm_abort(self._connection.handle)

    def close(self, *, waits: bool) -> None:
        pending = [(flight, self.timeout) for flight in list(self._collectives)]
        pending += [(flight, _PATIENCE_AT_CLOSE) for flight in list(self._transfers)]
        if pending and not (waits and all(flight.land(time) for flight, time in pending)):
            self.abort()
            for flight, _ in pending:
                flight.land(self.timeout)
        self.keeper.stop()
        with self._submitting:
            handle, self._connection.handle = self._connection.handle, None
        _core.close_rank(handle)


@functools.lru_cache(maxsize=256)
def _all_reduce_of(
    address: int, shape: torch.Size, dtype: torch.dtype, reduction: int, place: Place
) -> tuple[bytes, object]:
    """The rw_op, and the shape that it points to."""
    extents = array.array("q", shape if len(shape) > 1 else ())
    code, size, name = type_of(dtype)
    data = pack_buffer(
        address,
        shape.numel(),
        extents.buffer_info()[0],
        len(extents),
        code,
        MEMORY_HOST,
        0,
        size,
        name,
    )
    file, via = (lasting(text) if text else 0 for text in (place.file, place.via))
    names = {"name": lasting("all_reduce"), "via": via, "file": file, "line": place.line}
    return pack_op(Kind.ALL_REDUCE, data, data, reduce=reduction, **names), extents


def _storages(tensors: Iterable[Tensor]) -> set[int]:
    return {tensor.untyped_storage().data_ptr() for tensor in tensors}
