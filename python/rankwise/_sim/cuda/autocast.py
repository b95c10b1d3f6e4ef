"""CUDA autocast, done by CPU autocast plus the casts that only CUDA's makes.

Those decide the dtype of losses and metrics, and so whether ranks agree on a buffer's type.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rankwise._patching import wrap
from rankwise._sim.cuda import placement, transfers
from rankwise._sim.cuda.devices import HOST
from rankwise._sim.cuda.hooks import Args, Function, Kwargs, Runner
from rankwise._sim.cuda.routes import HANDLERS, Handler, route, spellings

# The operations that CUDA autocast treats and CPU autocast leaves alone.
_IN_FLOAT32 = """
    __pow__ __rpow__ __rdiv__ __rtruediv__ acos asin cosh cosine_similarity cumprod cumsum dist
    erfinv exp expm1 group_norm interpolate layer_norm log log10 log1p log2 log_softmax logsumexp
    matrix_norm norm normalize pdist pow reciprocal renorm rsqrt sinh softmax softmin softplus sum
    tan vector_norm
"""
_IN_HALF = """
    addmv addr chain_matmul multi_dot mv lstm gru rnn_tanh rnn_relu lstm_cell gru_cell
    rnn_tanh_cell rnn_relu_cell
"""
_IN_WIDEST = "addcdiv addcmul atan2 bilinear cross dot vdot index_put scatter_add tensordot"

_HALF_TYPES = (torch.float16, torch.bfloat16)
_CAST_TYPES = (*_HALF_TYPES, torch.float32)


def install() -> None:
    for names, choose in (
        (_IN_FLOAT32, lambda args: torch.float32),
        (_IN_HALF, lambda args: torch.get_autocast_dtype("cuda")),
        (_IN_WIDEST, _widest),
    ):
        for function in set(spellings(names, [torch.linalg])):
            perform = HANDLERS.get(function, transfers.compute)
            route(partial(_cast_inputs, choose, perform), function)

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


def _widest(args: Args) -> torch.dtype:
    dtypes = {value.dtype for value in args if isinstance(value, Tensor)} & set(_CAST_TYPES)
    return dtypes.pop() if len(dtypes) == 1 else torch.float32


def _cast_inputs(
    choose: Callable[[Args], torch.dtype],
    perform: Handler,
    run: Runner,
    func: Function,
    args: Args,
    kwargs: Kwargs,
) -> Any:
    if (
        torch.is_autocast_enabled("cuda")
        and kwargs.get("dtype") is None
        and kwargs.get("out") is None
        and placement.device_of_inputs(args, kwargs) != HOST
    ):
        dtype = choose(args)
        args = _cast(run, args, dtype)
        kwargs = {name: _cast(run, value, dtype) for name, value in kwargs.items()}
    return perform(run, func, args, kwargs)


def _cast(run: Runner, value: Any, dtype: torch.dtype) -> Any:
    if type(value) in (tuple, list):
        return type(value)(_cast(run, item, dtype) for item in value)
    if isinstance(value, Tensor) and value.dtype != dtype and value.dtype in _CAST_TYPES:
        return transfers.compute(run, Tensor.to, (value, dtype), {})
    return value
