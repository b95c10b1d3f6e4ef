"""Calls on CUDA tensors, ordered on streams as ProcessGroupNCCL orders its own."""

import contextlib
import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rankwise import _core
from rankwise._backend.opening import Membership, connect_gpu
from rankwise._capi import MEMORY_DEVICE
from rankwise._core import NO_SITE, lib
from rankwise._errors import Error
from rankwise._sites import Place
from rankwise._torch.calls import Call
from rankwise._torch.staging import Stager
from rankwise._torch.work import BackendError

_STAGER = Stager()


class GpuFlight:
    """Calls that were put on `stream` together, when `origin` was the current one."""

    def __init__(
        self,
        calls: Sequence[Call],
        handle: Any,
        stream: torch.cuda.Stream,
        origin: torch.cuda.Stream,
    ) -> None:
        self._handle = handle
        self._lock = threading.Lock()  # the core takes one wait at a time
        self._stream = stream
        self._origin = origin
        # The allocator reuses a tensor's memory in the order of the stream that it came from. So
        # the tensors are held until that stream follows the calls, or the allocator is told.
        self._held = [] if stream == origin else [t for c in calls for t in (*c.reads, *c.writes)]
        self._end = stream.record_event()
        self.error: Error | None = None

    def __del__(self, free: Any = lib.rw_work_free) -> None:
        for tensor in self._held:
            tensor.record_stream(self._stream)
        free(self._handle)

    def wait(self, timeout: float | None = None) -> None:
        """Holds the current stream back. Only with a timeout does the host wait too."""
        current = torch.cuda.current_stream(self._stream.device)
        if current != self._stream:
            current.wait_event(self._end)
        if current == self._origin:
            self._held = []
        self._has_ended(timeout or 0)
        if self.error is not None:
            raise self.error

    def test(self) -> bool:
        return self._has_ended(0) and (self.error is not None or self._end.query())

    def promise(self, result: list[Tensor]) -> torch.futures.Future[Any]:
        """It is done at once, and whoever uses its value is held back on their stream."""
        future: torch.futures.Future[Any] = torch.futures.Future(devices=[self._stream.device])
        self._has_ended(0)
        if self.error is not None:
            raise self.error
        with torch.cuda.stream(self._stream):
            future.set_result(result)
        return future

    def _has_ended(self, timeout: float) -> bool:
        """A timeout that passes ends the communicator."""
        wait = _core.wait if timeout else _core.wait_for
        with self._lock:
            try:
                return self.error is not None or wait(self._handle, timeout, BackendError)
            except Error as error:
                self.error = error.with_traceback(None)
                return True


class GpuCommunicator:
    def __init__(self, membership: Membership, role: str, device: int) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._used = {self._stream}
        self._connection = connect_gpu(membership, role, device)
        self._submitting = threading.RLock()

    def start(self, calls: Sequence[Call], place: Place, *, is_async: bool = True) -> GpuFlight:
        origin = torch.cuda.current_stream(self._device)
        # To the core, the default stream's handle of 0 means the communicator's own.
        stream = self._stream if is_async or origin.cuda_stream == 0 else origin
        with self._submitting, contextlib.ExitStack() as scope:
            if self._connection.handle is None:
                raise BackendError(f"{calls[0].name} is called on a destroyed process group")
            if stream != origin:
                stream.wait_stream(origin)
            self._used.add(stream)
            # Copies are allocated and made on that stream too, so they can be freed at any time.
            if any(call.takes_copy() for call in calls):
                scope.enter_context(torch.cuda.stream(stream))
            ops = []
            for call in calls:
                call.tag = 0  # NCCL has none, and PyTorch ignores them there
                call.stage(_STAGER)
                ops.append(call.descriptor(place, MEMORY_DEVICE, self._device, stream.cuda_stream))
            handle = _core.submit(self._connection.handle, ops, BackendError)
            for call in calls:
                call.unstage(_STAGER)
            return GpuFlight(calls, handle, stream, origin)

    def synchronize(self) -> None:
        """Blocks the host until the calls made so far are done."""
        for stream in list(self._used) if self._connection.handle is not None else ():
            error = lib.rw_synchronize(self._connection.handle, stream.cuda_stream, NO_SITE)
            _core.check(error, BackendError)

    def abort(self) -> None:
        lib.rw_comm_abort(self._connection.handle)

    def close(self, *, waits: bool) -> None:
        if waits:
            with contextlib.suppress(Error):  # a failed group can still be destroyed
                self.synchronize()
        with self._submitting:
            handle, self._connection.handle = self._connection.handle, None
        _core.close_rank(handle, is_on_gpu=True)
