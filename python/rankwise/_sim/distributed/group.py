"""The process group that a script gets under the simulator, whichever backend it asks for."""

import contextlib
import dataclasses
import datetime
import threading
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Store

from rankwise import _sites
from rankwise._capi import Kind
from rankwise._sim import cuda
from rankwise._sim.distributed import acceptance, conflicts
from rankwise._sim.distributed.acceptance import refuse
from rankwise._sim.distributed.routes import Routes
from rankwise._sim.distributed.work import Work
from rankwise._sim.memory import tensors
from rankwise._torch.calls import TRANSFERS, BadArgumentError, Call
from rankwise._torch.group import Build, Group, calls_named, naming, one, plain, real, tensors_among


class _Disguise(threading.local):
    device: int | None = None


_disguise = _Disguise()


@contextlib.contextmanager
def calls_made_for(name: str, device: int | None) -> Iterator[None]:
    """Reports this thread's calls under `name`, and takes their tensors to be on `device`."""
    before, _disguise.device = _disguise.device, device
    try:
        with calls_named(name):
            yield
    finally:
        _disguise.device = before


@dataclasses.dataclass
class _Batch:
    calls: list[Call] = dataclasses.field(default_factory=list)
    works: list[Work] = dataclasses.field(default_factory=list)
    device: int | None = None


class SimulatedGroup(Group):
    def __init__(self, routes: Routes, rank: int, store: Store) -> None:
        super().__init__(rank, len(routes.members), store)
        self.routes = routes
        self._batch: _Batch | None = None

    # ---- Starting calls ----

    def _start(
        self, name: str, opts: Any, build: Build, *arguments: Any, device: Any = ...
    ) -> Work:
        place = _sites.here()
        name = naming.name or name
        arguments = plain(arguments)
        try:
            with tensors.Unwatched():
                if _disguise.device is not None:
                    device = _disguise.device
                elif device is ...:
                    device = self.routes.device_of(list(tensors_among(arguments)), place)
                built = build(*real(arguments))
                calls = built if isinstance(built, list) else [built]
                on_gpu = self.routes.model_for(device) == "nccl"
                for call in calls:
                    call.name = naming.name or call.name
                    self._accept(call, place, on_gpu=on_gpu)
            source = calls[0].peer if calls and calls[0].kind is Kind.RECV else -1
            work = Work(list(tensors_among(arguments[:1])), source)
            self._route(calls, work, device, place)
        except BadArgumentError as error:
            refuse(name, place, str(error), error.kind)
        self._calls_made += 1
        return work

    def _accept(self, call: Call, place: _sites.Place, *, on_gpu: bool) -> None:
        call.require_memory()
        try:
            acceptance.require_acceptable(call, on_gpu=on_gpu, is_stock=self.routes.is_stock)
        except BadArgumentError as error:
            refuse(call.name, place, str(error), error.kind)

    def _route(
        self, calls: list[Call], work: Work, device: int | None, place: _sites.Place
    ) -> None:
        if not calls:
            return
        has_batches = not self.routes.is_stock or self.routes.model_for(device) == "nccl"
        if self._batch is not None and has_batches:
            for call in calls:
                call.name = f"batched {call.name}" if call.kind in TRANSFERS else call.name
            self._batch.calls += calls
            self._batch.works.append(work)
            self._batch.device = self._batch.device if device is None else device
        elif calls[0].kind in TRANSFERS:
            work.flight = self.routes.start_lone_transfer(calls[0], device, place)
        else:
            work.flight = self.routes.choose(device, place).start(calls, place)

    def _start_coalescing(self, device: object = None) -> None:
        self._batch = _Batch()

    def _end_coalescing(self, device: object = None) -> Work:
        batch, self._batch = self._batch or _Batch(), None
        whole = Work([tensor for work in batch.works for tensor in work.result()])
        if batch.calls:
            place = _sites.here()
            if place.via == "pipelining":
                conflicts.part_shared_receives(batch.calls)
            try:
                communicator = self.routes.choose(batch.device, place, is_batch=True)
            except BadArgumentError as error:
                refuse(batch.calls[0].name, place, str(error), error.kind)
            whole.flight = communicator.start(batch.calls, place)
        for work in batch.works:
            work.flight = whole.flight
        return whole

    # ---- Calls that depend on the backend ----

    def allreduce(self, tensor: Any, opts: Any = None, *_: Any, **named: Any) -> dist.Work:
        tensor = one(tensor)
        if not tensor.is_sparse or "nccl" in self.routes.models.values():
            return super().allreduce(tensor, opts, **named)
        dense = tensor.to_dense()
        super().allreduce(dense, opts, **named).wait()
        tensor.copy_(dense.to_sparse(tensor.sparse_dim()))
        return Work([tensor])

    def barrier(self, opts: Any = None, name: str = "barrier") -> Work:
        device = None
        if "cpu" in self.routes.models and self.bound_device_id is None:
            device = cuda.HOST
        if getattr(opts, "device_ids", None) and "cuda" in self.routes.models:
            device = cuda.physical(opts.device_ids[0])
        if "cpu" in self.routes.models and not self.routes.is_stock:
            device = cuda.HOST
            self.routes.await_gpus()
        return self._start(name, None, lambda: Call(name, Kind.BARRIER), device=device)

    def monitored_barrier(self, timeout: object = None, wait_all_ranks: bool = False) -> None:
        name = "monitored_barrier"
        if "cpu" not in self.routes.models:
            raise ValueError(f"{name} needs a group with a CPU backend, such as Gloo")
        self._start(name, None, lambda: Call(name, Kind.BARRIER), device=cuda.HOST).wait(timeout)

    def recv_anysource(self, tensor: Any, tag: int = 0) -> dist.Work:
        if "cpu" not in self.routes.models:
            refuse("recv", _sites.here(), "NCCL cannot receive from any source; give src")
        if self._seat.size == 2:
            return self.recv(tensor, 1 - self._seat.rank, tag)
        if not self.routes.is_stock:
            refuse("recv", _sites.here(), "Rankwise cannot receive from any source; give src")
        # Blocking here for a sender would invent deadlocks, unless the caller blocks anyway.
        if not _sites.is_inside("recv"):
            raise cuda.NotSimulated("irecv with no src is not simulated in a group of over 2 ranks")
        return self.recv(tensor, self.routes.notices.next_sender(tag, _sites.here()), tag)

    # ---- The rest of the interface ----

    def shutdown(self) -> None:
        self.routes.close(abort=False)

    def abort(self) -> None:
        self.routes.close(abort=True)

    def __repr__(self) -> str:
        return f"<{self.name()} process group of ranks {list(self.routes.members)}>"

    def name(self) -> str:
        return self.routes.model_for(None) if self.routes.is_stock else "rankwise"

    _get_backend_name = name

    def set_timeout(self, timeout: datetime.timedelta) -> None:
        self.routes.set_timeout(timeout)

    @property
    def _device_types(self) -> list[torch.device]:
        # PyTorch makes tensors there, which works only while the simulated GPUs are switched on.
        if _disguise.device is not None or not torch._C._is_torch_function_mode_enabled():
            return [torch.device("cpu")]
        return [torch.device(kind) for kind in self.routes.models]
