"""The caching allocator's statistics. A simulated GPU has no memory, so all of them read zero."""

from __future__ import annotations

from typing import Any

import torch

from rankwise._sim.cuda.runtime import TOTAL_MEMORY
from rankwise._sim.cuda.standins import answer, replace

_POOLED = (
    "allocation segment active inactive_split allocated_bytes reserved_bytes active_bytes "
    "inactive_split_bytes requested_bytes"
)
_COUNTERS = (
    "num_alloc_retries num_ooms num_oom_rejections num_sync_all_streams num_device_alloc "
    "num_device_free max_split_size"
)
_WITHOUT_EFFECT = (
    "empty_cache empty_host_cache reset_peak_memory_stats reset_accumulated_memory_stats "
    "reset_max_memory_allocated reset_max_memory_cached reset_peak_host_memory_stats "
    "reset_accumulated_host_memory_stats set_per_process_memory_fraction caching_allocator_enable "
    "_record_memory_history _set_allocator_settings"
)


def install() -> None:
    cuda = [torch.cuda, torch.cuda.memory]
    accelerator = [torch.accelerator, torch.accelerator.memory]
    replace(cuda, memory_stats_as_nested_dict=_nested_statistics)
    replace(accelerator, memory_stats=torch.cuda.memory_stats)
    answer(cuda + accelerator, _WITHOUT_EFFECT)
    answer(cuda + accelerator, "mem_get_info get_memory_info", (TOTAL_MEMORY, TOTAL_MEMORY))
    answer(cuda + accelerator, "_snapshot", {"segments": [], "device_traces": []})
    answer(cuda, "memory_snapshot", [])
    answer(cuda, "host_memory_stats_as_nested_dict", {})
    answer(cuda, "get_per_process_memory_fraction", 1.0)
    answer(cuda, "get_allocator_backend", "native")
    answer(cuda, "list_gpu_processes", "no processes are running")


def _nested_statistics(device: object = None) -> dict[str, Any]:
    def gauge() -> dict[str, int]:
        return dict.fromkeys(("current", "peak", "allocated", "freed"), 0)

    pools = ("all", "small_pool", "large_pool")
    return {
        **{name: {pool: gauge() for pool in pools} for name in _POOLED.split()},
        **dict.fromkeys(_COUNTERS.split(), 0),
        "oversize_allocations": gauge(),
        "oversize_segments": gauge(),
    }
