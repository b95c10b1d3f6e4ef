"""The node's devices, those that this process may see, and the one that each thread has chosen.

An *index* is what the program says, as in "cuda:1". A *physical* device is the node's own number
for it; CUDA_VISIBLE_DEVICES maps the first to the second.
"""

from __future__ import annotations

import operator
import os
import threading
from typing import Any

import torch

HOST = -1
CPU = torch.device("cpu")

_DEFAULT_DEVICE_COUNT = 4

DeviceLike = torch.device | int | str | None


class _Thread(threading.local):
    index = 0  # As in CUDA, a new thread starts on device 0.


_thread = _Thread()
_fixed_visible: tuple[int, ...] | None = None


def visible() -> tuple[int, ...]:
    """The physical device behind each index. It follows the environment until CUDA is used."""
    if _fixed_visible is not None:
        return _fixed_visible
    count = _node_count()
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return tuple(range(count))
    found: list[int] = []
    for entry in map(str.strip, listed.split(",")):
        # CUDA keeps what precedes the first bad entry, and nothing of a list with a repeat.
        if not entry.isdecimal() or int(entry) >= count:
            break
        if int(entry) in found:
            return ()
        found.append(int(entry))
    return tuple(found)


def _node_count() -> int:
    return int(os.environ.get("RANKWISE_DEVICES", _DEFAULT_DEVICE_COUNT))


def describe() -> str:
    """Why the process sees no more devices than it does."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    node = f"the simulated node has {_node_count()} (set by --devices)"
    return node if listed is None else f"CUDA_VISIBLE_DEVICES is {listed!r} and {node}"


def visible_count() -> int:
    return len(visible())


def initialize() -> tuple[int, ...]:
    """Start using CUDA, which fixes the visible devices."""
    global _fixed_visible
    if _fixed_visible is None:
        if not visible():
            raise RuntimeError(f"No CUDA GPUs are available: {describe()}")
        _fixed_visible = visible()
        torch.cuda._initialized = True  # Activation checkpointing reads this flag.
    return _fixed_visible


def is_initialized() -> bool:
    return _fixed_visible is not None


def current_index() -> int:
    return _thread.index


def exchange(index: int) -> int:
    """Make `index` current and return the one that was. A negative index changes nothing."""
    if index < 0:
        return -1
    previous, _thread.index = _thread.index, checked(index)
    return previous


def checked(index: int) -> int:
    if not 0 <= index < len(initialize()):
        raise RuntimeError(
            f"CUDA error: invalid device ordinal: there is no cuda:{index}, as {describe()}"
        )
    return index


def parse(device: Any) -> torch.device:
    """`torch.device(device)`, where a bare number means CUDA on every build of PyTorch."""
    if isinstance(device, torch.device):
        return device
    if isinstance(device, (str, bytes)):
        return torch.device(device)  # type: ignore[arg-type]
    return torch.device("cuda", operator.index(device))


def index_of(device: DeviceLike) -> int:
    """The index of a CUDA device. None and a plain "cuda" mean the current one."""
    parsed = parse("cuda" if device is None else device)
    if parsed.type != "cuda":
        raise ValueError(f"Expected a cuda device, but got: {parsed}")
    return checked(_thread.index if parsed.index is None else parsed.index)


def physical(device: DeviceLike) -> int | None:
    """The node's number for a CUDA device, or None for any other kind of device."""
    if device is not None and parse(device).type != "cuda":
        return None
    return initialize()[index_of(device)]
