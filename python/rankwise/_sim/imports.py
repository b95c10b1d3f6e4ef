"""Patch a module when it is imported, so that a program pays only for the modules that it uses."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Patch = Callable[[ModuleType], None]

_waiting: dict[str, list[Patch]] = {}


def when_imported(name: str, patch: Patch) -> None:
    """Call `patch(module)` once: now if `name` is loaded, or else as soon as its body has run.

    In the second case the importer has not seen the module yet, so `from name import x` gets the
    patched `x`. Patches of one module run in the order in which they were asked for.
    """
    module = sys.modules.get(name)
    if module is not None:
        patch(module)
        return
    _waiting.setdefault(name, []).append(patch)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    """Lets the other finders locate an awaited module, and then stands in for its loader."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        for finder in sys.meta_path:
            if finder is cls or not hasattr(finder, "find_spec"):
                continue
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = _PatchingLoader(spec)  # type: ignore[assignment]
                return spec
        return None


class _PatchingLoader:
    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self._loader, attribute)

    def exec_module(self, module: ModuleType) -> None:
        # The module keeps its true loader, which `inspect` and `importlib.resources` look at.
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        name = self._spec.name
        for patch in _waiting.pop(name, ()):
            patch(sys.modules.get(name, module))  # A module may have replaced itself.
