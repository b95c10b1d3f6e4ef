"""With -n, ranks 0 and 1 import PyTorch and then fork the others, which share time and memory.

core/platform/fork_plan.hpp describes how the launcher asks for that.
"""

import ast
import contextlib
import gc
import importlib
import importlib.util
import os
import re
import struct
import sys
import warnings
from typing import NamedTuple

from rankwise._sim.patching import HookMoved

# PyTorch and the libraries beneath it read these as they load.
_EARLY_SETTINGS = re.compile(r"""["'](PY)?(TORCH|OMP_|MKL_|OPENBLAS_|ATEN_|KMP_|DNNL_|ONEDNN_)""")
# These import the compiler on first use, which takes as long as PyTorch itself.
_NEEDS_COMPILER = re.compile(r"optim|Parallel|fsdp|compile|checkpoint|distributed\.tensor")
_COMPILER = "torch._dynamo"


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
    _preload()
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


def modules_to_preload(source: str) -> list[str]:
    """What the script would import of PyTorch, and nothing if it must come first."""
    imports: list[tuple[int, str]] = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            imports += [(node.lineno, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports.append((node.lineno, node.module or "."))
    known = {*sys.stdlib_module_names, "numpy"}
    imports = [(line, name) for line, name in imports if name.partition(".")[0] not in known]
    if not imports:
        return []
    of_torch = [(line, name) for line, name in imports if name.partition(".")[0] == "torch"]
    first_line = min(of_torch)[0] if of_torch else max(imports)[0]
    if _EARLY_SETTINGS.search("\n".join(source.splitlines()[:first_line])):
        return []
    modules = ["torch", *(name for _, name in sorted(of_torch))]
    if len(of_torch) < len(imports) or _NEEDS_COMPILER.search(source):
        modules.append(_COMPILER)
    return modules


def _preload() -> None:
    modules = ["torch", _COMPILER]
    if sys.argv[0] != "-m":
        try:
            with open(sys.argv[0], encoding="utf-8-sig", errors="replace") as script:
                source = script.read() if script.seekable() else ""
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                modules = modules_to_preload(source)
        except (OSError, SyntaxError, ValueError):
            return  # Python says so when it reads the script.
    if not modules or importlib.util.find_spec("torch") is None:
        return
    gc.disable()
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
