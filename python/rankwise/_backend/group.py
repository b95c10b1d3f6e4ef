"""The process group of a real job."""

import atexit
import dataclasses
import datetime
import os
import sys
import threading
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import PrefixStore

from rankwise import _sites
from rankwise._backend.gpu import GpuCommunicator, GpuFlight
from rankwise._backend.host import HostCommunicator, HostFlight
from rankwise._backend.opening import Membership
from rankwise._backend.work import Work
from rankwise._capi import Kind
from rankwise._errors import UsageError
from rankwise._sites import Place
from rankwise._torch.calls import TRANSFERS, BadArgumentError, Call
from rankwise._torch.group import (
    Build,
    Group,
    naming,
    one,
    plain,
    real,
    reduction_code,
    shown_name,
    takes_host_tensors,
    tensors_among,
)
from rankwise._torch.kinds import why_unusable
from rankwise._torch.staging import lies_plainly

_AllreduceOptions = torch._C._distributed_c10d.AllreduceOptions
_HOST = -1


@dataclasses.dataclass
class _Batch:
    size: int | None  # if it is known in advance
    calls: list[Call] = dataclasses.field(default_factory=list)
    works: list[Work] = dataclasses.field(default_factory=list)


class RankwiseGroup(Group):
    """It has a communicator for CPU tensors from the start, and one for each GPU from its first
    use. A send or recv outside a batch has one for its pair of GPUs, unless the group is bound."""

    def __init__(self, membership: Membership) -> None:
        super().__init__(membership.rank, len(membership.members), membership.store)
        self._membership = membership
        self._process = os.getpid()
        self._batch: _Batch | None = None
        self._host = HostCommunicator(membership) if takes_host_tensors() else None
        self._gpus: dict[int, GpuCommunicator] = {}
        self._pairs: dict[tuple[int, int], GpuCommunicator] = {}
        self._opening = threading.Lock()
        self._splits = 0
        self._is_closed = False
        atexit.register(self.shutdown)

    # ---- Starting calls ----

    def _start(self, name: str, opts: Any, build: Build, *arguments: Any) -> Work:
        place = _sites.here()
        name = naming.name or name
        arguments = plain(arguments)
        calls: list[Call] = []
        try:
            built = build(*real(arguments))
            calls = built if isinstance(built, list) else [built]
            for call in calls:
                call.name = name
                call.require_memory()
                _require_writable(call.writes)
            source = calls[0].peer if calls and calls[0].kind is Kind.RECV else -1
            work = Work(list(tensors_among(arguments[0])), source)
            if self._batch is not None:
                self._add_to_batch(self._batch, calls, work)
            elif calls:
                work.flight = self._launch(calls, place, getattr(opts, "asyncOp", True))
        except BadArgumentError as error:
            self._refuse(name, place, str(error), arguments, len(calls))
        except UsageError as error:
            if error.finding is not None:
                raise
            self._refuse(name, place, str(error).partition(": ")[2], arguments, len(calls))
        self._calls_made += 1
        return work

    def _refuse(
        self, name: str, place: Place, reason: str, arguments: object = (), count: int = 1
    ) -> NoReturn:
        """The refused calls, `count` of them and any open batch, keep their turns on the host."""
        batch, self._batch = self._batch, None
        on_gpu = any(tensor.is_cuda for tensor in tensors_among(arguments))
        if self._host is not None and not on_gpu and name not in ("send", "recv"):
            earlier = sum(call.kind not in TRANSFERS for call in batch.calls) if batch else 0
            self._host.announce_refusal(name, reason, place, earlier + max(count, 1))
        raise _refusal(name, place, reason) from None

    def _launch(
        self, calls: list[Call], place: Place, is_async: bool, *, is_batch: bool = False
    ) -> HostFlight | GpuFlight:
        device = _device_of(calls)
        misfit = next((call for call in calls if call.refusal is not None), None)
        if device == _HOST:
            if self._host is None:
                raise BadArgumentError("its tensor is on the host, and RANKWISE_BACKEND is nccl")
            flight = self._host.start(calls, place)
            if misfit is not None:
                flight.wait()  # ranks that differ in size get a mismatch, which says more
                raise BadArgumentError(misfit.refusal or "")
            return flight
        if misfit is not None:
            raise BadArgumentError(misfit.refusal or "")
        first = calls[0]
        if first.kind not in TRANSFERS or is_batch or self.bound_device_id is not None:
            return self._gpu(device).start(calls, place, is_async=is_async)
        pair = self._pair(device, first.peer)
        first.peer = int(first.peer > self._seat.rank)
        return pair.start(calls, place)

    def _gpu(self, device: int) -> GpuCommunicator:
        with self._opening:
            if device not in self._gpus:
                self._require_open()
                role = f"gpu{len(self._gpus)}"
                self._gpus[device] = GpuCommunicator(self._membership, role, device)
            return self._gpus[device]

    def _pair(self, device: int, peer: int) -> GpuCommunicator:
        if not 0 <= peer < self._seat.size:
            raise BadArgumentError(f"its peer is {peer} in a group of {self._seat.size}")
        if peer == self._seat.rank:
            raise BadArgumentError("its peer is this rank; put the send and the recv in a batch")
        with self._opening:
            if (device, peer) not in self._pairs:
                self._require_open()
                role = "pair{}-{}".format(*sorted((self._seat.rank, peer)))
                pair = self._membership.paired_with(peer)
                self._pairs[device, peer] = GpuCommunicator(pair, role, device)
            return self._pairs[device, peer]

    def _require_open(self) -> None:
        if self._is_closed:
            raise BadArgumentError("its process group has been destroyed")

    # ---- Batches ----

    def expect_batch(self, count: int) -> None:
        """The next `count` calls start together."""
        if self._batch is None:
            self._batch = _Batch(count)

    def _add_to_batch(self, batch: _Batch, calls: list[Call], work: Work) -> None:
        batch.calls += calls
        batch.works.append(work)
        work.start_batch = self._end_coalescing
        if len(batch.works) == batch.size:
            self._start_batch(batch)

    def _start_batch(self, batch: _Batch) -> Work:
        whole = Work([tensor for work in batch.works for tensor in work.result()])
        for work in batch.works:
            work.start_batch = None
        if batch.calls:
            whole.flight = self._launch(batch.calls, _sites.here(), True, is_batch=True)
        for work in batch.works:
            work.flight = whole.flight
        self._batch = None
        return whole

    def _start_coalescing(self, device: object = None) -> None:
        self._batch = _Batch(None)

    def _end_coalescing(self, device: object = None) -> Work:
        try:
            return self._start_batch(self._batch or _Batch(None))
        except BadArgumentError as error:
            raise _refusal("a batch", _sites.here(), str(error)) from None
        finally:
            self._batch = None

    # ---- Calls that depend on the backend ----

    def allreduce(self, tensor: Any, opts: Any = None, *_: Any, **named: Any) -> Any:
        """As on NCCL, a blocking call need not return work."""
        tensor, host = one(tensor), self._host
        if (
            type(opts) is _AllreduceOptions
            and not opts.asyncOp
            and not (self._batch or naming.name)
            and _is_ordinary_host_tensor(tensor)
            and host is not None
            and (reduction := reduction_code(opts.reduceOp)) is not None
            and host.all_reduce_at_once(tensor, reduction, _sites.here())
        ):
            self._calls_made += 1
            return None
        return super().allreduce(tensor, opts, **named)

    def barrier(self, opts: Any = None) -> Work:
        """The host waits, for its own GPU work on this group and then for the other hosts."""
        calls, place, work = [Call("barrier", Kind.BARRIER)], _sites.here(), Work([])
        if self._host is None:
            self._gpu(self._barrier_device(opts)).start(calls, place)
        for device, communicator in list(self._gpus.items()):
            torch.cuda.current_stream(device).synchronize()
            communicator.synchronize()
        if self._host is not None:
            work.flight = self._host.start(calls, place)
        self._calls_made += 1
        return work

    def _barrier_device(self, opts: Any) -> int:
        known = [*getattr(opts, "device_ids", ()), *self._gpus]
        return known[0] if known else torch.cuda.current_device()

    def monitored_barrier(
        self, timeout: datetime.timedelta | None = None, wait_all_ranks: bool = False
    ) -> None:
        self.barrier().wait(timeout)

    def recv_anysource(self, tensor: Any, tag: int = 0) -> dist.Work:
        if self._seat.size != 2:
            self._refuse("recv", _sites.here(), "Rankwise cannot receive from any source; give src")
        return self.recv(tensor, 1 - self._seat.rank, tag)

    # ---- Making groups ----

    options = None  # PyTorch copies a parent's for its parts

    def eager_connect_single_device(self, device: torch.device) -> None:
        if device.type == "cuda":
            self.bound_device_id = device
            self._gpu(device.index)

    def perform_nocolor_split(self, device: torch.device) -> None:
        """Members meet through the store, so the other ranks have no part to play."""

    def split_group(
        self,
        ranks: list[int],
        timeout: datetime.timedelta | None = None,
        group_name: str = "",
        group_desc: str | None = None,
        **options: object,
    ) -> "RankwiseGroup | None":
        parent = self._membership
        self._splits += 1
        if parent.rank not in ranks:
            return None
        store = PrefixStore(f"split{self._splits}/{min(ranks)}", parent.store)
        members = tuple(parent.members[rank] for rank in ranks)
        name = group_desc or shown_name(group_name, members)
        seconds = timeout.total_seconds() if timeout else parent.timeout
        rank = ranks.index(parent.rank)
        part = RankwiseGroup(Membership(store, name, members, rank, seconds, parent.job))
        part._set_group_name(group_name)
        part._set_group_desc(group_desc or "undefined")
        if self.bound_device_id is not None:
            part.eager_connect_single_device(self.bound_device_id)
        return part

    # ---- The rest of the interface ----

    def shutdown(self) -> None:
        # While an exception unwinds, or after one has ended the program, a wait could hide it.
        self._close(waits=sys.exc_info()[0] is None and not hasattr(sys, "last_value"))

    def abort(self) -> None:
        for communicator in self._communicators():
            communicator.abort()
        self._close(waits=False)

    def _communicators(self) -> list[HostCommunicator | GpuCommunicator]:
        return [*self._gpus.values(), *self._pairs.values(), *filter(None, [self._host])]

    def _close(self, *, waits: bool) -> None:
        atexit.unregister(self.shutdown)
        if self._is_closed or os.getpid() != self._process:
            return
        self._is_closed = True
        for communicator in self._communicators():
            communicator.close(waits=waits)

    def name(self) -> str:
        return "rankwise"

    _get_backend_name = name

    def __repr__(self) -> str:
        return f"<rankwise process group of ranks {list(self._membership.members)}>"

    @property
    def _device_types(self) -> list[torch.device]:
        kinds = ["cpu"] * (self._host is not None) + ["cuda"] * torch.cuda.is_available()
        return [torch.device(kind) for kind in kinds]


def _is_ordinary_host_tensor(tensor: Tensor) -> bool:
    """The core itself refuses one that has no memory, unless an offset hides that."""
    return (
        type(tensor) is Tensor
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and not tensor.is_nested
        and lies_plainly(tensor)
        and (tensor.storage_offset() == 0 or why_unusable(tensor) is None)
    )


def _require_writable(outputs: Sequence[Tensor]) -> None:
    for tensor in outputs:
        if not tensor.is_contiguous() and any(
            stride == 0 and extent > 1
            for stride, extent in zip(tensor.stride(), tensor.shape, strict=True)
        ):
            raise BadArgumentError("its output is expanded, so elements share memory; clone() it")


def _refusal(name: str, place: Place, reason: str) -> UsageError:
    return UsageError(f"{name} at {place.text()} is refused: {reason}")


def _device_of(calls: list[Call]) -> int:
    tensors: list[Tensor] = [tensor for call in calls for tensor in (*call.reads, *call.writes)]
    if all(tensor.is_cpu for tensor in tensors):
        return _HOST
    devices = {tensor.device for tensor in tensors}
    if len(devices) > 1 or not tensors[0].is_cuda:
        where = " and ".join(sorted(map(str, devices)))
        raise BadArgumentError(f"its tensors are on {where}; put all on the host or on one GPU")
    return tensors[0].get_device()
