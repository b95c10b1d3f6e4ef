"""`torch.cuda`: whether there are devices, which is current, and what they are like."""

from __future__ import annotations

import os
import sys
import uuid
from dataclasses import dataclass
from functools import cache

import torch
import torch.cuda.nccl

from rankwise._sim.cuda import devices
from rankwise._sim.cuda.devices import DeviceLike
from rankwise._sim.cuda.hooks import Hooks
from rankwise._sim.cuda.standins import answer, replace

TOTAL_MEMORY = 80 * 2**30

_CUDA_VERSION = "12.8"
_NCCL_VERSION = (2, 27, 5)

_TORCH = os.path.join(os.path.dirname(torch.__file__), "")

# Parts of PyTorch that would go on to load a GPU's compiler, driver or profiler if told of one.
_TOLD_THE_TRUTH = tuple(
    _TORCH + part
    for part in (
        "_dynamo/",
        "_functorch/",
        "_inductor/",
        "_subclasses/",
        "autograd/profiler",
        "fx/",
        "profiler/",
        "sparse/",
        "utils/_triton",
    )
)

_hooks = Hooks()


@dataclass(frozen=True)
class DeviceProperties:
    """Those of a data-centre GPU that is recent enough for bf16 and TF32."""

    uuid: uuid.UUID
    pci_bus_id: int
    name: str = "Rankwise simulated GPU"
    gcnArchName: str = "Rankwise simulated GPU"
    major: int = 8
    minor: int = 0
    total_memory: int = TOTAL_MEMORY
    multi_processor_count: int = 108
    max_threads_per_multi_processor: int = 2048
    max_threads_per_block: int = 1024
    regs_per_multiprocessor: int = 65536
    shared_memory_per_block: int = 48 * 2**10
    shared_memory_per_block_optin: int = 163 * 2**10
    shared_memory_per_multiprocessor: int = 164 * 2**10
    L2_cache_size: int = 40 * 2**20
    warp_size: int = 32
    clock_rate: int = 1_410_000
    memory_clock_rate: int = 1_593_000
    memory_bus_width: int = 5120
    is_integrated: int = 0
    is_multi_gpu_board: int = 0
    pci_device_id: int = 0
    pci_domain_id: int = 0


def install(hooks: Hooks) -> None:
    global _hooks
    _hooks = hooks

    def synchronize(device: DeviceLike = None) -> None:
        devices.initialize()
        hooks.synchronize()

    replace(
        [torch.cuda, torch.cuda.memory, torch.cuda.random],
        is_available=is_available,
        device_count=devices.visible_count,
        init=_init,
        is_initialized=devices.is_initialized,
        current_device=current_device,
        set_device=set_device,
        _exchange_device=devices.exchange,
        _maybe_exchange_device=devices.exchange,
        get_device_properties=_get_device_properties,
        synchronize=synchronize,
    )
    answer([torch.cuda], "is_bf16_supported is_tf32_supported can_device_access_peer", True)
    answer([torch.cuda], "_is_in_bad_fork", False)
    answer([torch.cuda], "ipc_collect set_sync_debug_mode _sleep _lazy_call")
    answer([torch.cuda], "get_sync_debug_mode utilization memory_usage device_memory_used", 0)
    answer([torch.cuda], "temperature power_draw clock_rate", 0)
    answer([torch.cuda], "get_arch_list", ["sm_80"])
    answer([torch.cuda.nccl], "version", _NCCL_VERSION)
    answer([torch.cuda.nvtx], "range_push range_pop range_start range_end mark", 0)
    answer([torch.cuda.profiler], "start stop")
    torch.version.cuda = torch.version.cuda or _CUDA_VERSION
    answer([torch.backends.cuda], "is_built", True)
    answer([torch.backends.cudnn], "is_acceptable", False)
    # A program that picks among attention kernels must leave on the one that can do every case.
    answer([torch._C], "_set_sdp_use_math")


def is_available() -> bool:
    caller = sys._getframe(1).f_code.co_filename
    told_the_truth = _TOLD_THE_TRUTH if torch._C._is_torch_function_mode_enabled() else _TORCH
    if caller.startswith(told_the_truth):
        return False
    if not devices.visible_count():
        _note_no_device()
        return False
    return True


@cache
def _note_no_device() -> None:
    """Most scripts then fall back on the CPU without a word, and so try none of NCCL's rules."""
    _hooks.on_note(f"the program found no GPU, as {devices.describe()}")


def current_device() -> int:
    devices.initialize()
    return devices.current_index()


def set_device(device: DeviceLike) -> None:
    devices.exchange(torch.cuda._get_device_index(device))  # type: ignore[attr-defined]


def _init() -> None:
    devices.initialize()


def _get_device_properties(device: DeviceLike = None) -> DeviceProperties:
    index = torch.cuda._get_device_index(device, optional=True)  # type: ignore[attr-defined]
    if not 0 <= index < len(devices.initialize()):
        raise AssertionError("Invalid device id")
    physical = devices.visible()[index]
    return DeviceProperties(uuid=uuid.UUID(int=physical), pci_bus_id=physical)
