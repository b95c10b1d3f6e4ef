"""With -n, ranks 0 and 1 import PyTorch and then fork the others, which share time and memory.

core/platform/fork_plan.hpp describes how the launcher asks for that.
"""

import ast
import atexit
import contextlib
import ctypes
import gc
import importlib
import importlib.util
import os
import re
import struct
import sys
import tokenize
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from rankwise._patching import HookMoved
from rankwise._sim import native

# PyTorch and the libraries beneath it read these as they load.
_EARLY_SETTINGS = re.compile(r"""["'](PY)?(TORCH|OMP_|MKL_|OPENBLAS_|ATEN_|KMP_|DNNL_|ONEDNN_)""")
# These import the compiler on first use, which takes as long as PyTorch itself.
_NEEDS_COMPILER = re.compile(r"optim|Parallel|fsdp|compile|checkpoint|distributed\.tensor")
_COMPILER = "torch._dynamo"
# PyTorch and what it imports, but for the module that holds the program's groups.
_SLOW_TO_UNLOAD = re.compile(r"(torch(?!\.distributed\.distributed_c10d)|numpy|sympy|mpmath)\b")
# Any other package is taken to use PyTorch.
_WITHOUT_TORCH = {*sys.stdlib_module_names, "numpy", "rankwise", ""}


class _Step(NamedTuple):
    text: str  # from the import before
    module: str  # empty if this imports nothing from outside the program


class _Sibling(NamedTuple):
    child: int
    output: int
    errors: int
    variables: dict[str, str]


def fork_siblings() -> None:
    """Returns in this process and in each of its siblings."""
    descriptor = os.environ.pop("RANKWISE_FORK_PLAN", None)
    if descriptor is None:
        return
    reports, siblings = _read_plan(int(descriptor))
    preload()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about threads, which BLAS stops and starts by itself
        helper = os.fork()
    if helper == 0:
        _become(_fork_each(siblings, reports))
    elif os.waitpid(helper, 0)[1] != 0:
        raise OSError("there is no room for so many processes; check memory and `ulimit -u`")
    os.close(reports)
    for sibling in siblings:
        os.close(sibling.output)
        os.close(sibling.errors)


def modules_to_preload(script: str) -> list[str]:
    """What the script would import of PyTorch, and nothing if some of the script must run first."""
    steps = list(_imports_of(script, os.path.dirname(os.path.realpath(script)), set()))
    packages = [step.module.partition(".")[0] for step in steps]
    others = [i for i, name in enumerate(packages) if name not in _WITHOUT_TORCH | {"torch"}]
    if "torch" not in packages and not others:
        return []
    first = packages.index("torch") if "torch" in packages else others[-1]
    if any(_EARLY_SETTINGS.search(step.text) for step in steps[: first + 1]):
        return []
    modules = ["torch", *(step.module for step in steps if step.module.startswith("torch."))]
    if others or any(_NEEDS_COMPILER.search(step.text) for step in steps):
        modules.append(_COMPILER)
    return modules


def _imports_of(path: str, folder: str, seen: set[str]) -> Iterator[_Step]:
    """In the order of the text, and through the modules that lie beside the script."""
    if path in seen or not os.path.isfile(path):
        return
    seen.add(path)
    with tokenize.open(path) as file:
        source = file.read()
    imports: list[tuple[int, str]] = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            imports += [(node.lineno, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports.append((node.lineno, node.module or ""))
    lines, start = source.split("\n"), 0
    for line, module in sorted(imports):
        beside = os.path.join(folder, module + ".py")
        yield _Step("\n".join(lines[start:line]), "" if os.path.isfile(beside) else module)
        yield from _imports_of(beside, folder, seen)
        start = line
    yield _Step("\n".join(lines[start:]), "")


def preload() -> None:
    """Imports what the program will need of PyTorch, in a process that is about to fork."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            is_module = sys.argv[0] == "-m"
            modules = ["torch", _COMPILER] if is_module else modules_to_preload(sys.argv[0])
    except (OSError, SyntaxError, ValueError):
        return  # Python says so when it gets there.
    if not modules or importlib.util.find_spec("torch") is None:
        return
    gc.disable()
    shared: list[str] = []
    atexit.register(_keep_to_the_end, shared)  # first, so that it runs last
    importlib.import_module("torch")
    for name in modules:
        try:
            importlib.import_module(name)
        except HookMoved:
            raise
        except Exception:
            continue  # The script may never get there, or may expect it.
    gc.freeze()  # Collections would touch, and so copy, every object's page in every rank.
    gc.enable()
    # Frozen objects outlive the interpreter, and extensions such as Triton then list them as leaks.
    ctypes.pythonapi.Py_AtExit(native.lib.rwpy_discard_errors)
    shared += [name for name in sys.modules if _SLOW_TO_UNLOAD.match(name)]
    native.lib.rwpy_skip_earlier_destructors()


def _keep_to_the_end(names: list[str]) -> None:
    """Python would take these modules apart, which takes longer than a short script does."""
    modules = [sys.modules.pop(name, None) for name in names]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(modules))


def _read_plan(descriptor: int) -> tuple[int, list[_Sibling]]:
    text = os.fsdecode(os.pread(descriptor, os.fstat(descriptor).st_size, 0))
    os.close(descriptor)
    reports, _, records = text.partition("\0")
    siblings = []
    for record in records.split("\0\0")[:-1]:
        child, output, errors, *entries = record.split("\0")
        variables = dict(entry.split("=", 1) for entry in entries)
        siblings.append(_Sibling(int(child), int(output), int(errors), variables))
    return int(reports), siblings


def _fork_each(siblings: list[_Sibling], reports: int) -> _Sibling:
    """Returns in the siblings only."""
    with contextlib.suppress(OSError):
        for sibling in siblings:
            pid = os.fork()
            if pid == 0:
                return sibling
            os.write(reports, struct.pack("ii", sibling.child, pid))
        os._exit(0)
    os._exit(1)


def _become(sibling: _Sibling) -> None:
    os.setsid()
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(sibling.output, 1)
    os.dup2(sibling.errors, 2)
    os.environ.update(sibling.variables)
