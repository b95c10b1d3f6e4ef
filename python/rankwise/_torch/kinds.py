"""The kinds of tensor whose elements can be sent."""

import torch
from torch import Tensor
from torch.nn.parameter import is_lazy

_NO_DISPATCH = torch._C._disabled_torch_dispatch_impl


def why_unusable(tensor: Tensor) -> str | None:
    if is_lazy(tensor):
        return "it is given an uninitialized parameter; run its module once first"
    if tensor.is_nested or tensor.is_quantized:
        return "it is given a nested or quantized tensor; pass a plain one"
    if tensor.layout is not torch.strided:
        return "it is given a sparse or MKL-DNN tensor; use to_dense()"
    if type(tensor).__torch_dispatch__ is not _NO_DISPATCH:
        return f"it is given a {type(tensor).__name__}; pass a plain tensor"
    if tensor.numel() > 0 and not _has_memory(tensor):
        return "it is given a tensor with no memory, such as a meta tensor"
    return None


def _has_memory(tensor: Tensor) -> bool:
    try:
        return tensor.untyped_storage().data_ptr() != 0
    except RuntimeError:
        return False
