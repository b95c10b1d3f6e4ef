"""What a tensor says about its device, when asked and when printed."""

from __future__ import annotations

from typing import Any

import torch
import torch._tensor_str
from torch import Tensor

from rankwise._patching import wrap
from rankwise._sim.cuda import placement
from rankwise._sim.cuda.devices import HOST
from rankwise._sim.cuda.hooks import Args, Function, Kwargs, Runner
from rankwise._sim.cuda.routes import getter, route, spellings

# These read no data and make no tensor, and there are many of them in a training step.
_PLAIN_ATTRIBUTES = (
    "shape dtype ndim layout requires_grad is_leaf grad_fn is_sparse is_meta is_nested"
)
_PLAIN_METHODS = "dim size numel stride element_size is_contiguous is_complex is_floating_point"


def install() -> None:
    route(_unchanged, *map(getter, _PLAIN_ATTRIBUTES.split()), *spellings(_PLAIN_METHODS))
    route(_unchanged, Tensor.__len__, Tensor.__hash__, torch._C._set_grad_enabled)
    route(lambda run, func, args, kwargs: shown_device(args[0]), getter("device"))
    route(lambda run, func, args, kwargs: shown_device(args[0]).type == "cuda", getter("is_cuda"))
    route(lambda run, func, args, kwargs: shown_device(args[0]).type == "cpu", getter("is_cpu"))
    route(_get_device, *spellings("get_device"))
    route(_is_pinned, Tensor.is_pinned)
    route(_grad, getter("grad"), getter("_grad"))
    _print_devices()


def shown_device(tensor: Tensor) -> torch.device:
    with torch._C.DisableTorchFunction():  # A subclass may refuse to be asked.
        return placement.shown_as(placement.tag_of(tensor)) if tensor.is_cpu else tensor.device


def _unchanged(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> Any:
    return func(*args, **kwargs)


def _get_device(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> int:
    index = shown_device(args[0]).index
    return -1 if index is None else index


def _is_pinned(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> bool:
    return getattr(placement.storage_of(args[0]), "rankwise_pinned", False)


def _grad(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> Any:
    """Autograd makes gradients in C++, so they get their owner's device when first looked at."""
    gradient = func(*args)
    if gradient is not None:
        storage = placement.storage_of(gradient)
        if storage is not None and storage.rankwise_device is None:
            storage.rankwise_device = placement.tag_of(args[0])
    return gradient


def _print_devices() -> None:
    printing: list[Tensor] = []

    @wrap(torch._tensor_str, "_str_intern")
    def describe(original: Function, tensor: Tensor, **kwargs: Any) -> Any:
        printing.append(tensor)
        try:
            return original(tensor, **kwargs)
        finally:
            printing.pop()

    @wrap(torch._tensor_str, "_add_suffixes")
    def add_suffixes(
        original: Function, text: str, suffixes: list[str], *args: Any, **kwargs: Any
    ) -> Any:
        device = placement.device_of(printing[-1]) if printing else None
        if device is not None and device != HOST:
            suffixes = [f"device='{placement.shown_as(device)}'", *suffixes]
        return original(text, suffixes, *args, **kwargs)
