"""One communicator of the engine, and the operations that are in flight on it."""

import ctypes
import hashlib
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence

import torch

from rankwise._capi import Kind
from rankwise._sim import findings, link, native, sites
from rankwise._sim.distributed.calls import Call
from rankwise._sim.memory import holds, marks, tensors
from rankwise._sim.sites import Place

UNKNOWN_DEVICE = -1

_flights_started = itertools.count()


def refuse(name: str, place: Place, reason: str, kind: str = "invalid-argument") -> None:
    """Reports a wrong call. If the run goes on, it raises as PyTorch would, unless it would not."""
    row = findings.Row(name, place, f"in {place.via}" if place.via else "")
    if kind == "overlapping-buffers":
        note = "a real backend would succeed, with wrong values"
        findings.report(kind, f"{name} is unsafe: {reason}", [row], note)
        return
    findings.report(kind, f"{name} is refused: {reason}", [row], "PyTorch would raise an error")
    raise ValueError(f"{name} is refused: {reason}")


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
        is_transfer = first.kind in (Kind.SEND, Kind.RECV)
        # Flights of one lane run in order, so waiting for one covers those before it.
        has_own_lane = is_transfer and not communicator.on_gpu
        self.lane = (first.kind, first.peer, first.tag) if has_own_lane else None

    def __del__(self, free: Callable[..., None] = native.lib.rw_work_free) -> None:
        free(self.handle)

    def wait(self) -> None:
        if not self.landed:
            link.before_blocking()
            self._note(native.lib.rw_work_wait(self.handle, self.place.site()))
            self.communicator.land_through(self)
        if self.error is not None:
            raise self.error

    def test(self) -> bool:
        if not self.landed:
            link.before_blocking()
            ended = ctypes.c_int()
            self._note(native.lib.rw_work_wait_for(self.handle, 0, ended, self.place.site()))
            if ended.value or self.error is not None:
                self.communicator.land_through(self)
        return self.landed

    def _note(self, error: int | None) -> None:
        try:
            native.check(error)
        except RuntimeError as failure:
            self.error = torch.distributed.DistBackendError(str(failure))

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
                    self._holds.append(
                        holds.Hold(part, writes, row, (self, call.is_direct(tensor)))
                    )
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
        for call in self.calls if with_results else ():
            call.unstage()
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


class Communicator:
    def __init__(
        self,
        key: object,
        name: str,
        members: Sequence[int],
        rank: int,
        model: str,
        device: int = UNKNOWN_DEVICE,
    ) -> None:
        """`key` is the same on every member, and `members` are ranks of the job."""
        self.on_gpu = model == "nccl"
        self.pending: list[Flight] = []
        self._lock = threading.RLock()
        self._handle = ctypes.c_void_p()
        digest = hashlib.blake2b(repr(key).encode(), digest_size=8).digest()
        native.check(
            native.lib.rwpy_open(
                int.from_bytes(digest, "little"),
                name.encode(errors="replace"),
                (ctypes.c_int32 * len(members))(*members),
                *(len(members), rank, device, model.encode(), sites.here().site(), self._handle),
            )
        )

    def start(self, calls: Sequence[Call], place: Place) -> Flight:
        flight = Flight(self, calls, place)
        for earlier in self._must_land_before(flight):
            earlier.wait()
        with self._lock, tensors.Unwatched():
            for call in calls:
                call.stage()
            link.before_blocking()
            self._submit([call.descriptor(place) for call in calls], flight)
            flight.take_buffers()
            self.pending.append(flight)
        for call in calls:
            if call.refusal is not None:
                flight.wait()
                refuse(call.name, place, call.refusal)
        return flight

    def _must_land_before(self, flight: Flight) -> list[Flight]:
        """The engine judges the buffers that it sees, so this is for tensors that are copied."""
        earlier_flights = []
        with tensors.Unwatched():
            for call, tensor, writes in flight.uses() if holds.held else ():
                side = call.writes if writes else call.reads
                for hold in holds.against(tensor, writes=writes):
                    earlier, is_direct = hold.owner
                    if is_direct and len(side) == 1 and tensor.is_contiguous():
                        continue
                    if earlier.communicator is self and earlier.lane == flight.lane:
                        earlier_flights.append(earlier)
                    else:
                        holds.report(hold, call.name, writes=writes)
        return earlier_flights

    def _submit(self, ops: Sequence[object], flight: Flight) -> None:
        if len(ops) == 1:
            native.check(native.lib.rw_submit(self._handle, ops[0], flight.handle))
            return
        batch = ctypes.c_void_p()
        native.check(native.lib.rw_batch_create(batch))
        try:
            for op in ops:
                native.check(native.lib.rw_batch_add(batch, self._handle, op))
            native.check(native.lib.rw_batch_submit(batch, flight.handle))
        finally:
            native.lib.rw_batch_free(batch)

    def land_through(self, last: Flight) -> None:
        with self._lock, tensors.Unwatched():
            landing = [f for f in self.pending if f.lane == last.lane and f.number <= last.number]
            self.pending = [flight for flight in self.pending if flight not in landing]
            for flight in landing:
                flight.give_buffers_back(with_results=flight.error is None)
        for flight in landing:
            while flight.on_landing:
                flight.on_landing.pop(0)()

    def close(self) -> None:
        """Aborts what is pending."""
        with self._lock, tensors.Unwatched():
            if self.pending:
                native.lib.rw_comm_abort(self._handle)
            native.lib.rw_comm_close(self._handle)
            self._handle = ctypes.c_void_p()
            while self.pending:
                flight = self.pending.pop()
                flight.error = torch.distributed.DistBackendError("the process group was aborted")
                flight.give_buffers_back(with_results=False)
