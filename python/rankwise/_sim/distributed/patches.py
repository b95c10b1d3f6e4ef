"""Replaces a function of torch.distributed under every name that PyTorch has imported it by."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch.distributed import distributed_c10d as c10d

from rankwise._patching import require, wrap


def wrap_exported(name: str, replacement: Callable[..., Any]) -> None:
    original = require(c10d, name)
    wrap(c10d, name)(replacement)
    for module_name, module in list(sys.modules.items()):
        if (
            module_name.startswith("torch.")
            and getattr(module, "__dict__", {}).get(name) is original
        ):
            setattr(module, name, getattr(c10d, name))


def named_arguments(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    return dict(bound.arguments)
