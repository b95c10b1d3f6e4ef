"""The torch-function mode, and keeping it on in every thread and inside backward."""

from __future__ import annotations

import threading
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.overrides import TorchFunctionMode

from rankwise._sim.cuda import placement, transfers, unsupported
from rankwise._sim.cuda.hooks import Args, Function, Hooks, Kwargs, Runner
from rankwise._sim.cuda.routes import HANDLERS, route
from rankwise._sim.patching import wrap

_find_handler = HANDLERS.get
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
        try:
            handler = _find_handler(func)
            if handler is not None:
                return handler(self._run, func, args, kwargs)
            if "device" in kwargs:
                return transfers.compute(self._run, func, args, kwargs)
            result = self._run(func, args, kwargs)
        except NotImplementedError as error:
            unsupported.explain_missing_kernel(error, args, kwargs)
            raise

        # Nearly every call of a training step ends in this block: plain tensors, first on a GPU.
        if type(result) is Tensor and args:
            first = args[0]
            if result is first:
                return result
            if type(first) is Tensor or type(first) is Parameter:
                try:
                    device = first.untyped_storage().rankwise_device
                    if device is not None and device >= 0:
                        storage: Any = result.untyped_storage()
                        if storage.rankwise_device is None:
                            storage.rankwise_device = device
                        return result
                except RuntimeError:  # A sparse tensor, say, which has no storage of its own.
                    pass
        transfers.pass_device_on(result, args, kwargs)
        return result


class _Thread(threading.local):
    mode: _DeviceMode | None = None


_thread = _Thread()


def install(hooks: Hooks) -> None:
    def mode_of_this_thread() -> _DeviceMode:
        if _thread.mode is None:
            _thread.mode = _DeviceMode(hooks.make_runner())
        return _thread.mode

    @wrap(threading.Thread, "_bootstrap_inner")
    def run_thread(original: Function, thread: threading.Thread) -> None:
        with mode_of_this_thread():
            original(thread)

    # The mode is off while it performs `backward()`, but hooks and recomputation need it.
    @wrap(torch.autograd, "_engine_run_backward")
    def run_engine(original: Function, roots: Any, *args: Any, **kwargs: Any) -> Any:
        def call() -> Any:
            if _is_on():
                return original(roots, *args, **kwargs)
            with mode_of_this_thread():
                return original(roots, *args, **kwargs)

        with torch._C.DisableTorchFunction():
            device = placement.device_of_inputs((roots,), {})
        with placement.backward_from(device):
            return hooks.run_backward(call)

    torch.autograd.graph._engine_run_backward = torch.autograd._engine_run_backward  # type: ignore[attr-defined]
    route(_backward, Tensor.backward, torch.autograd.backward)
    route(_grad, torch.autograd.grad)
    _torch_c._push_on_torch_function_stack(mode_of_this_thread())


def _is_on() -> bool:
    depth = _torch_c._len_torch_function_stack()
    return any(isinstance(_torch_c._get_function_stack_at(i), _DeviceMode) for i in range(depth))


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
