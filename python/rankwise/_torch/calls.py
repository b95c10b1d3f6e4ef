"""Turns PyTorch's collectives into the core's operations."""

import functools
import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from rankwise import _capi
from rankwise._capi import NO_BUFFER, Kind, pack_buffer, pack_op
from rankwise._core import lasting
from rankwise._sites import Place
from rankwise._torch.kinds import why_unusable
from rankwise._torch.staging import Stager, buffer_for, lies_plainly, pieces

TRANSFERS = (Kind.SEND, Kind.RECV)


class BadArgumentError(ValueError):
    """Why a call is refused."""

    def __init__(self, reason: str, kind: str = "invalid-argument") -> None:
        super().__init__(reason)
        self.kind = kind


@dataclass(slots=True)
class Call:
    name: str
    kind: Kind
    # The program's tensors.
    reads: Sequence[Tensor] = ()
    writes: Sequence[Tensor] = ()
    # What the core gets for them: the tensor itself, or a flat copy of a list or of a strided one.
    input: Tensor | None = None
    output: Tensor | None = None
    output_is_copy: bool = False
    input_counts: Sequence[int] = ()
    output_counts: Sequence[int] = ()
    members: Sequence[int] = ()
    peer: int = 0  # or the root; in an all_to_all, this rank
    tag: int = 0
    reduction: int = 0
    factor: float | Tensor | None = None  # by which the input is multiplied first
    is_bookkeeping: bool = False
    # Wrong local sizes often stem from sizes that differ between ranks, which says more. So such a
    # call is made with stand-in buffers, and refused only if the ranks turn out to agree.
    refusal: str | None = None
    _arrays: tuple[object, ...] = ()

    def is_direct(self, tensor: Tensor) -> bool:
        """Whether the core sees this tensor's own memory."""
        return tensor is self.input or tensor is self.output

    def takes_copy(self) -> bool:
        """Whether staging may copy, in or out."""
        sides = (self.reads, self.writes)
        return self.factor is not None or any(
            len(side) > 1 or not lies_plainly(side[0]) for side in sides if side
        )

    def stage(self, stager: Stager) -> None:
        """Fills in the buffers that are not set yet."""
        reads, writes = self.reads, self.writes
        is_copy = False
        if self.input is None and reads:
            self.input = stager.direct(reads, writes)
            if is_copy := self.input is None:
                self.input = buffer_for(reads)
                for piece, tensor in pieces(self.input, reads):
                    stager.copy(piece, tensor)
        if writes is reads or (self.kind is Kind.BROADCAST and reads):
            self.output, self.output_is_copy = self.input, is_copy and writes is reads
        elif self.output is None and writes:
            self.output = stager.direct(writes, reads)
            if self.output is None:
                self.output, self.output_is_copy = buffer_for(writes), True
        if self.factor is not None and self.input is not None:
            self.input = stager.scaled(self.input, self.factor)

    def unstage(self, stager: Stager) -> None:
        if self.output_is_copy and self.output is not None:
            for piece, tensor in pieces(self.output, self.writes):
                stager.copy(tensor, piece)

    def descriptor(self, place: Place, memory: int = 0, device: int = 0, stream: int = 0) -> bytes:
        """The rw_op of a staged call."""
        source = self._describe(self.input, memory, device)
        is_in_place = self.output is self.input
        return pack_op(
            self.kind,
            source,
            source if is_in_place else self._describe(self.output, memory, device),
            self._address_of(self.input_counts) if self.input_counts else 0,
            self._address_of(self.output_counts) if self.output_counts else 0,
            self._address_of(self.members) if self.members else 0,
            len(self.input_counts or self.output_counts),
            len(self.members),
            self.peer,
            self.reduction,
            self.tag & _capi.MAX_TAG,
            _capi.FLAG_BOOKKEEPING if self.is_bookkeeping else 0,
            stream,
            lasting(self.name),
            lasting(place.via) if place.via else 0,
            lasting(place.file) if place.file else 0,
            place.line,
        )

    def _address_of(self, numbers: Sequence[int]) -> int:
        kept = array("q", numbers)
        self._arrays += (kept,)
        return kept.buffer_info()[0]

    def _describe(self, tensor: Tensor | None, memory: int, device: int) -> bytes:
        if tensor is None:
            return NO_BUFFER
        shape, ndim = 0, tensor.dim()
        # Uneven parts may differ in any extent, not only in the first.
        if ndim > 1 and (self.kind is Kind.ALL_TO_ALL_V or not self.is_uneven()):
            shape = self._address_of(tensor.shape)
        else:
            ndim = 0
        dtype, size, name = type_of(tensor.dtype)
        return pack_buffer(
            tensor.data_ptr(), tensor.numel(), shape, ndim, dtype, memory, device, size, name
        )

    def is_uneven(self) -> bool:
        return len(set(self.input_counts or self.output_counts)) > 1

    def require_memory(self) -> None:
        """Refuses tensors whose elements cannot be addressed, or are not of one type."""
        for tensor in (*self.reads, *self.writes):
            if (reason := why_unusable(tensor)) is not None:
                raise BadArgumentError(reason)
            if tensor.dtype != (self.reads or self.writes)[0].dtype:
                raise BadArgumentError("its tensors have different dtypes; give them one")


@functools.cache
def type_of(dtype: torch.dtype) -> tuple[int, int, int]:
    """The dtype, element_size and type_name of an rw_buffer."""
    name = str(dtype).removeprefix("torch.")
    return _capi.DTYPES.get(name, _capi.OPAQUE), dtype.itemsize, lasting(name)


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


def _stand_in(count: int, like: Tensor) -> Tensor:
    return torch.zeros(count, dtype=like.dtype, device=like.device)


def _gathering(call: Call, outputs: Sequence[Tensor], counts: list[int]) -> Call:
    call.refusal = _misfit(outputs, counts, call.reads[0])
    if call.refusal is None:
        call.writes = outputs
    else:
        call.output = _stand_in(sum(counts), call.reads[0])
    return call


def _scattering(call: Call, inputs: Sequence[Tensor], counts: list[int]) -> Call:
    call.refusal = _misfit(inputs, counts, call.writes[0])
    if call.refusal is None:
        call.reads = inputs
    else:
        call.input = _stand_in(sum(counts), call.writes[0])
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
        if root == self.rank:
            return Call("broadcast", Kind.BROADCAST, reads=[tensor], peer=root)
        return Call("broadcast", Kind.BROADCAST, writes=[tensor], peer=root)

    def reduce(self, tensor: Tensor, root: int) -> Call:
        own = [tensor]
        return Call("reduce", Kind.REDUCE, own, own if root == self.rank else (), peer=root)

    def all_reduce(self, tensor: Tensor) -> Call:
        own = [tensor]
        return Call("all_reduce", Kind.ALL_REDUCE, own, own)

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
        call = Call("all_to_all", Kind.ALL_TO_ALL_V, inputs, list(outputs), peer=self.rank)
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
        total = len(tensor) if tensor.dim() > 0 else 1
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
