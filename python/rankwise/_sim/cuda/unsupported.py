"""What needs a real GPU. Each such use raises `NotSimulated`, and says what it was."""

from __future__ import annotations

import re
import sys
from types import ModuleType
from typing import Any, NoReturn

import torch

from rankwise._patching import require, wrap
from rankwise._sim.cuda import placement
from rankwise._sim.cuda.devices import HOST
from rankwise._sim.cuda.errors import NotSimulated
from rankwise._sim.cuda.hooks import Args, Function, Hooks, Kwargs, patch_on_import
from rankwise._sim.cuda.standins import class_stand_in, replace

_NO_CPU_KERNEL = re.compile(r"Could not run '(.+?)' with arguments from the '\w*CPU' backend")
_NO_CUDA = re.compile("NVIDIA driver|CUDA driver|'CUDA' backend|support for cuda|without ATen_cuda")


def install(hooks: Hooks) -> None:
    graphs = [torch.cuda, torch.cuda.graphs]
    replace(graphs, CUDAGraph=class_stand_in(torch.cuda.CUDAGraph, _refuse_graph))
    if hasattr(torch.accelerator, "Graph"):
        replace([torch.accelerator], Graph=class_stand_in(torch.accelerator.Graph, _refuse_graph))
    replace(graphs, make_graphed_callables=_refuse_graph, graph_pool_handle=_refuse_graph)
    # Whatever was not replaced gets here before it touches the driver, from Python or from C++.
    replace([torch.cuda, torch.cuda.memory, torch.cuda.random], _lazy_init=_refuse_driver)
    patch_on_import(hooks, "Triton", "triton.runtime.jit", _refuse_triton_kernels)
    patch_on_import(hooks, "Extensions", "torch.utils.cpp_extension", _refuse_cuda_sources)


def explain_missing_kernel(error: RuntimeError, args: Args, kwargs: Kwargs) -> None:
    """Raise `NotSimulated` if `error` is only due to a GPU tensor really being on the CPU."""
    missing = _NO_CPU_KERNEL.match(str(error))
    if missing and placement.device_of_inputs(args, kwargs) != HOST:
        _refuse(
            f"The operator {missing[1]}",
            "it has no CPU kernel",
            "Use an implementation that also runs on the CPU while simulating.",
        )


def explain_scripted_cuda(error: RuntimeError) -> None:
    """Raise `NotSimulated` if `error` comes from TorchScript code that asked for a real GPU."""
    if _NO_CUDA.search(str(error)):
        _refuse(
            "TorchScript code that names a CUDA device",
            "its interpreter is outside the simulation",
            "Take the device from a tensor, or set PYTORCH_JIT=0.",
        )


def _refuse(what: str, why: str, remedy: str) -> NoReturn:
    raise NotSimulated(f"{what} cannot run on a simulated GPU: {why}. {remedy}") from None


def _refuse_graph(*args: Any, **kwargs: Any) -> NoReturn:
    _refuse("A CUDA graph", "there are no kernels to capture", "Turn graphs off while simulating.")


def _refuse_driver() -> NoReturn:
    caller = sys._getframe(1).f_code
    _refuse(
        f"The CUDA call in {caller.co_name}() of {caller.co_filename}",
        "it needs the CUDA driver",
        "Leave it out while simulating.",
    )


def _refuse_triton_kernels(jit: ModuleType) -> None:
    @wrap(require(jit, "KernelInterface"), "__getitem__")
    def launcher(original: Function, kernel: Any, grid: Any) -> NoReturn:
        while hasattr(kernel, "fn"):  # Through autotuners, down to the Python function.
            kernel = kernel.fn
        _refuse(
            f"The Triton kernel {getattr(kernel, '__name__', kernel)}",
            "it is compiled for a real one",
            "Use a PyTorch implementation while simulating.",
        )


def _refuse_cuda_sources(cpp_extension: ModuleType) -> None:
    @wrap(cpp_extension, "_jit_compile")
    def build(original: Function, name: str, sources: Any, *args: Any, **kwargs: Any) -> Any:
        paths = [sources] if isinstance(sources, str) else sources
        if any(str(path).endswith((".cu", ".cuh")) for path in paths):
            _refuse(
                f"The CUDA extension {name}",
                "its kernels are compiled for a real one",
                "Use a CPU implementation while simulating.",
            )
        return original(name, sources, *args, **kwargs)
