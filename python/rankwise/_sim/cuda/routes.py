"""The table of torch functions that need more from the mode than passing a device along."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import torch

from rankwise._sim.cuda.hooks import Args, Function, Kwargs, Runner

Handler = Callable[[Runner, Function, Args, Kwargs], Any]

HANDLERS: dict[Function, Handler] = {}


def route(handler: Handler, *functions: Function) -> None:
    HANDLERS.update(dict.fromkeys(functions, handler))


def getter(name: str) -> Function:
    """What the mode is handed when a program reads the attribute `name` of a tensor."""
    descriptor_get: Function = getattr(torch.Tensor, name).__get__
    return descriptor_get


def spellings(names: str, owners: Iterable[object] = ()) -> list[Function]:
    """Every function that goes by one of `names`: in `torch`, as a method, or as a functional."""
    owners = (torch, torch.Tensor, torch.nn.functional, *owners)
    found = (getattr(owner, name, None) for owner in owners for name in names.split())
    return [function for function in found if callable(function)]
