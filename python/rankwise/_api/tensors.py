"""Tensors on any torch.distributed group, through its public calls."""

import ctypes
import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd import forward_ad

from rankwise._api.medium import Counts, Form, Map, Medium, RefusalError
from rankwise._errors import UsageError
from rankwise._torch.group import Group, calls_named, plain, takes_host_tensors
from rankwise._torch.kinds import why_unusable
from rankwise._uncompiled import uncompiled

_OPS: dict[str, Any] = {
    "sum": dist.ReduceOp.SUM,
    "product": dist.ReduceOp.PRODUCT,
    "min": dist.ReduceOp.MIN,
    "max": dist.ReduceOp.MAX,
}
# Both NCCL and Gloo have these. Others move as bytes, and are widened to be reduced.
_COMMON_TYPES = (
    *(torch.float32, torch.float64, torch.float16, torch.bfloat16),
    *(torch.int8, torch.uint8, torch.int32, torch.int64),
)
_LOCAL_REDUCTIONS = {"sum": "sum", "product": "prod", "min": "amin", "max": "amax"}
_INDEX_TYPES = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
_TRAITS = operator.attrgetter("dtype", "device", "layout", "is_nested", "requires_grad")
_SIGN_BIT = -(1 << 63)
# Their first names are deprecated in later releases.
_ALL_GATHER = (
    "all_gather_single" if hasattr(dist, "all_gather_single") else "all_gather_into_tensor"
)
_REDUCE_SCATTER = (
    "reduce_scatter_single" if hasattr(dist, "reduce_scatter_single") else "reduce_scatter_tensor"
)


class _Linear(torch.autograd.Function):
    """The adjoint is a linear collective too, so gradients of any order follow."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, forward: Map, adjoint: Map, obstacle: str | None) -> Any:
        ctx.map, ctx.adjoint, ctx.obstacle = forward, adjoint, obstacle
        result = forward(tensor)
        return result.detach()  # autograd forbids changing a view in place, and this may be one

    @staticmethod
    @uncompiled
    def backward(ctx: Any, gradient: Tensor) -> Any:
        if ctx.obstacle is not None:
            raise UsageError(ctx.obstacle)
        return _apply(gradient, ctx.adjoint, ctx.map, None), None, None, None


def _apply(tensor: Tensor, forward: Map, adjoint: Map, obstacle: str | None) -> Any:
    # A rank whose own data needs no gradient still owes the others its part of theirs.
    if not tensor.requires_grad and torch.is_grad_enabled():
        tensor = (tensor.clone() if tensor.is_inference() else tensor.detach()).requires_grad_()
    return _Linear.apply(tensor, forward, adjoint, obstacle)  # type: ignore[no-untyped-call]


def _may_be_dual() -> bool:
    return forward_ad._current_level >= 0


@functools.cache
def _backends(config: str) -> dict[str, str]:
    """The backend for each type of device."""
    return dict(pair.split(":") for pair in config.split(","))


@functools.cache
def _name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _flat(tensor: Tensor) -> Tensor:
    """Shares the memory of a contiguous tensor."""
    tensor = tensor.detach().resolve_conj().resolve_neg().contiguous()
    return tensor.as_strided([tensor.numel()], [1])


def _movable(tensor: Tensor) -> Tensor:
    flat = _flat(tensor)
    return flat if flat.dtype in _COMMON_TYPES else flat.view(torch.uint8)


def _movable_counts(tensor: Tensor, rows: Counts) -> list[int]:
    width = math.prod(tensor.shape[1:]) * (1 if tensor.dtype in _COMMON_TYPES else tensor.itemsize)
    return [count * width for count in rows]


def _reducible(tensor: Tensor, op: str) -> Tensor:
    tensor = _flat(tensor).view(tensor.shape)
    if tensor.is_complex():
        return torch.view_as_real(tensor)
    if tensor.dtype is torch.uint64:
        return tensor.view(torch.int64) ^ (_SIGN_BIT if op in ("min", "max") else 0)
    return tensor if tensor.dtype in _COMMON_TYPES else tensor.long()


def _restored(result: Tensor, dtype: torch.dtype, op: str) -> Tensor:
    if dtype.is_complex:
        return torch.view_as_complex(result)
    if dtype is torch.uint64:
        return (result ^ (_SIGN_BIT if op in ("min", "max") else 0)).view(dtype)
    return result if result.dtype is dtype else result.to(dtype)


class TensorMedium(Medium):
    library = torch

    def __init__(self, group: dist.ProcessGroup, name: str) -> None:
        if torch._C._are_functorch_transforms_active():
            raise UsageError(f"{name} does not work under torch.func; use torch.autograd")
        self.rank, self.size = group.rank(), group.size()
        self._group = group
        self._name = name
        self._backends = _backends(dist.get_backend_config(group))
        if self._backends.get("cpu") == "rankwise" and not takes_host_tensors():
            self._backends = {"cuda": "rankwise"}
        self._device: torch.device | None = None  # of the data, once it is known

    def job_rank(self, rank: int) -> int:
        return dist.get_global_rank(self._group, rank)

    def _own_device(self, kind: str) -> torch.device:
        if self._device is not None and self._device.type == kind:
            return self._device
        bound = self._group.bound_device_id
        return bound if bound is not None and bound.type == kind else torch.device(kind)

    def _device_for_sizes(self) -> torch.device:
        """The host if the group allows, as reading them there does not wait for a GPU."""
        return self._own_device("cpu" if "cpu" in self._backends else next(iter(self._backends)))

    # ---- Arrays ----

    def form_of(self, array: Any) -> Form:
        if not isinstance(array, Tensor):
            given = "None" if array is None else f"a {type(array).__name__}"
            raise RefusalError(f"it is given {given}; a torch.distributed group takes tensors")
        if (reason := why_unusable(plain(array))) is not None:
            raise RefusalError(reason)
        if any(getattr(array, "names", ())):
            raise RefusalError("it is given a named tensor; use rename(None)")
        if forward_ad.unpack_dual(array).tangent is not None:
            raise RefusalError("it is given a dual tensor, and has no forward-mode gradient")
        device = array.device
        kind = device.type
        if kind not in self._backends:
            raise RefusalError(f"its tensor is on {kind}, which this group has no backend for")
        if self._device is not None and self._device != device and self._device.type == kind:
            raise RefusalError(f"its tensors are on {self._device} and {device}; put all on one")
        self._device = device
        needs_grad = array.requires_grad and torch.is_grad_enabled()
        return Form(_name_of(array.dtype), kind, array.shape, needs_grad)

    def representatives(self, items: Sequence[Tensor]) -> Iterable[Tensor]:
        if not set(map(type, items)) <= {Tensor, torch.nn.Parameter} or _may_be_dual():
            return items
        return dict(zip(map(_TRAITS, items), items, strict=True)).values()

    def blank(self, form: Form, shape: Sequence[int]) -> Tensor:
        dtype = getattr(torch, form.dtype)
        return torch.zeros(shape, dtype=dtype, device=self._own_device(form.device))

    def joined(self, items: Sequence[Tensor]) -> Tensor:
        with torch._C._DisableAutocast():
            return torch._C._nn.flatten_dense_tensors(list(items))

    def parted(self, flat: Tensor, shapes: Sequence[Sequence[int]]) -> list[Tensor]:
        row_shapes = {tuple(shape[1:]) if shape else None for shape in shapes}
        if len(row_shapes) == 1 and (row := row_shapes.pop()) is not None:
            lengths = [shape[0] for shape in shapes]
            return list(flat.view(sum(lengths), *row).split_with_sizes(lengths))
        parts = flat.split_with_sizes(list(map(math.prod, shapes)))
        return list(map(Tensor.view, parts, shapes))

    def indices(self, values: Any) -> Tensor:
        if not isinstance(values, Tensor) and hasattr(values, "strides"):
            values = values.copy()  # PyTorch takes no negative strides from NumPy
        try:
            tensor = values if isinstance(values, Tensor) else torch.tensor(values, device="cpu")
        except (TypeError, ValueError, RuntimeError, OverflowError) as error:
            raise RefusalError(f"its indices are no 64-bit integers ({error})") from None
        if (reason := why_unusable(tensor)) is not None:
            raise RefusalError(f"for its indices, {reason}")
        if tensor.dtype not in _INDEX_TYPES and tensor.numel() > 0:
            raise RefusalError(f"its indices are {_name_of(tensor.dtype)}; pass int64 ones")
        return tensor.to(self._device_for_sizes(), torch.int64)

    def rows_at(self, array: Tensor, indices: Tensor) -> Tensor:
        indices = indices.to(array.device)
        if array.dtype in _COMMON_TYPES or array.requires_grad:
            return array.index_select(0, indices)
        (width,) = _movable_counts(array, [1])
        rows = _movable(array).view(len(array), width).index_select(0, indices)
        return _flat(rows).view(array.dtype).view(len(indices), *array.shape[1:])

    def converted(self, array: Tensor, dtype: Any) -> Tensor:
        return array.to(dtype)

    # ---- Gradients ----

    def combined(self, parts: Tensor, op: str) -> Tensor:
        with torch._C._DisableAutocast():
            result: Tensor = getattr(parts, _LOCAL_REDUCTIONS[op])(0)
        return result.to(parts.dtype)

    def records_gradients(self) -> bool:
        return torch.is_grad_enabled()

    def linear(self, array: Tensor, forward: Map, adjoint: Map, obstacle: str | None) -> Any:
        def named_adjoint(gradient: Tensor) -> Any:
            self._name = self._name.removesuffix(" backward") + " backward"
            return adjoint(gradient)

        return _apply(plain(array), forward, named_adjoint, obstacle)

    # ---- Collectives ----

    def _run(self, function: str, *arguments: Any, **options: Any) -> None:
        with calls_named(f"rankwise.{self._name}"):
            getattr(dist, function)(*arguments, group=self._group, **options)

    def _takes_uneven_lists(self) -> bool:
        return isinstance(self._group, Group) and "rankwise" in self._backends.values()

    def share(self, own: bytes, lengths: Counts) -> bytes:
        sent = torch.zeros(len(own), dtype=torch.uint8, device="cpu")
        ctypes.memmove(sent.data_ptr(), own, len(own))
        joined = self.all_gather(sent.to(self._device_for_sizes()), lengths).cpu()
        return ctypes.string_at(joined.data_ptr(), len(joined))

    def all_gather(self, array: Tensor, counts: Counts) -> Tensor:
        whole = array.new_empty((sum(counts), *array.shape[1:]))
        own, output, sizes = _movable(array), _movable(whole), _movable_counts(array, counts)
        if not any(sizes):
            return whole
        if len(set(sizes)) == 1:
            self._run(_ALL_GATHER, output, own)
        elif self._takes_uneven_lists():
            self._run("all_gather", list(output.split_with_sizes(sizes)), own)
        else:
            copies = own.repeat(self.size)
            self._run("all_to_all_single", output, copies, sizes, [len(own)] * self.size)
        return whole

    def all_to_all(self, array: Tensor, sent: Counts, received: Counts) -> Tensor:
        result = array.new_empty((sum(received), *array.shape[1:]))
        sizes = [_movable_counts(array, counts) for counts in (received, sent)]
        self._run("all_to_all_single", _movable(result), _movable(array), *sizes)
        return result

    def broadcast(self, array: Tensor, root: int) -> Tensor:
        result = array.new_empty(array.shape)
        if root == self.rank:
            result.copy_(array.detach())
        if result.numel() > 0:
            self._run("broadcast", _movable(result), group_src=root)
        return result

    def all_reduce(self, array: Tensor, op: str) -> Tensor:
        result = _reducible(array, op).clone()
        if result.numel() > 0:
            self._run("all_reduce", result, _OPS[op])
        return _restored(result, array.dtype, op)

    def reduce_scatter(self, array: Tensor, counts: Counts, op: str) -> Tensor:
        whole, own = _reducible(array, op), counts[self.rank]
        result = whole.new_empty((own, *whole.shape[1:]))
        if whole.numel() == 0:
            pass
        elif self._takes_uneven_lists():
            shares = _flat(whole).split_with_sizes(_movable_counts(whole, counts))
            self._run("reduce_scatter", _flat(result), list(shares), _OPS[op])
        elif len(set(counts)) == 1 and self._backends[array.device.type] == "nccl":
            self._run(_REDUCE_SCATTER, result, whole, _OPS[op])
        else:
            parts = self.all_to_all(whole, counts, [own] * self.size).view(self.size, *result.shape)
            result = self.combined(parts, op)
        return _restored(result, array.dtype, op)
