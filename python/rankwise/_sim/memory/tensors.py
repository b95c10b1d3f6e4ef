"""Where a tensor's elements lie. Call these only while `Unwatched`, or inside a mode's handler."""

import struct
from collections.abc import Iterator

import torch

from rankwise._sim.memory import allocation

_NO_DISPATCH = torch._C._disabled_torch_dispatch_impl


class Unwatched:
    """Hides the simulator's own work on tensors from every mode, and from autograd."""

    def __init__(self, start: int = allocation.AS_FOUND) -> None:
        self._start = start

    def __enter__(self) -> None:
        self._guards = (
            torch._C.DisableTorchFunction(),
            torch._C._DisableTorchDispatch(),
        )
        for guard in self._guards:
            guard.__enter__()
        self._had_grad = torch.is_grad_enabled()
        torch._C._set_grad_enabled(False)
        start = allocation.thread.start
        self._start, start.value = start.value, self._start

    def __exit__(self, *error: object) -> None:
        allocation.thread.start.value = self._start
        torch._C._set_grad_enabled(self._had_grad)
        for guard in reversed(self._guards):
            guard.__exit__(None, None, None)
        del self._guards


def is_wrapper(tensor: torch.Tensor) -> bool:
    """Whether it stands for other tensors, as a DTensor does."""
    return type(tensor).__torch_dispatch__ is not _NO_DISPATCH


def storage_of(tensor: torch.Tensor) -> int:
    """The address of its storage, or 0 if it has no ordinary memory of its own."""
    try:
        return tensor.untyped_storage().data_ptr()
    except RuntimeError:
        return 0


def has_elements(tensor: torch.Tensor) -> bool:
    if is_wrapper(tensor) or tensor.is_nested or tensor.is_quantized:
        return False
    return tensor.layout is torch.strided and tensor.numel() > 0 and storage_of(tensor) != 0


def view_of(tensor: torch.Tensor) -> bytes:
    """Its elements, as the native library takes them."""
    ndim = tensor.dim()
    fields = (tensor.data_ptr(), tensor.element_size(), ndim, *tensor.shape, *tensor.stride())
    return struct.pack(f"{3 + 2 * ndim}q", *fields)


def among(value: object) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from among(item)


def describe(tensor: torch.Tensor) -> str:
    shape = f" {tuple(tensor.shape)}" if tensor.dim() > 1 else ""
    return f"{tensor.numel()} x {str(tensor.dtype).removeprefix('torch.')}{shape}"
