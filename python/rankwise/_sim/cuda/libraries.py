"""Shims for the libraries that hand tensors to compiled code, or run where the mode is off."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial, wraps
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from rankwise._patching import require, wrap
from rankwise._sim.cuda import mode, placement, unsupported
from rankwise._sim.cuda.devices import CPU, HOST
from rankwise._sim.cuda.hooks import Function, Hooks, patch_on_import


def install(hooks: Hooks) -> None:
    for feature, module, patch in (
        ("DistributedDataParallel", "torch.nn.parallel.distributed", _patch_ddp),
        ("DataLoader", "torch.utils.data.dataloader", _patch_data_loader),
        ("Activation checkpointing", "torch.utils.checkpoint", _patch_checkpoint),
        ("Hooks for saved tensors", "torch.autograd.graph", _patch_saved_tensor_hooks),
        ("Custom operators", "torch._library.custom_ops", _patch_custom_operators),
        ("The profiler", "torch.profiler.profiler", _patch_profiler),
        ("DeviceMesh", "torch.distributed.device_mesh", _patch_device_mesh),
        ("DTensor's random operations", "torch.distributed.tensor._random", _patch_dtensor_random),
        ("torch.compile", "torch._dynamo", _patch_compile),
        ("TorchScript", "torch.jit", _patch_torchscript),
        ("Transformers", "transformers", _patch_transformers),
    ):
        patch_on_import(hooks, feature, module, patch)


def _patch_ddp(ddp: ModuleType) -> None:
    """DDP's constructor checks and broadcasts the parameters through buffers made in C++."""

    @wrap(require(ddp, "DistributedDataParallel"), "__init__")
    def construct(original: Function, self: Any, module: Any, *args: Any, **kwargs: Any) -> None:
        parameters = module.parameters() if isinstance(module, torch.nn.Module) else ()
        places = set(map(placement.device_of, parameters))
        with placement.presuming(places.pop() if len(places) == 1 else None):
            original(self, module, *args, **kwargs)


def _patch_data_loader(dataloader: ModuleType) -> None:
    """Batches from worker processes arrive in shared memory, with no tags."""

    def tag(batch: Any) -> None:
        if isinstance(batch, Tensor):
            if placement.device_of(batch) is None:
                placement.place(batch, HOST)
        elif isinstance(batch, (Mapping, tuple, list)):
            for item in batch.values() if isinstance(batch, Mapping) else batch:
                tag(item)

    @wrap(require(dataloader, "_MultiProcessingDataLoaderIter"), "_next_data")
    def next_data(original: Function, self: Any) -> Any:
        batch = original(self)
        tag(batch)
        return batch


def _patch_checkpoint(checkpoint: ModuleType) -> None:
    """It compares what it saw of a tensor inside an operation with what it sees outside one."""
    checks = require(checkpoint, "_allowed_determinism_checks_to_fns")
    describe = checks["default"]
    checks["default"] = lambda tensor: {**describe(tensor), "device": None}


def _patch_saved_tensor_hooks(graph: ModuleType) -> None:
    """A hook that offloads activations runs inside the operation that saves them."""

    @wrap(require(graph, "saved_tensors_hooks"), "__init__")
    def construct(original: Function, self: Any, pack_hook: Any, unpack_hook: Any) -> None:
        if getattr(pack_hook, "__module__", None) != "torch.utils.checkpoint":  # It moves nothing.
            pack_hook = partial(mode.call_with_mode_on, pack_hook)
        original(self, pack_hook, unpack_hook)


def _patch_custom_operators(custom_ops: ModuleType) -> None:
    """A kernel written in Python for CUDA is tried on simulated GPUs, unless the CPU has one."""

    @wrap(require(custom_ops, "CustomOpDef"), "register_kernel")
    def register_kernel(original: Function, op: Any, device_types: Any, kernel: Any = None) -> Any:
        if kernel is None:
            return partial(register_kernel, original, op, device_types)
        if kernel.__module__.startswith("torch."):
            return original(op, device_types, kernel)
        on_gpu = wraps(kernel)(lambda *a, **k: mode.call_with_mode_on(kernel, *a, **k))
        original(op, device_types, on_gpu)
        if set(op._backend_fns) == {"cuda"}:
            original(op, "cpu", on_gpu)
        return kernel


def _patch_profiler(profiler: ModuleType) -> None:
    """What a GPU would have run is CPU activity here."""

    @wrap(require(profiler, "_KinetoProfile"), "__init__")
    def construct(original: Function, self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        self.activities = {profiler.ProfilerActivity.CPU}
        self.use_device = None


def _patch_device_mesh(device_mesh: ModuleType) -> None:
    """DTensor dispatches with the mode off, where tensors are seen on the CPU. So is the mesh."""
    mesh_class = require(device_mesh, "DeviceMesh")
    true_type = require(mesh_class, "device_type").fget

    def device_type(mesh: Any) -> Any:
        kind = true_type(mesh)
        return "cpu" if kind == "cuda" and not torch._C._is_torch_function_mode_enabled() else kind

    mesh_class.device_type = property(device_type)


def _patch_dtensor_random(random: ModuleType) -> None:
    """DTensor gives each shard its own offset into a Philox stream, which a CPU does not have."""

    @wrap(require(random, "OffsetBasedRNGTracker"), "_distribute_region")
    def distribute_region(original: Function, *args: Any, **kwargs: Any) -> Any:
        return nullcontext()

    @wrap(random, "is_rng_supported_mesh")
    def is_supported(original: Function, device_mesh: Any) -> Any:
        return device_mesh.device_type != "cpu" and original(device_mesh)


def _patch_compile(dynamo: ModuleType) -> None:
    require(torch.compiler, "set_stance")("force_eager")


def _patch_transformers(transformers: ModuleType) -> None:
    """On seeing a GPU, `from_pretrained` would download compiled CUDA kernels and use them."""
    os.environ.setdefault("USE_HUB_KERNELS", "0")


def _patch_torchscript(jit: ModuleType) -> None:
    """The interpreter runs in C++, on the true devices, and its results have no tags."""

    def call(original: Function, code: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            result = original(code, *map(_true_device, args), **kwargs)
        except RuntimeError as error:
            unsupported.explain_scripted_cuda(error)
            raise
        with torch._C.DisableTorchFunction():
            device = placement.device_of_inputs(args, kwargs)
            if device != HOST:  # With host inputs, the code may still hold GPU parameters.
                placement.tag_new(result, device)
        return result

    for name in ("ScriptFunction", "ScriptMethod"):
        wrap(require(torch._C, name), "__call__")(call)


def _true_device(value: Any) -> Any:
    return CPU if isinstance(value, torch.device) and value.type == "cuda" else value
