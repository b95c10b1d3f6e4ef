"""Python numbers that were taken out of never-written elements, and keep their marks."""

from collections.abc import Callable
from typing import Any

from rankwise._sim.memory import marks

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_COMPUTING = (
    *_ARITHMETIC,
    *(f"r{name}" for name in _ARITHMETIC),
    *("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "bool", "int", "float", "round", "hash"),
)
_MUST_GIVE_PLAIN_NUMBERS = ("__int__", "__float__", "__hash__")

#: Whether any has been made, so that a program without them pays nothing.
in_use = False


def _marked_kind_of(base: Any) -> type:
    def method_for(name: str, deed: str) -> Callable[..., Any]:
        def method(self: Any, *args: Any) -> Any:
            result = getattr(base, name)(self, *args)
            if marks.was_received(self.mark):
                marks.report_use(self.mark, "Python", deed)
                return result
            return result if name in _MUST_GIVE_PLAIN_NUMBERS else with_mark(result, self.mark)

        return method

    methods = {f"__{name}__": method_for(f"__{name}__", "computes with") for name in _COMPUTING}
    methods |= {name: method_for(name, "prints") for name in ("__repr__", "__format__")}
    methods["__reduce__"] = lambda self: (base, (base.__add__(self, 0),))
    return type(base.__name__, (base,), methods)


_MARKED_KINDS = {float: _marked_kind_of(float), int: _marked_kind_of(int)}


def with_mark(value: Any, mark: Any) -> Any:
    """Both may be nested lists. What is no int or float stays as it is."""
    global in_use
    if isinstance(value, list):
        return [with_mark(*pair) for pair in zip(value, mark, strict=True)]
    if mark == 0 or type(value) not in _MARKED_KINDS:
        return value
    in_use = True
    number = _MARKED_KINDS[type(value)](value)
    number.mark = mark
    return number


def mark_of(value: Any) -> Any:
    return value.mark if type(value) in _MARKED_KINDS.values() else 0
