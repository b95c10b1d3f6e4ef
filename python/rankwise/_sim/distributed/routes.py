"""Which communicator each call of a process group goes to, as in ProcessGroupNCCL."""

import datetime
import sys
import threading
from collections.abc import Mapping, Sequence

import torch

from rankwise._capi import Kind
from rankwise._sim import cuda, findings, link
from rankwise._sim.distributed import futures
from rankwise._sim.distributed.communicator import UNKNOWN_DEVICE, Communicator
from rankwise._sim.distributed.flight import Flight
from rankwise._sim.distributed.notices import Notices
from rankwise._sites import Place
from rankwise._torch.calls import BadArgumentError, Call


def _name_device(device: int) -> str:
    return "the host" if device == cuda.HOST else f"GPU {device}"


class Routes:
    """A group has a communicator for each backend and device, made on first use. On NCCL, a send
    or recv outside a batch has one for its pair of ranks, unless the group is bound to a device."""

    def __init__(
        self,
        key: object,
        name: str,
        members: Sequence[int],
        rank: int,
        models: Mapping[str, str],
        bound_device: int | None,
        *,
        timeout: datetime.timedelta,
        is_stock: bool,
    ) -> None:
        """`models` has the model for "cpu" tensors, for "cuda" ones, or for both. `is_stock` says
        that the program asked for one of PyTorch's own backends, and not for rankwise."""
        self.is_stock = is_stock
        self.members = members
        self.models = models
        self.timeout = timeout
        self._key = key
        self.name = name
        self._rank = rank
        self._bound_device = bound_device
        self._is_mixed = len(set(models.values())) > 1
        self._gpus: list[int] = []
        self._last_device: int | None = None
        self._open: dict[object, Communicator] = {}
        self._lock = threading.Lock()
        self._first_use: Flight | None = None
        self.notices = Notices(lambda: self._communicator("notices", "ucx"), rank, len(members))
        if bound_device is not None:
            self.choose(bound_device, Place("", 0))

    def device_of(self, tensors: Sequence[torch.Tensor], place: Place) -> int | None:
        known = {device for tensor in tensors if (device := cuda.device_of(tensor)) is not None}
        if len(known) > 1 and "nccl" in self.models.values():
            where = " and ".join(map(_name_device, sorted(known)))
            raise BadArgumentError(f"its tensors are on {where}", "device-mismatch")
        if known:
            self._last_device = max(known)
            return self._last_device
        if self._is_mixed and place.via is None:
            return cuda.HOST  # the program cannot have moved it to a GPU unseen
        presumed = cuda.presumed_device()
        if presumed is not None:
            self._last_device = presumed
        return self._last_device if self._is_mixed else presumed

    def model_for(self, device: int | None) -> str:
        if device is None:
            return self.models.get("cuda") or self.models["cpu"]
        model = self.models.get("cpu" if device == cuda.HOST else "cuda")
        if model is None:
            backend = next(iter(self.models.values()))
            reason = (
                f"its tensor is on {_name_device(device)}, which this {backend} group cannot use"
            )
            raise BadArgumentError(reason, "device-mismatch")
        return model

    def _place_of(self, gpu: int | None) -> int:
        """Which of this rank's GPUs it is, in the order of first use."""
        if gpu is None:
            return 0
        if gpu not in self._gpus:
            # Only a process that has GPUs to itself can be meant to drive several.
            shares = cuda.visible_count() < 2 * link.node_processes()
            if self._gpus and (shares or self._bound_device is not None):
                reason = f"it runs on GPU {gpu}, and this rank's other calls on GPU {self._gpus[0]}"
                raise BadArgumentError(reason, "device-mismatch")
            # A barrier may have opened the group before its GPUs were known, so compare them here.
            self._communicator(("placement", len(self._gpus)), "nccl", gpu)
            self._gpus.append(gpu)
        return self._gpus.index(gpu)

    def _communicator(
        self, role: object, model: str, device: int | None = None, peer: int | None = None
    ) -> Communicator:
        ranks = range(len(self.members)) if peer is None else sorted({self._rank, peer})
        members = [self.members[rank] for rank in ranks]
        key = (self._key, role, None if peer is None else tuple(ranks))
        with self._lock:
            if key not in self._open:
                known = UNKNOWN_DEVICE if device is None or model != "nccl" else device
                own = ranks.index(self._rank)
                self._open[key] = Communicator(
                    key,
                    self.name,
                    members,
                    own,
                    model,
                    known,
                    timeout=self.timeout,
                    is_stock=self.is_stock,
                )
            return self._open[key]

    def choose(self, device: int | None, place: Place, *, is_batch: bool = False) -> Communicator:
        model = self.model_for(device)
        if model != "nccl":
            return self._communicator(model if self._is_mixed else 0, model)
        communicator = self._communicator(self._place_of(device), model, self._gpu(device))
        # NCCL needs every member to set a communicator up. A collective waits for them anyway.
        if self._first_use is None and self._bound_device is None:
            call = Call("the group's first NCCL call", Kind.BARRIER, is_bookkeeping=True)
            self._first_use = self._communicator("first use", "gloo").start([call], place)
            if is_batch:
                self._first_use.wait()
        return communicator

    def _gpu(self, device: int | None) -> int | None:
        return self._gpus[0] if device is None and self._gpus else device

    def start_lone_transfer(self, call: Call, device: int | None, place: Place) -> Flight:
        if not 0 <= call.peer < len(self.members):
            raise BadArgumentError(f"its peer is {call.peer} in a group of {len(self.members)}")
        if self.model_for(device) != "nccl":
            notice = self.notices.note(call, place) if self.is_stock else None
            flight = self.choose(device, place).start([call], place)
            if notice is not None and not flight.landed:
                flight.on_landing.append(notice.wait)
            return flight
        if self._bound_device is not None:
            return self.choose(device, place).start([call], place)
        self._place_of(device)
        peer, call.peer = call.peer, int(call.peer > self._rank)
        return self._communicator("pair", "nccl", self._gpu(device), peer).start([call], place)

    def set_timeout(self, timeout: datetime.timedelta) -> None:
        self.timeout = timeout
        for communicator in list(self._open.values()):
            communicator.set_timeout(timeout)

    def pending(self) -> list[Flight]:
        flights = [flight for each in list(self._open.values()) for flight in each.pending]
        return [flight for flight in flights if not flight.is_bookkeeping]

    def await_gpus(self) -> None:
        for flight in sorted(self.pending(), key=lambda flight: flight.number):
            if flight.communicator.on_gpu:
                flight.wait()

    def finish(self) -> None:
        """Waits for all that is pending, as NCCL's shutdown does."""
        pending = sorted(self.pending(), key=lambda flight: flight.number)
        # A library's leftovers are not the user's to fix.
        forgotten = [
            findings.Row(flight.calls[0].name, flight.place)
            for flight in pending
            if flight.place.via is None and not futures.is_owed_by(flight)
        ]
        for flight in pending:
            flight.wait_quietly()
        # Once a call has failed, the program is right to abandon the rest.
        if any(each.has_failed for each in list(self._open.values())):
            return
        for row in forgotten[:1]:
            message = f"nothing waits for {row.op} before its group is destroyed or its rank ends"
            note = "nothing tells the program when its tensors are free, or that it has failed"
            findings.report("never-waited", message, [row], note)

    def close(self, *, abort: bool) -> None:
        # While an exception unwinds, a wait could hang and hide it.
        if not abort and sys.exc_info()[0] is None:
            self.finish()
        # Peers learn that this rank has left only of a communicator that it had opened.
        self._communicator(0, self.model_for(None))
        for communicator in self._open.values():
            communicator.close()
