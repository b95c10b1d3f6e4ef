"""Putting stand-ins in the place of PyTorch's public functions and classes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


def replace(owners: Iterable[object], **stand_ins: Any) -> None:
    """Set each name on every owner that has it: PyTorch re-exports most, and releases differ."""
    for owner in owners:
        for name, stand_in in stand_ins.items():
            if hasattr(owner, name):
                setattr(owner, name, stand_in)


def answer(owners: Iterable[object], names: str, value: object = None) -> None:
    """Make the functions `names` accept anything, do nothing and return `value`."""

    def constant(*args: Any, **kwargs: Any) -> object:
        return value

    replace(owners, **dict.fromkeys(names.split(), constant))


def class_stand_in(real: type, construct: Callable[..., Any], *alike: type) -> type:
    """A subclass of `real` that passes for it, and is constructed by `construct`.

    PyTorch's C++ classes cannot be patched, and their names must stay classes for `isinstance`.
    Instances of `alike` count as its instances too.
    """

    class Meta(type(real)):  # type: ignore[misc]
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            make = construct if cls is stand_in else super().__call__
            return make(*args, **kwargs)

        def __instancecheck__(cls, instance: object) -> bool:
            return cls.__subclasscheck__(type(instance))

        def __subclasscheck__(cls, subclass: type) -> bool:
            if cls is stand_in:
                return issubclass(subclass, (real, *alike))
            return bool(super().__subclasscheck__(subclass))

    stand_in: type = Meta(real.__name__, (real,), {"__module__": "torch", "__doc__": real.__doc__})
    return stand_in
