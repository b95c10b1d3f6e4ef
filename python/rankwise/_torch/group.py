"""The methods of a process group, under the names and overloads of every release."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import Store

from rankwise._capi import REDUCTIONS, Kind
from rankwise._torch.calls import Call, Seat

Build = Callable[..., Call | list[Call]]
_OPS: Any = dist.ReduceOp.RedOpType
_REDUCTIONS = {getattr(_OPS, name).value: code for name, code in REDUCTIONS.items()}


class _Naming(threading.local):
    name: str | None = None


naming = _Naming()


@contextlib.contextmanager
def calls_named(name: str) -> Iterator[None]:
    """Findings give this thread's calls the name of the one that the user made."""
    before, naming.name = naming.name, name
    try:
        yield
    finally:
        naming.name = before


def plain(value: Any) -> Any:
    """Arguments, with the pending results of functional collectives waited for."""
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    is_functional_result = isinstance(value, Tensor) and hasattr(type(value), "trigger_wait")
    return value.trigger_wait() if is_functional_result else value


def real(value: Any) -> Any:
    if isinstance(value, list):
        return [real(item) for item in value]
    is_complex = isinstance(value, Tensor) and value.is_complex() and value.layout is torch.strided
    return torch.view_as_real(value) if is_complex else value


def tensors_among(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from tensors_among(item)


def one(value: Any) -> Any:
    """Most methods take a list with an entry for each device, or else that entry."""
    return value[0] if isinstance(value, (list, tuple)) and value else value


def _root(opts: Any) -> int:
    return opts if isinstance(opts, int) else int(getattr(opts, "rootRank", 0))


def reduction_code(op: Any) -> int | None:
    return _REDUCTIONS.get(getattr(op, "op", op).value)


def _reducing(call: Call, opts: Any) -> Call:
    op = getattr(opts, "reduceOp", opts)
    if op is not None:
        code = reduction_code(op)
        if code is None:
            call.factor = op.__getstate__()[1]  # PREMUL_SUM
        else:
            call.reduction = code
    return call


# Its methods differ from release to release, and each stands here for several overloads.
_ProcessGroup: Any = dist.ProcessGroup


class Group(_ProcessGroup):  # type: ignore[misc]
    supports_coalescing = False  # batch_isend_irecv is wrapped instead, on every release alike
    supports_splitting = True
    supports_time_estimate = False

    def __init__(self, rank: int, size: int, store: Store) -> None:
        super().__init__(rank, size)
        self._seat = Seat(rank, size)
        self._store = store
        self._name = ""
        self._description = ""
        self._calls_made = 0

    def _start(self, name: str, opts: Any, build: Build, *arguments: Any) -> dist.Work:
        """Starts the calls `build(*arguments)`. The first argument holds the work's result."""
        raise NotImplementedError

    # ---- Collectives ----

    def allreduce(self, tensor: Any, opts: Any = None, *_: Any, **named: Any) -> dist.Work:
        how = named.get("op", opts)
        return self._start(
            "all_reduce", opts, lambda t: _reducing(self._seat.all_reduce(t), how), one(tensor)
        )

    def allreduce_coalesced(self, tensors: Sequence[Tensor], opts: Any = None) -> dist.Work:
        def build(each: list[Tensor]) -> list[Call]:
            return [_reducing(self._seat.all_reduce(tensor), opts) for tensor in each]

        return self._start("all_reduce", opts, build, tensors)

    def broadcast(self, tensor: Any, opts: Any = None, *_: Any, **named: Any) -> dist.Work:
        root = _root(named.get("root", opts))
        return self._start("broadcast", opts, self._seat.broadcast, one(tensor), root)

    def reduce(self, tensor: Any, opts: Any = None, op: Any = None, **named: Any) -> dist.Work:
        root = _root(named.get("root", opts))
        how = op if isinstance(opts, int) or opts is None else opts
        return self._start(
            "reduce", opts, lambda t: _reducing(self._seat.reduce(t, root), how), one(tensor)
        )

    def allgather(self, outputs: Any, tensor: Any, opts: Any = None) -> dist.Work:
        outputs = outputs if isinstance(tensor, Tensor) else outputs[0]
        return self._start("all_gather", opts, self._seat.all_gather, outputs, one(tensor))

    def all_gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> dist.Work:
        return self._start("all_gather", opts, self._seat.all_gather, output, tensor)

    def all_gather_single_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> dist.Work:
        def build(wholes: list[Any], parts: list[Tensor]) -> list[Call]:
            return [self._seat.all_gather(*pair) for pair in zip(wholes, parts, strict=True)]

        return self._start("all_gather", opts, build, outputs, inputs)

    def allgather_coalesced(self, by_rank: Any, inputs: Any, opts: Any = None) -> dist.Work:
        return self.all_gather_single_coalesced(list(zip(*by_rank, strict=True)), inputs, opts)

    def reduce_scatter(self, output: Any, inputs: Any, opts: Any = None, **named: Any) -> dist.Work:
        inputs = inputs if isinstance(output, Tensor) else inputs[0]
        return self.reduce_scatter_single(one(output), inputs, named.get("op", opts))

    def reduce_scatter_single(self, output: Tensor, inputs: Any, opts: Any = None) -> dist.Work:
        return self.reduce_scatter_single_coalesced([output], [inputs], opts)

    def reduce_scatter_single_coalesced(
        self, outputs: Any, inputs: Any, opts: Any = None
    ) -> dist.Work:
        def build(parts: list[Tensor], wholes: list[Any]) -> list[Call]:
            pairs = zip(parts, wholes, strict=True)
            return [_reducing(self._seat.reduce_scatter(*pair), opts) for pair in pairs]

        return self._start("reduce_scatter", opts, build, outputs, inputs)

    def gather(self, outputs: Any, tensor: Any, opts: Any = None, **named: Any) -> dist.Work:
        outputs = outputs if isinstance(tensor, Tensor) else one(outputs)
        return self.gather_single(outputs, one(tensor), named.get("root", opts))

    def gather_single(self, outputs: Any, tensor: Tensor, opts: Any = None) -> dist.Work:
        root = _root(opts)
        outputs = outputs if root == self._seat.rank else []
        return self._start("gather", opts, self._seat.gather, outputs, tensor, root)

    def scatter(self, output: Any, inputs: Any, opts: Any = None, **named: Any) -> dist.Work:
        inputs = inputs if isinstance(output, Tensor) else one(inputs)
        root = _root(named.get("root", opts))
        return self._start("scatter", opts, self._seat.scatter, one(output), inputs, root)

    def alltoall(self, outputs: Any, inputs: Any, opts: Any = None) -> dist.Work:
        return self._start("all_to_all", opts, self._seat.all_to_all, outputs, inputs)

    def all_to_all_single(
        self, output: Tensor, tensor: Tensor, output_rows: Any, input_rows: Any, opts: Any = None
    ) -> dist.Work:
        splits = [[int(rows) for rows in each] for each in (output_rows, input_rows)]
        build = self._seat.all_to_all_single
        return self._start("all_to_all", opts, build, output, tensor, *splits)

    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    gather_into_tensor = gather_single
    alltoall_base = all_to_all_single

    def send(self, tensor: Any, dstRank: int, tag: int = 0) -> dist.Work:
        def build(t: Tensor) -> Call:
            return Call("send", Kind.SEND, reads=[t], peer=dstRank, tag=tag)

        return self._start("send", None, build, one(tensor))

    def recv(self, tensor: Any, srcRank: int, tag: int = 0) -> dist.Work:
        def build(t: Tensor) -> Call:
            return Call("recv", Kind.RECV, writes=[t], peer=srcRank, tag=tag)

        return self._start("recv", None, build, one(tensor))

    # ---- The rest of the interface ----

    def getBackendName(self) -> str:
        return "rankwise"  # C++ code that hears "gloo" or "nccl" looks for that library's classes

    def _get_backend(self, device: object) -> "Group":
        return self

    def get_group_store(self) -> Store:
        return self._store

    def _get_sequence_number_for_group(self) -> int:
        return self._calls_made

    def _set_sequence_number_for_group(self) -> None:
        """Ranks start from the same number, so there is nothing to agree on."""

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


def takes_host_tensors() -> bool:
    """Whether groups of the rankwise backend do."""
    return os.environ.get("RANKWISE_BACKEND", "").lower() != "nccl"


def shown_name(name: str, members: Sequence[int]) -> str:
    """What findings call a subgroup that has no description."""
    listed = ", ".join(map(str, members[:8])) + (", ..." if len(members) > 8 else "")
    return (f"#{name}, " if len(name) < 8 else "") + f"ranks {listed}"
