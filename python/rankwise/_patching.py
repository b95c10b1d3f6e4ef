"""Replace functions of PyTorch, and say which one is missing when a release has moved it."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar

_Replacement = TypeVar("_Replacement", bound=Callable[..., Any])


class HookMoved(RuntimeError):
    """This release of PyTorch lacks something that Rankwise replaces."""


def require(owner: object, name: str) -> Any:
    """Return `owner.name`, or raise `HookMoved`."""
    try:
        return getattr(owner, name)
    except AttributeError:
        version = getattr(sys.modules.get("torch"), "__version__", "of unknown version")
        raise HookMoved(
            f"PyTorch {version} has no {_full_name(owner)}.{name}, which Rankwise hooks"
        ) from None


def wrap(owner: object, name: str) -> Callable[[_Replacement], _Replacement]:
    """Decorate `f(original, *args, **kwargs)` to make it `owner.name`, in a module or a class.

    The attribute keeps its name, documentation and signature. A static or class method stays one,
    and the `original` of a class method takes the class as its first argument.
    """
    original = require(owner, name)
    declared = inspect.getattr_static(owner, name, None)
    if isinstance(declared, classmethod):
        original = declared.__func__

    def install(replacement: _Replacement) -> _Replacement:
        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return replacement(original, *args, **kwargs)

        if isinstance(declared, (staticmethod, classmethod)):
            setattr(owner, name, type(declared)(patched))
        else:
            setattr(owner, name, patched)
        return replacement

    return install


def _full_name(owner: object) -> str:
    if isinstance(owner, type):
        return f"{owner.__module__}.{owner.__qualname__}"
    return str(getattr(owner, "__name__", type(owner).__name__))
