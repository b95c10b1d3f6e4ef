"""Carries a test's function to ranks that run the same Python, and calls it there.

Pickle sends functions and classes by name, which nested ones lack. Those go by value here, with
what they close over. Their globals are their module's, which each rank imports afresh.
"""

import contextlib
import functools
import importlib
import importlib.util
import io
import marshal
import pickle
import sys
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import Any

# Python makes these for each new class.
_MADE_WITH_CLASS = ("__dict__", "__weakref__", "_abc_impl")


def pack(function: Callable[[], object]) -> bytes:
    stream = io.BytesIO()
    pickle.dump(sys.path, stream)
    try:
        _Pickler(stream, function).dump(function)
    except (pickle.PicklingError, TypeError) as error:
        raise TypeError(
            f"the function uses a value that cannot be sent to the ranks ({error}); make that "
            "value inside the function"
        ) from None
    return stream.getvalue()


def _call(path: str) -> None:
    with open(path, "rb") as stream:
        sys.path[:] = pickle.load(stream)
        function = pickle.load(stream)
    function()


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, root: object) -> None:
        super().__init__(stream)
        self._root = root

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return _import, (value.__name__, getattr(value, "__file__", None))
        if isinstance(value, CellType):
            return _make_cell, ()  # Filled after its function exists, which it may refer to.
        if isinstance(value, (classmethod, staticmethod)):
            return type(value), (value.__func__,)
        if isinstance(value, property):
            return property, (value.fget, value.fset, value.fdel)
        if not isinstance(value, (FunctionType, type)) or value.__module__ == __name__:
            return NotImplemented
        module = sys.modules.get(value.__module__)
        # Only the code that pytest has loaded explains its failed assertions.
        if isinstance(value, FunctionType) and (
            value is self._root or not _has_name(value, module)
        ):
            return _reduce_function(value)
        if isinstance(value, type) and "<locals>" in value.__qualname__:
            members = {k: v for k, v in vars(value).items() if k not in _MADE_WITH_CLASS}
            return type(value), (value.__name__, value.__bases__, {}), members, None, None, _fill
        # A test's module, which pytest may have loaded by its path.
        if module is not None and "@pytest_ar" in vars(module):
            return _look_up, (module, value.__qualname__)
        return NotImplemented


def _has_name(function: FunctionType, module: ModuleType | None) -> bool:
    with contextlib.suppress(AttributeError):
        return _look_up(module, function.__qualname__) is function
    return False


def _reduce_function(function: FunctionType) -> tuple[Any, ...]:
    module = sys.modules.get(function.__globals__.get("__name__", ""))
    added_by_pytest = {k: v for k, v in function.__globals__.items() if k.startswith("@")}
    parts = marshal.dumps(function.__code__), module, added_by_pytest, function.__closure__
    names = ("__name__", "__qualname__", "__defaults__", "__kwdefaults__", "__dict__")
    contents = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # Its variable has no value yet.
            contents.append((cell, cell.cell_contents))
    state = {name: getattr(function, name) for name in names}, contents
    return _make_function, parts, state, None, None, _fill_function


def _import(name: str, path: str | None) -> ModuleType:
    if name in sys.modules and getattr(sys.modules[name], "__file__", None) == path:
        return sys.modules[name]
    with contextlib.suppress(ModuleNotFoundError, ValueError):
        found = importlib.util.find_spec(name)
        if path is None or (found is not None and found.origin in (path, "frozen")):
            return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        return importlib.import_module(name)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _look_up(module: ModuleType | None, name: str) -> object:
    return functools.reduce(getattr, name.split("."), module)


def _make_cell() -> CellType:
    return CellType()


def _make_function(
    code: bytes,
    module: ModuleType | None,
    additions: dict[str, object],
    cells: tuple[CellType, ...] | None,
) -> FunctionType:
    namespace = vars(module) if module is not None else {}
    namespace.update(additions)
    return FunctionType(marshal.loads(code), namespace, closure=cells)


def _fill_function(function: FunctionType, state: Any) -> None:
    attributes, contents = state
    _fill(function, attributes)
    for cell, value in contents:
        cell.cell_contents = value


def _fill(target: object, attributes: dict[str, object]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


if __name__ == "__main__":
    _call(sys.argv[1])
