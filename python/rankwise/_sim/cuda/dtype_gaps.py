"""Operations that take a dtype on CUDA which their CPU kernels refuse. They run in a wider one."""

from __future__ import annotations

import re
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from rankwise._sim.cuda import placement, transfers
from rankwise._sim.cuda.devices import HOST
from rankwise._sim.cuda.hooks import Args, Function, Kwargs, Runner
from rankwise._sim.cuda.routes import route, spellings

_REFUSED_HALF = re.compile(r"(?:not implemented for '|Unsupported dtype )(Half|BFloat16)")
_HALF_TYPES = {"Half": torch.float16, "BFloat16": torch.bfloat16}


def install() -> None:
    route(_histc, *spellings("histc"))
    route(_product, torch.mm, torch.bmm, torch.addmm, torch.baddbmm)


def refused_dtype(error: Exception, func: Function, args: Args, kwargs: Kwargs) -> Any:
    """The half-precision dtype that `error` complains of, if the call can be tried in float32."""
    refused = _REFUSED_HALF.search(str(error))
    in_place = getattr(func, "__name__", "_").endswith("_") or "out" in kwargs
    if refused is None or in_place or placement.device_of_inputs(args, kwargs) == HOST:
        return None
    return _HALF_TYPES[refused[1]]


def widened(
    narrow: torch.dtype, wide: torch.dtype, run: Runner, func: Function, args: Args, kwargs: Kwargs
) -> Any:
    """Perform a call in the dtype `wide`, where its inputs and results have the dtype `narrow`."""
    args, kwargs = _converted(run, (args, kwargs), narrow, wide)
    return _converted(run, transfers.compute(run, func, args, kwargs), wide, narrow)


def _converted(run: Runner, tree: Any, old: torch.dtype, new: torch.dtype) -> Any:
    def convert(tensor: Tensor) -> Any:
        is_old = tensor.dtype == old
        return transfers.compute(run, Tensor.to, (tensor, new), {}) if is_old else tensor

    return tree_map_only(Tensor, convert, tree)


def _histc(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> Any:
    """Mixtures of experts count their tokens with a histogram of integers."""
    values = args[0] if args else kwargs["input"]
    if values.is_floating_point() or placement.tag_of(values) == HOST:
        return transfers.compute(run, func, args, kwargs)
    return widened(values.dtype, torch.float64, run, func, args, kwargs)


def _product(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> Any:
    """Only CUDA multiplies half-precision matrices into a float32 result."""
    if kwargs.get("out_dtype") is not None:
        kwargs = dict(kwargs)
        wide = kwargs.pop("out_dtype")
        for narrow in _HALF_TYPES.values():
            args = _converted(run, args, narrow, wide)
    return transfers.compute(run, func, args, kwargs)
