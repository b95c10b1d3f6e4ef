"""The process group that a script gets, whichever backend it asks for."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import Store

from rankwise._capi import Kind
from rankwise._sim import cuda, sites
from rankwise._sim.distributed import acceptance, conflicts
from rankwise._sim.distributed.acceptance import refuse
from rankwise._sim.distributed.calls import BadArgumentError, Call, Seat
from rankwise._sim.distributed.routes import Routes
from rankwise._sim.distributed.work import Work
from rankwise._sim.memory import marks, tensors


class _Disguise(threading.local):
    name: str | None = None
    device: int | None = None


_disguise = _Disguise()
_TRANSFERS = (Kind.SEND, Kind.RECV)


@contextlib.contextmanager
def calls_made_for(name: str, device: int | None) -> Iterator[None]:
    """Reports this thread's calls under `name`, and takes their tensors to be on `device`."""
    before = _disguise.name, _disguise.device
    _disguise.name, _disguise.device = name, device
    try:
        yield
    finally:
        _disguise.name, _disguise.device = before


def _plain(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    is_functional_result = isinstance(value, Tensor) and hasattr(type(value), "trigger_wait")
    return value.trigger_wait() if is_functional_result else value


def _real(value: Any) -> Any:
    if isinstance(value, list):
        return [_real(item) for item in value]
    return torch.view_as_real(value) if isinstance(value, Tensor) and value.is_complex() else value


def _one(value: Any) -> Any:
    """Most methods take a list with an entry for each device, or else that entry."""
    if isinstance(value, Tensor) or not value:
        return value
    return value[0]


def _root(opts: Any) -> int:
    return opts if isinstance(opts, int) else int(getattr(opts, "rootRank", 0))


def _reducing(call: Call, opts: Any) -> Call:
    op = getattr(opts, "reduceOp", opts)
    call.reduction = "SUM" if op is None else getattr(op, "op", op).name
    if call.reduction == "PREMUL_SUM":
        call.reduction = "SUM"
        call.stage()
        assert call.input is not None
        scaled = call.input * op.__getstate__()[1]
        marks.write(scaled, marks.read(call.input) if marks.any_in(call.input) else None)
        call.input = scaled.to(call.input.dtype)
    return call


@dataclasses.dataclass
class _Batch:
    calls: list[Call] = dataclasses.field(default_factory=list)
    works: list[Work] = dataclasses.field(default_factory=list)
    device: int | None = None


# Its methods differ from release to release, and each stands here for several overloads.
_ProcessGroup: Any = dist.ProcessGroup


class SimulatedGroup(_ProcessGroup):  # type: ignore[misc]
    supports_coalescing = False  # batch_isend_irecv is wrapped instead, on every release alike
    supports_splitting = True
    supports_time_estimate = False

    def __init__(self, routes: Routes, rank: int, store: Store) -> None:
        super().__init__(rank, len(routes.members))
        self.routes = routes
        self._seat = Seat(rank, len(routes.members))
        self._store = store
        self._name = ""
        self._description = ""
        self._batch: _Batch | None = None
        self._calls_made = 0

    # ---- Starting calls ----

    def _start(
        self, name: str, build: Callable[..., Call | list[Call]], *arguments: Any, device: Any = ...
    ) -> Work:
        place = sites.here()
        name = _disguise.name or name
        arguments = _plain(arguments)
        try:
            with tensors.Unwatched():
                if _disguise.name is not None:
                    device = _disguise.device
                elif device is ...:
                    device = self.routes.device_of(list(tensors.among(arguments)), place)
                built = build(*_real(arguments))
                calls = built if isinstance(built, list) else [built]
                on_gpu = self.routes.model_for(device) == "nccl"
                for call in calls:
                    call.name = _disguise.name or call.name
                    self._accept(call, place, on_gpu=on_gpu)
            source = calls[0].peer if calls and calls[0].kind is Kind.RECV else -1
            work = Work(list(tensors.among(arguments[:1])), source)
            self._route(calls, work, device, place)
        except BadArgumentError as error:
            refuse(name, place, str(error), error.kind)
        self._calls_made += 1
        return work

    @staticmethod
    def _accept(call: Call, place: sites.Place, *, on_gpu: bool) -> None:
        acceptance.require_memory(call)
        try:
            acceptance.require_acceptable(call, on_gpu=on_gpu)
        except BadArgumentError as error:
            refuse(call.name, place, str(error), error.kind)

    def _route(self, calls: list[Call], work: Work, device: int | None, place: sites.Place) -> None:
        if not calls:
            return
        if self._batch is not None and self.routes.model_for(device) == "nccl":
            for call in calls:
                call.name = f"batched {call.name}" if call.kind in _TRANSFERS else call.name
            self._batch.calls += calls
            self._batch.works.append(work)
            self._batch.device = self._batch.device if device is None else device
        elif calls[0].kind in _TRANSFERS:
            work.flight = self.routes.start_lone_transfer(calls[0], device, place)
        else:
            work.flight = self.routes.choose(device, place).start(calls, place)

    def _start_coalescing(self, device: object = None) -> None:
        self._batch = _Batch()

    def _end_coalescing(self, device: object = None) -> Work:
        batch, self._batch = self._batch or _Batch(), None
        whole = Work([tensor for work in batch.works for tensor in work.result()])
        if batch.calls:
            place = sites.here()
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

    # ---- Collectives, under the names of every release ----

    def allreduce(self, tensor: Any, opts: Any = None, *_: Any, **named: Any) -> Work:
        tensor, opts = _one(tensor), named.get("op", opts)
        if tensor.is_sparse and "nccl" not in self.routes.models.values():
            dense = tensor.to_dense()
            self.allreduce(dense, opts).wait()
            tensor.copy_(dense.to_sparse(tensor.sparse_dim()))
            return Work([tensor])
        return self._start(
            "all_reduce", lambda t: _reducing(self._seat.all_reduce(t), opts), tensor
        )

    def allreduce_coalesced(self, tensors: Sequence[Tensor], opts: Any = None) -> Work:
        def build(each: list[Tensor]) -> list[Call]:
            return [_reducing(self._seat.all_reduce(tensor), opts) for tensor in each]

        return self._start("all_reduce", build, tensors)

    def broadcast(self, tensor: Any, opts: Any = None, *_: Any, **named: Any) -> Work:
        root = _root(named.get("root", opts))
        return self._start("broadcast", self._seat.broadcast, _one(tensor), root)

    def reduce(self, tensor: Any, opts: Any = None, op: Any = None, **named: Any) -> Work:
        root = _root(named.get("root", opts))
        how = op if isinstance(opts, int) or opts is None else opts
        return self._start(
            "reduce", lambda t: _reducing(self._seat.reduce(t, root), how), _one(tensor)
        )

    def allgather(self, outputs: Any, tensor: Any, opts: Any = None) -> Work:
        outputs = outputs if isinstance(tensor, Tensor) else outputs[0]
        return self._start("all_gather", self._seat.all_gather, outputs, _one(tensor))

    def all_gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        return self._start("all_gather", self._seat.all_gather, output, tensor)

    def all_gather_single_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        def build(wholes: list[Any], parts: list[Tensor]) -> list[Call]:
            return [self._seat.all_gather(*pair) for pair in zip(wholes, parts, strict=True)]

        return self._start("all_gather", build, outputs, inputs)

    def allgather_coalesced(self, by_rank: Any, inputs: Any, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced(list(zip(*by_rank, strict=True)), inputs)

    def reduce_scatter(self, output: Any, inputs: Any, opts: Any = None, **named: Any) -> Work:
        inputs = inputs if isinstance(output, Tensor) else inputs[0]
        return self.reduce_scatter_single(_one(output), inputs, named.get("op", opts))

    def reduce_scatter_single(self, output: Tensor, inputs: Any, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([output], [inputs], opts)

    def reduce_scatter_single_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        def build(parts: list[Tensor], wholes: list[Any]) -> list[Call]:
            pairs = zip(parts, wholes, strict=True)
            return [_reducing(self._seat.reduce_scatter(*pair), opts) for pair in pairs]

        return self._start("reduce_scatter", build, outputs, inputs)

    def gather(self, outputs: Any, tensor: Any, opts: Any = None, **named: Any) -> Work:
        outputs = outputs if isinstance(tensor, Tensor) else _one(outputs)
        return self.gather_single(outputs, _one(tensor), named.get("root", opts))

    def gather_single(self, outputs: Any, tensor: Tensor, opts: Any = None) -> Work:
        root = _root(opts)
        outputs = outputs if root == self._seat.rank else []
        return self._start("gather", self._seat.gather, outputs, tensor, root)

    def scatter(self, output: Any, inputs: Any, opts: Any = None, **named: Any) -> Work:
        inputs = inputs if isinstance(output, Tensor) else _one(inputs)
        root = _root(named.get("root", opts))
        return self._start("scatter", self._seat.scatter, _one(output), inputs, root)

    def alltoall(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        return self._start("all_to_all", self._seat.all_to_all, outputs, inputs)

    def all_to_all_single(
        self, output: Tensor, tensor: Tensor, output_rows: Any, input_rows: Any, opts: Any = None
    ) -> Work:
        splits = [[int(rows) for rows in each] for each in (output_rows, input_rows)]
        return self._start("all_to_all", self._seat.all_to_all_single, output, tensor, *splits)

    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    gather_into_tensor = gather_single
    alltoall_base = all_to_all_single

    def barrier(self, opts: Any = None, name: str = "barrier") -> Work:
        device = None
        if "cpu" in self.routes.models and self.bound_device_id is None:
            device = cuda.HOST
        if getattr(opts, "device_ids", None) and "cuda" in self.routes.models:
            device = cuda.physical(opts.device_ids[0])
        return self._start(name, lambda: Call(name, Kind.BARRIER), device=device)

    def monitored_barrier(self, timeout: object = None, wait_all_ranks: bool = False) -> None:
        name = "monitored_barrier"
        if "cpu" not in self.routes.models:
            raise ValueError(f"{name} needs a group with a CPU backend, such as Gloo")
        self._start(name, lambda: Call(name, Kind.BARRIER), device=cuda.HOST).wait()

    def send(self, tensor: Any, dstRank: int, tag: int = 0) -> Work:
        def build(t: Tensor) -> Call:
            return Call("send", Kind.SEND, reads=[t], peer=dstRank, tag=tag)

        return self._start("send", build, _one(tensor))

    def recv(self, tensor: Any, srcRank: int, tag: int = 0) -> Work:
        def build(t: Tensor) -> Call:
            return Call("recv", Kind.RECV, writes=[t], peer=srcRank, tag=tag)

        return self._start("recv", build, _one(tensor))

    def recv_anysource(self, tensor: Any, tag: int = 0) -> Work:
        if "cpu" not in self.routes.models:
            refuse("recv", sites.here(), "NCCL cannot receive from any source; give src")
        if self._seat.size == 2:
            return self.recv(tensor, 1 - self._seat.rank, tag)
        # Blocking here for a sender would invent deadlocks, unless the caller blocks anyway.
        if not sites.is_inside("recv"):
            raise cuda.NotSimulated("irecv with no src is not simulated in a group of over 2 ranks")
        return self.recv(tensor, self.routes.notices.next_sender(tag, sites.here()), tag)

    # ---- The rest of the interface ----

    def shutdown(self) -> None:
        self.routes.close(abort=False)

    def abort(self) -> None:
        self.routes.close(abort=True)

    def __repr__(self) -> str:
        return f"<{self.name()} process group of ranks {list(self.routes.members)}>"

    def getBackendName(self) -> str:
        return "rankwise"  # C++ code that hears "gloo" or "nccl" looks for that library's classes

    def name(self) -> str:
        return self.routes.model_for(None)

    _get_backend_name = name

    def _get_backend(self, device: object) -> "SimulatedGroup":
        return self

    def get_group_store(self) -> Store:
        return self._store

    def _get_sequence_number_for_group(self) -> int:
        return self._calls_made

    def _set_sequence_number_for_group(self) -> None:
        """Ranks start from the same number, so there is nothing to agree on."""

    def set_timeout(self, timeout: object) -> None:
        """Waits do not time out here."""

    def _set_group_name(self, name: str) -> None:
        self._name = name

    def _set_group_desc(self, description: str) -> None:
        self._description = description

    @property
    def group_name(self) -> Any:
        return self._name

    @property
    def group_desc(self) -> str:
        return self._description

    @property
    def _device_types(self) -> list[torch.device]:
        # PyTorch makes tensors there, which works only while the simulated GPUs are switched on.
        if _disguise.name is not None or not torch._C._is_torch_function_mode_enabled():
            return [torch.device("cpu")]
        return [torch.device(kind) for kind in self.routes.models]
