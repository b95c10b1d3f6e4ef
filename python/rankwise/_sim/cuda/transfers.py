"""Making tensors on a device and moving them between devices. A move copies, as on a GPU."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import torch
import torch.utils._device
from torch import Tensor

from rankwise._patching import require, wrap
from rankwise._sim.cuda import devices, placement
from rankwise._sim.cuda.devices import CPU, HOST
from rankwise._sim.cuda.hooks import Args, Function, Kwargs, Runner
from rankwise._sim.cuda.routes import route, spellings

_SIMULATED_TYPES = ("cpu", "cuda")
_CONVERTERS = frozenset({torch.tensor, torch.as_tensor, torch.asarray})

_factories: set[Function] = set()
_assemblers: set[Function] = set()  # The factories that build a tensor out of others.
_default_device = CPU  # Changed only by the old `set_default_tensor_type`.


def install() -> None:
    _factories.update(require(torch.utils._device, "_device_constructors")())
    _assemblers.update(f for f in _factories if re.search("sparse|nested", f.__name__))
    route(compute, *_factories, torch.normal)
    route(compute, *spellings("empty_like zeros_like ones_like full_like new_empty new_zeros"))
    route(compute, *spellings("new_ones new_full new_empty_strided new_tensor"))
    route(_to, Tensor.to)
    route(_cuda, Tensor.cuda)
    route(_cpu, Tensor.cpu)
    route(_type_as, Tensor.type_as)
    route(_pin_memory, Tensor.pin_memory)
    route(_with_device_number, torch.device, torch._C._nn._parse_to)
    route(_with_lengths_on_host, *spellings("_pack_padded_sequence _pad_packed_sequence"))
    for name in ("from_numpy", "frombuffer"):
        wrap(torch, name)(born_on_host)


def default_device() -> torch.device:
    return _default_device


def set_default_device(device: torch.device) -> None:
    global _default_device
    _default_device = device


def born_on_host(original: Function, *args: Any, **kwargs: Any) -> Any:
    """Wraps a function that makes a host tensor without the mode seeing it."""
    tensor = original(*args, **kwargs)
    placement.place(tensor, HOST)
    return tensor


def pass_device_on(result: Any, args: Args, kwargs: Kwargs) -> None:
    """Put the results of an operation on the device of its inputs."""
    if isinstance(result, (Tensor, tuple, list)) and not (args and result is args[0]):
        placement.tag_new(result, placement.device_of_inputs(args, kwargs))


def target_of(func: Function, args: Args, kwargs: Kwargs) -> torch.device | None:
    """The device that a call asks for, or None if its result goes where its inputs are."""
    if kwargs.get("device") is not None:
        return devices.parse(kwargs["device"])
    if func is torch.normal:
        return None if _has_tensors(args, kwargs) else CPU
    if func not in _factories or kwargs.get("out") is not None:
        return None
    if torch.utils._device.CURRENT_DEVICE is not None:
        for mode in torch.overrides._get_current_function_mode_stack():
            if isinstance(mode, torch.utils._device.DeviceContext):
                return devices.parse(mode.device)
    if func in _CONVERTERS and isinstance(_data_of(args, kwargs), Tensor):
        return None
    if func in _assemblers and _has_tensors(args, kwargs):
        return None
    return _default_device


def compute(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> Any:
    """Perform any call, with or without a `device` argument, and tag its results."""
    target = target_of(func, args, kwargs)
    pinned = kwargs.get("pin_memory")
    if pinned:
        kwargs = {**kwargs, "pin_memory": False}
    if target is None:
        result = run(func, args, kwargs)
        is_like_first = func is Tensor.new_tensor
        pass_device_on(result, args[:1] if is_like_first else args, {} if is_like_first else kwargs)
    elif target.type not in _SIMULATED_TYPES:
        return run(func, args, kwargs)
    else:
        device = placement.tag_for(target)
        if target is not CPU:
            kwargs = {**kwargs, "device": CPU}
        result = run(func, args, kwargs)
        if func is torch.as_tensor or func is torch.asarray:
            return _settle_alias(run, _data_of(args, kwargs), result, device)
        if isinstance(result, Tensor) and placement.tag_of(result) is None:
            placement.set_tag(result, device)
        else:
            placement.tag_new(result, device)
    if pinned:
        placement.storage_of(result).rankwise_pinned = True
    return result


def _has_tensors(args: Args, kwargs: Kwargs) -> bool:
    return next(placement.tensors_in((*args, *kwargs.values())), None) is not None


def _data_of(args: Args, kwargs: Kwargs) -> Any:
    return args[0] if args else kwargs.get("data", kwargs.get("obj"))


def _settle_alias(run: Runner, data: Any, result: Tensor, device: int | None) -> Tensor:
    """`as_tensor` shares memory with its argument where it can, which a GPU tensor cannot."""
    if isinstance(data, Tensor):
        return arrive(run, data, result, device)
    if device != HOST and not isinstance(data, (list, tuple, int, float)):
        result = _copy(run, result)
    placement.set_tag(result, device)
    return result


def arrive(run: Runner, source: Tensor, result: Tensor, device: int | None) -> Tensor:
    """Finish a move to `device`. On the CPU it gave `result`, which may be `source` itself."""
    origin = placement.tag_of(source)
    if result is source or placement.storage_of(result) is placement.storage_of(source):
        if _is_already_there(origin, device):
            return result
        result = _copy(run, result)
    placement.set_tag(result, device)
    if origin != device and result.grad_fn is not None:
        result.grad_fn.register_hook(partial(_move_gradients_back, origin))
    return result


def _move_gradients_back(origin: int | None, gradients: Any, incoming: Any) -> Any:
    """Autograd sees no move to undo, and would pass on a gradient with the other device's tag."""
    target = placement.shown_as(origin)
    return tuple(None if gradient is None else gradient.to(target) for gradient in gradients)


def _is_already_there(source: int | None, target: int | None) -> bool:
    if target is None:
        return source != HOST  # The target may be a GPU, so the result must not claim to be HOST.
    if source is None:
        # Gradients have no tag, and hooks count on `grad.to(device)` being `grad`.
        return target == placement.likely_device() and (target == HOST or placement.in_backward())
    return source == target


def _copy(run: Runner, tensor: Tensor) -> Tensor:
    copy: Tensor = run(Tensor.to, (tensor,), {"copy": True})
    return copy


def _to(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> Any:
    source, *rest = args
    where = rest[0] if rest else kwargs.get("device", kwargs.get("tensor"))
    if isinstance(where, Tensor):
        return _move_like(run, source, run(func, args, kwargs), where)
    if where is None or isinstance(where, torch.dtype):
        result = run(func, args, kwargs)
        pass_device_on(result, args, {})
        return result
    target = devices.parse(where)
    if target.type not in _SIMULATED_TYPES:
        return run(func, args, kwargs)
    device = placement.tag_for(target)
    if rest:
        result = run(func, (source, CPU, *rest[1:]), kwargs)
    else:
        result = run(func, args, {**kwargs, "device": CPU})
    return arrive(run, source, result, device)


def _type_as(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> Any:
    other = args[1] if len(args) > 1 else kwargs["other"]
    return _move_like(run, args[0], run(func, args, kwargs), other)


def _move_like(run: Runner, source: Tensor, result: Tensor, other: Tensor) -> Tensor:
    if not other.is_cpu:
        return result
    return arrive(
        run, source, result, placement.tag_for(placement.shown_as(placement.tag_of(other)))
    )


def _cuda(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> Any:
    where = args[1] if len(args) > 1 else kwargs.get("device")
    target = devices.parse("cuda" if where is None else where)
    if target.type != "cuda":
        raise RuntimeError("Invalid device, must be cuda device")
    layout = {"memory_format": kwargs.get("memory_format", torch.preserve_format)}
    return _to(run, Tensor.to, (args[0], target), layout)


def _cpu(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> Any:
    return arrive(run, args[0], run(func, args, kwargs), HOST)


def _pin_memory(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> Any:
    if getattr(placement.storage_of(args[0]), "rankwise_pinned", False):
        return args[0]
    pinned = _copy(run, args[0])
    storage = placement.storage_of(pinned)
    if storage is not None:
        storage.rankwise_device, storage.rankwise_pinned = HOST, True
    return pinned


def _with_device_number(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> Any:
    """`torch.device(0)` and `module.to(0)`, which a build without CUDA refuses."""
    where = args[0] if args else kwargs.get("device")
    if isinstance(where, Tensor) and func is not torch.device:
        device, *rest = func(*args, **kwargs)
        return (placement.shown_as(placement.tag_of(where)) if where.is_cpu else device, *rest)
    if type(where) is not int:
        return func(*args, **kwargs)
    if args:
        return func(devices.parse(where), *args[1:], **kwargs)
    return func(**{**kwargs, "device": devices.parse(where)})


def _with_lengths_on_host(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> Any:
    data, lengths = result = run(func, args, kwargs)
    placement.tag_new(data, placement.tag_of(args[0]))
    placement.tag_new(lengths, HOST)
    return result
