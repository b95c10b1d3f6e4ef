"""Calls that take values out of a tensor with no operator that a mode could see."""

from collections.abc import Callable
from typing import Any

import torch

from rankwise._sim import native
from rankwise._sim.memory import holds, marks, tensors
from rankwise._sim.patching import wrap


def _received_marks(tensor: torch.Tensor) -> list[int]:
    if not marks.any_in(tensor):
        return []
    return [mark for mark in marks.distinct(marks.read(tensor)) if marks.was_received(mark)]


def _print(tensor: torch.Tensor, call: Callable[[], Any]) -> Any:
    with tensors.Unwatched():
        holds.check(tensor, "print", writes=False)
        for mark in _received_marks(tensor)[:1]:
            marks.report_use(mark, "print", "prints")
    return call()


def _share(tensor: torch.Tensor, call: Callable[[], Any]) -> Any:
    with tensors.Unwatched():
        holds.check(tensor, "numpy", writes=False)
        native.quick.rwpy_keep_pattern_only(tensors.storage_of(tensor))
    return call()


def _tripwire(base: type) -> type:
    """A kind of number that reports its own use, since a list may yet lose its padding."""

    def reporting(name: str, deed: str) -> Callable[..., Any]:
        def method(self: Any, *args: Any) -> Any:
            marks.report_use(self.mark, "tolist", deed)
            return getattr(base, name)(self, *args)

        return method

    arithmetic = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
    others = ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "bool", "int", "float", "round")
    names = (*arithmetic, *(f"r{name}" for name in arithmetic), *others, "hash")
    methods = {f"__{name}__": reporting(f"__{name}__", "computes with") for name in names}
    methods |= {name: reporting(name, "prints") for name in ("__repr__", "__format__")}
    methods["__reduce__"] = lambda self: (base, (base.__add__(self, 0),))  # type: ignore[operator]
    return type(base.__name__, (base,), methods)


_TRIPWIRES = {float: _tripwire(float), int: _tripwire(int), bool: _tripwire(int)}


def _with_tripwires(values: Any, their_marks: Any, received: list[int]) -> Any:
    if isinstance(values, list):
        return [_with_tripwires(*pair, received) for pair in zip(values, their_marks, strict=True)]
    if their_marks not in received or type(values) not in _TRIPWIRES:
        return values
    tripwire = _TRIPWIRES[type(values)](values)
    tripwire.mark = their_marks
    return tripwire


def _list(tensor: torch.Tensor, call: Callable[[], Any]) -> Any:
    with tensors.Unwatched():
        holds.check(tensor, "tolist", writes=False)
        if received := _received_marks(tensor):
            return _with_tripwires(tensor.tolist(), marks.read(tensor).tolist(), received)
    return call()


#: By the name of the method.
HANDLERS = {
    "__repr__": _print,
    "__format__": _print,
    "numpy": _share,
    "__array__": _share,
    "__dlpack__": _share,
    "tolist": _list,
}


def install() -> None:
    @wrap(torch.Tensor, "_reduce_ex_internal")
    def pickle(original: Callable[..., Any], tensor: torch.Tensor, *args: Any) -> Any:
        if holds.held:
            with tensors.Unwatched():
                holds.check(tensor, "save", writes=False)
        return original(tensor, *args)
