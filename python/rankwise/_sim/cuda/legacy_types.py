"""The old typed constructors: `torch.cuda.FloatTensor`, `torch.LongTensor`, `.type()`, `.new()`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from rankwise._patching import require, wrap
from rankwise._sim.cuda import attributes, devices, placement, transfers
from rankwise._sim.cuda.devices import CPU, HOST
from rankwise._sim.cuda.hooks import Args, Function, Kwargs, Runner
from rankwise._sim.cuda.routes import route

_KINDS = ("Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "BFloat16", "Float", "Double")


class _TensorType(type):
    """Stands in for one of PyTorch's tensor types, whose constructors the mode does not see."""

    on_cpu: Any
    dtype: torch.dtype
    is_cuda: bool

    def __call__(cls, *args: Any, **kwargs: Any) -> Tensor:
        device = devices.physical(kwargs.pop("device", None)) if cls.is_cuda else HOST
        with torch._C.DisableTorchFunction():
            tensor: Tensor = cls.on_cpu(*args, **kwargs)
            if not _is_alias(args):
                if cls.is_cuda and args and hasattr(args[0], "__array__"):
                    tensor = tensor.clone()
                placement.set_tag(tensor, device)
        return tensor

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls.on_cpu) and instance.is_cuda == cls.is_cuda

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(cls.on_cpu, name)


_by_name: dict[str, _TensorType] = {}


def install() -> None:
    for kind in _KINDS:
        name = f"{kind}Tensor"
        on_cpu = require(torch, name)
        for module in (torch, torch.cuda):
            members = {
                "__module__": module.__name__,
                "on_cpu": on_cpu,
                "is_cuda": module is torch.cuda,
            }
            _by_name[f"{module.__name__}.{name}"] = stand_in = _TensorType(name, (), members)
            setattr(module, name, stand_in)
    route(_type, Tensor.type)
    route(_new, Tensor.new)
    Tensor.__init__ = _init_tensor  # type: ignore[method-assign, assignment]
    wrap(torch._C, "_set_default_tensor_type")(_set_default_tensor_type)


def _is_alias(args: Args) -> bool:
    return bool(args) and isinstance(args[0], (Tensor, torch.UntypedStorage, torch.TypedStorage))


def _init_tensor(tensor: Tensor, *args: Any, **kwargs: Any) -> None:
    """Runs after `torch.Tensor(2, 3)`, which the mode does not see either."""
    if type(tensor) is Tensor and not _is_alias(args):
        with torch._C.DisableTorchFunction():
            placement.tag_new(tensor, placement.tag_for(transfers.default_device()))


def _set_default_tensor_type(original: Function, kind: Any) -> None:
    if isinstance(kind, _TensorType):
        transfers.set_default_device(torch.device("cuda") if kind.is_cuda else CPU)
        kind = kind.on_cpu
    original(kind)


def _type(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> Any:
    tensor = args[0]
    wanted = args[1] if len(args) > 1 else kwargs.get("dtype")
    on_gpu = attributes.shown_device(tensor).type == "cuda"
    if wanted is None:
        name = func(tensor)
        return name.replace("torch.", "torch.cuda.", 1) if on_gpu else name
    if wanted is Tensor:
        wanted = torch.empty(0, device=CPU).type()
    kind = _by_name.get(wanted) if isinstance(wanted, str) else wanted
    if not isinstance(kind, _TensorType):
        return transfers.compute(run, func, args, kwargs)
    if not kind.is_cuda:
        device: int | None = HOST
    else:
        device = placement.tag_of(tensor) if on_gpu else devices.physical(None)
    return transfers.arrive(run, tensor, run(Tensor.to, (tensor, kind.dtype), {}), device)


def _new(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> Any:
    result = run(func, args, {key: value for key, value in kwargs.items() if key != "device"})
    placement.tag_new(result, placement.tag_of(args[0]))
    return result
