"""One communicator of the engine."""

import contextlib
import ctypes
import datetime
import hashlib
import threading
from collections.abc import Iterator, Sequence

import torch

from rankwise import _core, _sites
from rankwise._sim import link, native
from rankwise._sim.distributed import conflicts
from rankwise._sim.distributed.acceptance import refuse
from rankwise._sim.distributed.flight import Flight
from rankwise._sim.distributed.staging import MarkingStager
from rankwise._sim.memory import tensors
from rankwise._sites import Place
from rankwise._torch.calls import Call

UNKNOWN_DEVICE = -1


def _nanoseconds(timeout: datetime.timedelta) -> int:
    return min(max(timeout // datetime.timedelta(microseconds=1), 0) * 1000, 2**63 - 1)


class Communicator:
    def __init__(
        self,
        key: object,
        name: str,
        members: Sequence[int],
        rank: int,
        model: str,
        device: int = UNKNOWN_DEVICE,
        *,
        timeout: datetime.timedelta,
        is_stock: bool = True,
    ) -> None:
        """`key` is the same on every member, and `members` are ranks of the job. A wait lets
        `timeout` pass, in virtual time, only if an injected fault holds it up."""
        self.on_gpu = model == "nccl"
        self.stager = MarkingStager(is_stock=is_stock)
        self.pending: list[Flight] = []
        self.has_failed = False
        self._lock = threading.RLock()
        self._handle = ctypes.c_void_p()
        digest = hashlib.blake2b(repr(key).encode(), digest_size=8).digest()
        self._member = (int.from_bytes(digest, "little"), rank)
        self._timeout = timeout
        native.check(
            native.lib.rwpy_open(
                self._member[0],
                name.encode(errors="replace"),
                (ctypes.c_int32 * len(members))(*members),
                *(len(members), rank, device, model.encode(), _nanoseconds(timeout)),
                *(_sites.here().site(), self._handle),
            )
        )

    def set_timeout(self, timeout: datetime.timedelta) -> None:
        self._timeout = timeout
        if self._handle:
            native.check(native.lib.rwpy_set_timeout(*self._member, _nanoseconds(timeout)))

    @contextlib.contextmanager
    def waiting_at_most(self, timeout: datetime.timedelta) -> Iterator[None]:
        usual = self._timeout
        self.set_timeout(min(timeout, usual) if self.on_gpu else timeout)
        try:
            yield
        finally:
            self.set_timeout(usual)

    def start(self, calls: Sequence[Call], place: Place) -> Flight:
        flight = Flight(self, calls, place)
        for earlier in conflicts.must_land_before(flight):
            earlier.wait()
        with self._lock, tensors.Unwatched():
            for call in calls:
                call.stage(self.stager)
            link.before_blocking()
            ops = [call.descriptor(place) for call in calls]
            flight.handle = _core.submit(self._handle.value, ops)
            flight.take_buffers()
            self.pending.append(flight)
        for call in calls:
            if call.refusal is not None:
                flight.wait()
                refuse(call.name, place, call.refusal)
        return flight

    def land_through(self, last: Flight) -> None:
        self.has_failed = self.has_failed or last.error is not None
        with self._lock, tensors.Unwatched():
            landing = [f for f in self.pending if f.lane == last.lane and f.number <= last.number]
            self.pending = [flight for flight in self.pending if flight not in landing]
            for flight in landing:
                # An error may have cut off those before it too.
                flight.error = flight.error or last.error
                flight.give_buffers_back(with_results=flight.error is None)
        for flight in landing:
            while flight.on_landing:
                flight.on_landing.pop(0)()

    def close(self) -> None:
        """Aborts what is pending."""
        with self._lock, tensors.Unwatched():
            if self.pending:
                _core.lib.rw_comm_abort(self._handle)
            _core.lib.rw_comm_close(self._handle)
            self._handle = ctypes.c_void_p()
            while self.pending:
                flight = self.pending.pop()
                flight.error = torch.distributed.DistBackendError("the process group was aborted")
                flight.give_buffers_back(with_results=False)
