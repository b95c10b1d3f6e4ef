"""Before PyTorch 2.14, one functional collective skips a group's Python methods."""

from typing import Any

import torch
from torch import Tensor

from rankwise._torch.group import Group

_c10d: Any = torch._C._distributed_c10d
_libraries: list[torch.library.Library] = []  # kernels stay only while their library lives


def _all_gather_out(tensor: Tensor, size: int, group: Any, *, out: Tensor) -> Tensor:
    # Calling PyTorch's own kernel for other groups would keep the GIL, and deadlock with Gloo.
    group = _c10d._resolve_process_group(group) if isinstance(group, str) else group
    work = group._allgather_base(out, tensor.contiguous())
    if isinstance(group, Group):
        work.wait()
    else:
        _c10d._register_work(out, work)
    return out


def install() -> None:
    _libraries.append(torch.library.Library("_c10d_functional", "IMPL"))
    for key in ("CPU", "CUDA"):
        _libraries[-1].impl("all_gather_into_tensor_out", _all_gather_out, key)
