"""Operations between their start and the wait that covers them."""

import ctypes
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import torch

from rankwise import _core
from rankwise._capi import Kind
from rankwise._sim import findings, link, native
from rankwise._sim.memory import holds, marks, tensors
from rankwise._sites import Place
from rankwise._torch.calls import Call
from rankwise._torch.work import BackendError

if TYPE_CHECKING:
    from rankwise._sim.distributed.communicator import Communicator

_flights_started = itertools.count()


class Flight:
    """Calls that were started together."""

    def __init__(self, communicator: "Communicator", calls: Sequence[Call], place: Place) -> None:
        self.communicator = communicator
        self.calls = calls
        self.place = place
        self.number = next(_flights_started)
        self.landed = False
        self.on_landing: list[Callable[[], None]] = []
        self.error: RuntimeError | None = None
        self.handle = ctypes.c_void_p()
        self._holds: list[holds.Hold] = []
        self._pins: list[int] = []
        first = calls[0]
        self.is_bookkeeping = first.is_bookkeeping
        is_transfer = first.kind in (Kind.SEND, Kind.RECV)
        # Flights of one lane run in order, so waiting for one covers those before it.
        has_own_lane = is_transfer and not communicator.on_gpu
        self.lane = (first.kind, first.peer, first.tag) if has_own_lane else None

    def __del__(self, free: Callable[..., None] = _core.lib.rw_work_free) -> None:
        free(self.handle)

    def wait_quietly(self) -> None:
        """Leaves a failure in `error`."""
        if not self.landed:
            link.before_blocking()
            self._note(_core.lib.rw_work_wait(self.handle, self.place.site()))
            self.communicator.land_through(self)

    def wait(self) -> None:
        self.wait_quietly()
        if self.error is not None:
            raise self.error

    def test(self) -> bool:
        if not self.landed:
            link.before_blocking()
            ended = ctypes.c_int()
            self._note(_core.lib.rw_work_wait_for(self.handle, 0, ended, self.place.site()))
            if ended.value or self.error is not None:
                self.communicator.land_through(self)
        return self.landed

    def _note(self, error: int | None) -> None:
        if error is not None:
            self.error = _core.take_error(error, BackendError)

    def uses(self) -> Iterator[tuple[Call, torch.Tensor, bool]]:
        """The program's tensors, and whether each is written."""
        for call in self.calls:
            yield from ((call, tensor, False) for tensor in call.reads)
            yield from ((call, tensor, True) for tensor in call.writes)

    def take_buffers(self) -> None:
        for call, tensor, writes in self.uses():
            for part in _written_parts(call, tensor) if writes else [tensor]:
                if part.numel() > 0:
                    row = findings.Row(call.name, self.place, "still pending")
                    self._holds.append(holds.Hold(part, writes, row, (self, call, tensor)))
                    holds.add(self._holds[-1])
        for buffer in (buffer for call in self.calls for buffer in (call.input, call.output)):
            if buffer is not None and buffer.numel() > 0:
                storage = buffer.untyped_storage()
                self._pins.append(storage.data_ptr())
                native.quick.rwpy_pin(
                    self._pins[-1], storage.nbytes(), marks.may_hold_marks(storage)
                )

    def give_buffers_back(self, *, with_results: bool) -> None:
        for hold in self._holds:
            holds.remove(hold)
            if tensors.storage_of(hold.tensor) != hold.storage:
                with_results = False  # it was resized, and they may no longer fit
        for call in self.calls if with_results else ():
            call.unstage(self.communicator.stager)
        for storage in self._pins:
            native.quick.rwpy_unpin(storage)
        self._holds, self._pins, self.calls = [], [], ()
        self.landed = True


def _written_parts(call: Call, output: torch.Tensor) -> list[torch.Tensor]:
    """All of it, unless the rank's own part is gathered or scattered in place."""
    if call.kind not in (Kind.ALL_GATHER_V, Kind.GATHER) or not output.is_contiguous():
        return [output]
    (own,) = call.reads
    first = (own.data_ptr() - output.data_ptr()) // output.element_size()
    if not 0 <= first <= output.numel() - own.numel():
        return [output]
    flat = output.view(-1)
    return [flat[:first], flat[first + own.numel() :]]


def first_to_end(flights: Sequence[Flight]) -> Flight:
    """Waits for one of them, which the seed chooses among those that can end."""
    handles = (ctypes.c_void_p * len(flights))(*(flight.handle for flight in flights))
    index = ctypes.c_size_t()
    link.before_blocking()
    native.check(_core.lib.rw_work_wait_any(handles, len(flights), index, flights[0].place.site()))
    flights[index.value].wait()
    return flights[index.value]
