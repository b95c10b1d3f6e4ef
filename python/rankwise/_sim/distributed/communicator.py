"""One communicator of the engine."""

import ctypes
import hashlib
import threading
from collections.abc import Sequence

import torch

from rankwise._sim import link, native, sites
from rankwise._sim.distributed import conflicts
from rankwise._sim.distributed.acceptance import refuse
from rankwise._sim.distributed.calls import Call
from rankwise._sim.distributed.flight import Flight
from rankwise._sim.memory import tensors
from rankwise._sim.sites import Place

UNKNOWN_DEVICE = -1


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
        for earlier in conflicts.must_land_before(flight):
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
