"""Turns PyTorch's collectives into the core's operations. Call these while `Unwatched`."""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from rankwise import _capi
from rankwise._capi import Kind
from rankwise._sim import native
from rankwise._sim.memory import marks
from rankwise._sim.sites import Place


class BadArgumentError(ValueError):
    """A call that PyTorch's own backends would refuse."""

    def __init__(self, reason: str, kind: str = "invalid-argument") -> None:
        super().__init__(reason)
        self.kind = kind


@dataclass
class Call:
    name: str
    kind: Kind
    # The program's tensors.
    reads: Sequence[Tensor] = ()
    writes: Sequence[Tensor] = ()
    # What the core gets for them: the tensor itself, or a flat copy of a list or of a strided one.
    input: Tensor | None = None
    output: Tensor | None = None
    input_counts: Sequence[int] = ()
    output_counts: Sequence[int] = ()
    members: Sequence[int] = ()
    peer: int = 0  # or the root; in an all_to_all, this rank
    tag: int = 0
    reduction: str = "SUM"
    is_bookkeeping: bool = False
    # Wrong local sizes often stem from sizes that differ between ranks, which says more. So such a
    # call is made with stand-in buffers, and refused only if the ranks turn out to agree.
    refusal: str | None = None
    _arrays: list[object] = field(default_factory=list)

    def is_direct(self, tensor: Tensor) -> bool:
        """Whether the engine sees this tensor's own memory."""
        return tensor is self.input or tensor is self.output

    def stage(self) -> None:
        """Fills in the buffers that are not set yet."""
        in_place = len(self.reads) == len(self.writes) == 1 and self.reads[0] is self.writes[0]
        if self.input is None and self.reads:
            self.input = _buffer_for(self.reads)
            for part, tensor in _parts(self.input, self.reads):
                marks.copy(part, tensor)
        if self.output is None and self.writes:
            self.output = self.input if in_place else _buffer_for(self.writes)

    def unstage(self) -> None:
        if self.output is not None:
            for part, tensor in _parts(self.output, self.writes):
                marks.copy(tensor, part)

    def descriptor(self, place: Place) -> _capi.Op:
        op = _capi.Op(ctypes.sizeof(_capi.Op), self.kind)
        if self.input is not None:
            self._describe(self.input, op.input)
        if self.output is not None:
            self._describe(self.output, op.output)
        if self.input_counts:
            op.input_counts = self._array(ctypes.c_uint64, self.input_counts)
        if self.output_counts:
            op.output_counts = self._array(ctypes.c_uint64, self.output_counts)
        if self.members:
            op.indices = self._array(ctypes.c_int64, self.members)
        op.part_count = len(self.input_counts or self.output_counts)
        op.index_count = len(self.members)
        op.peer = self.peer
        op.tag = self.tag & _capi.MAX_TAG
        op.reduce = _capi.REDUCTIONS[self.reduction]
        op.flags = _capi.FLAG_BOOKKEEPING if self.is_bookkeeping else 0
        op.name = native.lasting(self.name)
        op.via = native.lasting(place.via) if place.via else None
        op.site = place.site()
        return op

    def _array(self, kind: Any, values: Sequence[int]) -> Any:
        self._arrays.append((kind * len(values))(*values))
        return self._arrays[-1]

    def _describe(self, tensor: Tensor, buffer: _capi.Buffer) -> None:
        name = str(tensor.dtype).removeprefix("torch.")
        buffer.data = tensor.data_ptr()
        buffer.count = tensor.numel()
        buffer.dtype = _capi.DTYPES.get(name, _capi.OPAQUE)
        buffer.element_size = tensor.element_size()
        buffer.type_name = native.lasting(name)
        # Uneven parts may differ in any extent, not only in the first.
        counts = self.input_counts or self.output_counts
        if tensor.dim() > 1 and (self.kind is Kind.ALL_TO_ALL_V or len(set(counts)) < 2):
            buffer.shape = self._array(ctypes.c_int64, tensor.shape)
            buffer.ndim = tensor.dim()


def is_dense(tensor: Tensor) -> bool:
    """Whether its elements fill one stretch of memory, in whatever order."""
    if tensor.is_contiguous():
        return True
    by_stride = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    return tensor.permute(by_stride).is_contiguous()


def _buffer_for(parts: Sequence[Tensor]) -> Tensor:
    if len(parts) > 1:
        return torch.empty(sum(part.numel() for part in parts), dtype=parts[0].dtype)
    return parts[0] if is_dense(parts[0]) else torch.empty(parts[0].shape, dtype=parts[0].dtype)


def _parts(buffer: Tensor, tensors: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
    if not tensors or buffer is tensors[0]:
        return []
    flat = buffer.view(-1).split([tensor.numel() for tensor in tensors])
    return [(part.view(t.shape), t) for part, t in zip(flat, tensors, strict=True)]


def _misfit(wholes: Sequence[Tensor], counts: Sequence[int], own: Tensor) -> str | None:
    """Why a list, or one tensor, cannot be the parts of all ranks."""
    if (odd := next((t for t in wholes if t.dtype != own.dtype), None)) is not None:
        return f"it mixes {own.dtype} and {odd.dtype}; give its tensors one dtype"
    sizes = [tensor.numel() for tensor in wholes]
    if sizes in (counts, [sum(counts)]):
        return None
    if len(sizes) == 1:
        return f"its {len(counts)} parts of {own.numel()} elements are in a tensor of {sizes[0]}"
    return f"its tensors have {sizes} elements, and need {list(counts)}"


def _gathering(call: Call, outputs: Sequence[Tensor], counts: list[int]) -> Call:
    call.refusal = _misfit(outputs, counts, call.reads[0])
    if call.refusal is None:
        call.writes = outputs
    else:
        call.output = torch.zeros(sum(counts), dtype=call.reads[0].dtype)
    return call


def _scattering(call: Call, inputs: Sequence[Tensor], counts: list[int]) -> Call:
    call.refusal = _misfit(inputs, counts, call.writes[0])
    if call.refusal is None:
        call.reads = inputs
    else:
        call.input = torch.zeros(sum(counts), dtype=call.writes[0].dtype)
    return call


@dataclass(frozen=True)
class Seat:
    """Builds the calls of one rank of a group."""

    rank: int
    size: int

    def _require_one_each(self, tensors: Sequence[Tensor]) -> None:
        if len(tensors) != self.size:
            raise BadArgumentError(f"its list has {len(tensors)} tensors for {self.size} ranks")

    def _counts(self, listed: Sequence[Tensor] | None, own: Tensor) -> list[int]:
        if listed is not None:
            self._require_one_each(listed)
            if listed[self.rank].numel() == own.numel():
                return [tensor.numel() for tensor in listed]
        return [own.numel()] * self.size

    def broadcast(self, tensor: Tensor, root: int) -> Call:
        call = Call("broadcast", Kind.BROADCAST, peer=root)
        if root != self.rank:
            call.writes = [tensor]
            return call
        call.reads = [tensor]
        call.stage()
        call.output = call.input
        return call

    def reduce(self, tensor: Tensor, root: int) -> Call:
        return Call("reduce", Kind.REDUCE, [tensor], [tensor] * (root == self.rank), peer=root)

    def all_reduce(self, tensor: Tensor) -> Call:
        return Call("all_reduce", Kind.ALL_REDUCE, [tensor], [tensor])

    # A list and one long tensor are the same call to NCCL, so ranks may mix them.
    def all_gather(self, outputs: Sequence[Tensor] | Tensor, tensor: Tensor) -> Call:
        counts = self._counts(None if isinstance(outputs, Tensor) else outputs, tensor)
        call = Call("all_gather", Kind.ALL_GATHER_V, [tensor], output_counts=counts)
        return _gathering(call, _listed(outputs), counts)

    def reduce_scatter(self, tensor: Tensor, inputs: Sequence[Tensor] | Tensor) -> Call:
        counts = self._counts(None if isinstance(inputs, Tensor) else inputs, tensor)
        call = Call("reduce_scatter", Kind.REDUCE_SCATTER_V, writes=[tensor], input_counts=counts)
        return _scattering(call, _listed(inputs), counts)

    def gather(self, outputs: Sequence[Tensor] | Tensor, tensor: Tensor, root: int) -> Call:
        call = Call("gather", Kind.GATHER, [tensor], peer=root)
        if root != self.rank:
            return call
        if not isinstance(outputs, Tensor):
            self._require_one_each(outputs)
        return _gathering(call, _listed(outputs), [tensor.numel()] * self.size)

    def scatter(self, tensor: Tensor, inputs: Sequence[Tensor], root: int) -> Call:
        call = Call("scatter", Kind.SCATTER, writes=[tensor], peer=root)
        if root != self.rank:
            return call
        self._require_one_each(inputs)
        return _scattering(call, inputs, [tensor.numel()] * self.size)

    def all_to_all(self, outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> Call:
        self._require_one_each(outputs)
        self._require_one_each(inputs)
        call = Call("all_to_all", Kind.ALL_TO_ALL_V, inputs, outputs, peer=self.rank)
        call.input_counts = [tensor.numel() for tensor in inputs]
        call.output_counts = [tensor.numel() for tensor in outputs]
        return call

    def all_to_all_single(
        self, output: Tensor, tensor: Tensor, output_rows: Sequence[int], input_rows: Sequence[int]
    ) -> Call:
        call = Call("all_to_all", Kind.ALL_TO_ALL_V, [tensor], [output])
        call.input_counts = self._split(tensor, input_rows, "input")
        call.output_counts = self._split(output, output_rows, "output")
        return call

    def _split(self, tensor: Tensor, rows: Sequence[int], role: str) -> list[int]:
        rows = [int(count) for count in rows]
        total = len(tensor)
        if not rows and total % self.size != 0:
            raise BadArgumentError(f"its {role}'s {total} rows do not divide by {self.size} ranks")
        if rows and (len(rows) != self.size or sum(rows) != total or min(rows) < 0):
            raise BadArgumentError(
                f"its {role}'s {total} rows are split as {rows} among {self.size} ranks"
            )
        width = math.prod(tensor.shape[1:])
        return [count * width for count in rows or [total // self.size] * self.size]


def _listed(tensors: Sequence[Tensor] | Tensor) -> Sequence[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else tensors
