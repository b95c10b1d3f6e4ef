"""Simulated CUDA devices: ordinary CPU tensors that remember which GPU they stand for.

One torch-function mode carries the illusion. While it is on, all Python code, PyTorch's included,
sees CUDA devices and takes its GPU paths. Inside a call that the mode is performing it is off,
and code sees the CPU tensors that are really there.
"""

from __future__ import annotations

from rankwise._sim.cuda import (
    accelerator,
    attributes,
    autocast,
    batch_norm,
    data_parallel,
    dtype_gaps,
    legacy_types,
    libraries,
    memory,
    mode,
    placement,
    randomness,
    runtime,
    serialization,
    streams,
    transfers,
    unsupported,
)
from rankwise._sim.cuda.devices import HOST, physical, visible_count
from rankwise._sim.cuda.errors import NotSimulated
from rankwise._sim.cuda.hooks import Hooks, Runner
from rankwise._sim.cuda.placement import device_of, place, presumed_device

__all__ = [
    "HOST",
    "Hooks",
    "NotSimulated",
    "Runner",
    "device_of",
    "install",
    "physical",
    "place",
    "presumed_device",
    "visible_count",
]


def install(hooks: Hooks) -> None:
    """Patch PyTorch, once. It starts no thread and reads no setting, so the process may fork."""
    placement.install()
    attributes.install()
    transfers.install()
    legacy_types.install()
    runtime.install(hooks)
    accelerator.install(hooks)
    streams.install(hooks)
    memory.install()
    randomness.install()
    autocast.install()
    dtype_gaps.install()
    batch_norm.install()
    data_parallel.install()
    serialization.install(hooks)
    libraries.install(hooks)
    unsupported.install(hooks)
    mode.install(hooks)
