"""Keeps torch.compile out of code that works on addresses, without importing it or PyTorch."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def uncompiled(function: _Function) -> _Function:
    """A call of it breaks the graph, and nothing beneath it is traced."""
    disabled = None

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal disabled
        if disabled is None:
            if "torch._dynamo" not in sys.modules:
                return function(*args, **kwargs)
            disabled = sys.modules["torch"].compiler.disable(function)
        return disabled(*args, **kwargs)

    return cast(_Function, call)
