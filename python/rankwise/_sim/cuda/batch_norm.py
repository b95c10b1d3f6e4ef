"""CPU versions of the five CUDA-only kernels of SyncBatchNorm.

With them PyTorch's own SyncBatchNorm runs, and so issues the very collectives that it does on GPUs.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from rankwise._patching import require
from rankwise._sim.cuda import transfers
from rankwise._sim.cuda.hooks import Args, Function, Kwargs, Runner
from rankwise._sim.cuda.routes import route


def install() -> None:
    for name, kernel in (
        ("batch_norm_stats", _stats),
        ("batch_norm_gather_stats_with_counts", _gather_stats),
        ("batch_norm_elemt", _normalize),
        ("batch_norm_backward_reduce", _backward_sums),
        ("batch_norm_backward_elemt", _backward_input),
    ):
        route(partial(_substitute, kernel), require(torch, name))


def _substitute(kernel: Function, run: Runner, func: Function, args: Args, kwargs: Kwargs) -> Any:
    return transfers.compute(run, kernel, args, kwargs)


def _accumulated(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _all_but_channels(batch: Tensor) -> list[int]:
    return [0, *range(2, batch.dim())]


def _per_channel(values: Tensor, batch: Tensor) -> Tensor:
    return values.reshape(1, -1, *[1] * (batch.dim() - 2))


def _stats(batch: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(_accumulated(batch), _all_but_channels(batch), correction=0)
    return mean, (variance + eps).rsqrt()


def _gather_stats(
    batch: Tensor,
    means: Tensor,
    invstds: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    """Combine one row of statistics per rank, each weighted by its count of elements."""
    counts = counts.to(means.dtype).unsqueeze(1)
    total = counts.sum()
    mean = (means * counts).sum(0) / total
    squares = ((invstds.pow(-2) - eps + (means - mean).square()) * counts).sum(0)
    if running_mean is not None:
        running_mean.data.lerp_(mean.to(running_mean.dtype), momentum)
    if running_var is not None:
        running_var.data.lerp_((squares / (total - 1)).to(running_var.dtype), momentum)
    return mean, (squares / total + eps).rsqrt()


def _normalize(
    batch: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    invstd: Tensor,
    eps: float,
) -> Tensor:
    scale = invstd if weight is None else invstd * weight
    output = (batch - _per_channel(mean, batch)) * _per_channel(scale, batch)
    if bias is not None:
        output += _per_channel(bias, batch)
    return output.to(batch.dtype)


def _backward_sums(
    grad_output: Tensor,
    batch: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    *needed: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    gradient, dims = _accumulated(grad_output), _all_but_channels(batch)
    sum_dy = gradient.sum(dims)
    sum_dy_xmu = (gradient * (batch - _per_channel(mean, batch))).sum(dims)
    dtype = mean.dtype if weight is None else weight.dtype
    return sum_dy, sum_dy_xmu, (sum_dy_xmu * invstd).to(dtype), sum_dy.to(dtype, copy=True)


def _backward_input(
    grad_output: Tensor,
    batch: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    sum_dy: Tensor,
    sum_dy_xmu: Tensor,
    counts: Tensor,
) -> Tensor:
    total = counts.sum()
    slope = _per_channel(invstd.square() * sum_dy_xmu / total, batch)
    centred = grad_output - _per_channel(sum_dy / total, batch)
    scale = _per_channel(invstd if weight is None else invstd * weight, batch)
    return ((centred - (batch - _per_channel(mean, batch)) * slope) * scale).to(batch.dtype)
