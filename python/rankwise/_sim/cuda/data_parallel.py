"""The copies between one process's devices that `nn.DataParallel` leaves to C++."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.parallel.comm
from torch import Tensor

from rankwise._sim.cuda.standins import replace


def install() -> None:
    # Builds without CUDA lack these, so they are set rather than replaced.
    vars(torch._C).update(
        _broadcast=_broadcast,
        _broadcast_coalesced=_broadcast_coalesced,
        _scatter=_scatter,
        _gather=_gather,
    )
    replace([torch.nn.parallel.comm], reduce_add=_reduce_add)


def _moved(tensor: Tensor, index: int) -> Tensor:
    return tensor.cpu() if index < 0 else tensor.cuda(index)


def _broadcast(tensor: Tensor, indices: Sequence[int]) -> list[Tensor]:
    return [_moved(tensor, index) for index in indices]


def _broadcast_coalesced(
    tensors: Sequence[Tensor], indices: Sequence[int], buffer_size: int
) -> list[list[Tensor]]:
    return [[_moved(tensor, index) for tensor in tensors] for index in indices]


def _scatter(
    tensor: Tensor, indices: Sequence[int], sizes: Sequence[int] | None, dim: int, streams: Any
) -> list[Tensor]:
    chunks = tensor.chunk(len(indices), dim) if sizes is None else tensor.split(list(sizes), dim)
    return list(map(_moved, chunks, indices))


def _reduce_add(inputs: Sequence[Tensor], destination: int | None = None) -> Tensor:
    return torch.stack([tensor.cuda(destination) for tensor in inputs]).sum(0)


def _gather(tensors: Sequence[Tensor], dim: int, index: int) -> Tensor:
    return torch.cat([_moved(tensor, index) for tensor in tensors], dim)
