"""CUDA autocast, done by CPU autocast plus the casts to float32 that only CUDA's makes.

Those decide the dtype of losses and metrics, and so whether ranks agree on a buffer's type.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from rankwise._sim.cuda import placement, transfers
from rankwise._sim.cuda.devices import HOST
from rankwise._sim.cuda.hooks import Args, Function, Kwargs, Runner
from rankwise._sim.cuda.routes import route, spellings
from rankwise._sim.patching import wrap

_IN_FLOAT32 = """
    __pow__ __rpow__ __rdiv__ __rtruediv__ acos asin cosh cosine_similarity cumprod cumsum dist
    erfinv exp expm1 group_norm layer_norm log log10 log1p log2 log_softmax logsumexp norm
    normalize pdist pow reciprocal renorm rsqrt sinh softmax softmin softplus sum tan vector_norm
"""
_HALF_TYPES = (torch.float16, torch.bfloat16)


def install() -> None:
    route(_in_float32, *spellings(_IN_FLOAT32, [torch.linalg]))

    @wrap(torch.autocast, "__enter__")
    def enter(original: Function, context: Any) -> Any:
        entered = original(context)
        if context.device == "cuda":
            outer = _set_cpu_autocast(context._enabled, context.fast_dtype)
            vars(context).setdefault("outer_cpu_states", []).append(outer)
        return entered

    @wrap(torch.autocast, "__exit__")
    def leave(original: Function, context: Any, *exception: Any) -> Any:
        if context.device == "cuda":
            _set_cpu_autocast(*context.outer_cpu_states.pop())
        return original(context, *exception)


def _set_cpu_autocast(enabled: bool, dtype: torch.dtype) -> tuple[bool, torch.dtype]:
    previous = torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
    torch.set_autocast_enabled("cpu", enabled and dtype in _HALF_TYPES)
    torch.set_autocast_dtype("cpu", dtype)
    return previous


def _in_float32(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> Any:
    if (
        torch.is_autocast_enabled("cuda")
        and kwargs.get("dtype") is None
        and kwargs.get("out") is None
        and placement.device_of_inputs(args, kwargs) != HOST
    ):
        args = tuple(_widened(run, value) for value in args)
        kwargs = {name: _widened(run, value) for name, value in kwargs.items()}
    result = run(func, args, kwargs)
    transfers.pass_device_on(result, args, kwargs)
    return result


def _widened(run: Runner, value: Any) -> Any:
    if isinstance(value, Tensor) and value.dtype in _HALF_TYPES:
        return transfers.compute(run, Tensor.float, (value,), {})
    return value
