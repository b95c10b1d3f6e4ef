"""The torch-function mode, and keeping it on in every thread and inside backward."""

from __future__ import annotations

import threading
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.overrides import TorchFunctionMode

from rankwise._patching import wrap
from rankwise._sim.cuda import dtype_gaps, placement, transfers, unsupported
from rankwise._sim.cuda.hooks import Args, Function, Hooks, Kwargs, Runner
from rankwise._sim.cuda.routes import HANDLERS, route

_find_handler = HANDLERS.get
_PLAIN_TYPES = (Tensor, Parameter)
_torch_c: Any = torch._C


class _DeviceMode(TorchFunctionMode):
    def __init__(self, run: Runner) -> None:
        super().__init__()
        self._run = run

    def __torch_function__(
        self, func: Function, types: Any, args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        if kwargs is None:
            kwargs = {}
        handler = _find_handler(func)
        try:
            if handler is not None:
                return handler(self._run, func, args, kwargs)
            if "device" in kwargs:
                return transfers.compute(self._run, func, args, kwargs)
            result = self._run(func, args, kwargs)
        except RuntimeError as error:
            if handler is _backward or handler is _grad:
                raise  # It came from an operation further in, and the graph is half used up.
            unsupported.explain_missing_kernel(error, args, kwargs)
            half = dtype_gaps.refused_dtype(error, func, args, kwargs)
            if half is None:
                raise
            return dtype_gaps.widened(half, torch.float32, self._run, func, args, kwargs)

        # Nearly every call of a training step ends in this block: plain tensors, first on a GPU.
        if type(result) is Tensor and args:
            first: Any = args[0]
            if result is first:
                return result
            if type(first) in _PLAIN_TYPES:
                try:
                    device = first.untyped_storage().rankwise_device
                    if device is not None and device >= 0:
                        storage: Any = result.untyped_storage()
                        if storage.rankwise_device is None:
                            storage.rankwise_device = device
                        return result
                except RuntimeError:  # A sparse tensor, say, which has no storage of its own.
                    pass
        elif type(result) is float or result is None:
            return result
        transfers.pass_device_on(result, args, kwargs)
        return result


class _Thread(threading.local):
    mode: _DeviceMode | None = None


_thread = _Thread()
_hooks = Hooks()


def install(hooks: Hooks) -> None:
    global _hooks
    _hooks = hooks
    wrap(threading.Thread, "_bootstrap_inner")(call_with_mode_on)
    for module in (torch.autograd, torch.autograd.graph):
        wrap(module, "_engine_run_backward")(_run_engine)
    route(_backward, Tensor.backward, torch.autograd.backward)
    route(_grad, torch.autograd.grad)
    _torch_c._push_on_torch_function_stack(_mode_of_this_thread())


def call_with_mode_on(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    """For the program's own code, when it is called from inside an operation or a new thread."""
    stack = map(_torch_c._get_function_stack_at, range(_torch_c._len_torch_function_stack()))
    if any(isinstance(mode, _DeviceMode) for mode in stack):
        return function(*args, **kwargs)
    with _mode_of_this_thread():
        return function(*args, **kwargs)


def _mode_of_this_thread() -> _DeviceMode:
    if _thread.mode is None:
        _thread.mode = _DeviceMode(_hooks.make_runner())
    return _thread.mode


def _run_engine(original: Function, roots: Any, *args: Any, **kwargs: Any) -> Any:
    """The mode is off while it performs `backward()`, but hooks and recomputation need it."""
    with torch._C.DisableTorchFunction():
        device = placement.device_of_inputs((roots,), {})
    with placement.backward_from(device):
        return _hooks.run_backward(lambda: call_with_mode_on(original, roots, *args, **kwargs))


def _backward(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> Any:
    return func(*args, **kwargs)


def _grad(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> Any:
    gradients = func(*args, **kwargs)
    inputs = args[1] if len(args) > 1 else kwargs["inputs"]
    if isinstance(gradients, tuple):
        for source, gradient in zip(inputs, gradients, strict=False):
            if isinstance(source, Tensor):
                placement.tag_new(gradient, placement.tag_of(source))
    return gradients
