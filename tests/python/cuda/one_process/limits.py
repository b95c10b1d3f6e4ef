"""What cannot be simulated says so, and names the cause."""

import importlib.util

import pytest
import torch

from rankwise._sim.cuda import NotSimulated


def check_cuda_graph():
    with pytest.raises(NotSimulated, match="CUDA graph"):
        torch.cuda.CUDAGraph()


def check_operator_with_only_a_cuda_kernel():
    library = torch.library.Library("fast", "DEF")
    library.define("twice(Tensor x) -> Tensor")
    library.impl("twice", lambda x: x * 2, "CUDA")
    with pytest.raises(NotSimulated, match="fast::twice"):
        torch.ops.fast.twice(torch.ones(1).cuda())


def check_extension_with_cuda_sources():
    from torch.utils import cpp_extension

    with pytest.raises(NotSimulated, match="extension fused"):
        cpp_extension.load("fused", ["fused.cu"], build_directory=".")


def check_torchscript_that_names_a_device():
    def moved(x):
        return x.cuda()

    with pytest.raises(NotSimulated, match="TorchScript"):
        torch.jit._script.script(moved)(torch.ones(1))


def check_driver_call():
    with pytest.raises(NotSimulated, match="cudart"):
        torch.cuda.cudart()


def check_triton_kernel():
    if importlib.util.find_spec("triton") is None:
        return  # Builds of PyTorch without CUDA come without Triton, so no kernel can be defined.
    import triton

    @triton.jit
    def scale(pointer):
        pass

    with pytest.raises(NotSimulated, match="Triton kernel scale"):
        scale[(1,)](torch.ones(1).cuda())
