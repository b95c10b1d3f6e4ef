"""The helpers by which the simulator hooks PyTorch."""

import importlib
import importlib.util
import inspect
import sys

import pytest

from rankwise._patching import HookMoved, wrap
from rankwise._sim.imports import when_imported


def test_a_module_is_patched_before_its_importer_sees_it(tmp_path, monkeypatch):
    (tmp_path / "awaited.py").write_text("steps = ['body']")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    when_imported("awaited", lambda module: module.steps.append("first"))
    when_imported("awaited", lambda module: module.steps.append("second"))
    assert importlib.util.find_spec("awaited") is not None  # Merely looking uses nothing up.

    module = importlib.import_module("awaited")
    assert module.steps == ["body", "first", "second"]
    assert isinstance(module.__loader__, importlib.machinery.SourceFileLoader)
    when_imported("awaited", lambda module: module.steps.append("at once"))
    assert module.steps[-1] == "at once"


def test_a_wrapped_method_keeps_its_kind_and_signature():
    class Owner:
        def plain(self, x):
            return x

        @staticmethod
        def static(x):
            return x

        @classmethod
        def of_class(cls, x):
            return x

    for name in ("plain", "static", "of_class"):
        wrap(Owner, name)(lambda original, *args: original(*args) + 1)
        method = getattr(Owner(), name)
        assert (method(1), method.__name__, str(inspect.signature(method))) == (2, name, "(x)")


def test_a_missing_hook_is_named():
    with pytest.raises(HookMoved, match=r"PyTorch .* has no inspect\.gone"):
        wrap(inspect, "gone")
