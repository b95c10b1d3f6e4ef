"""Which device each tensor is on: a physical GPU, HOST, or None where nobody saw it being made.

The tag lives on the storage, so views, `.data` and parameters share it for free.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from rankwise._sim.cuda import devices
from rankwise._sim.cuda.devices import CPU, HOST
from rankwise._sim.cuda.hooks import Args, Kwargs

_functorch: Any = torch._C._functorch


class _Thread(threading.local):
    presumed: int | None = None
    backward_root: int | None = None


_thread = _Thread()
_last_gpu: int | None = None

# The device objects handed out for tensors of unknown place. They equal the ordinary ones, and are
# told apart by identity, so that `torch.zeros(1, device=unknown.device)` is unknown as well.
_guesses: dict[int, torch.device] = {}
_guess_ids: set[int] = set()


def install() -> None:
    storage_type: Any = torch.UntypedStorage
    storage_type.rankwise_device = None
    storage_type.rankwise_pinned = False
    os.register_at_fork(after_in_child=_forget_gpus)


def _forget_gpus() -> None:
    """A forked child, such as a DataLoader's worker, cannot use its parent's GPUs."""
    global _last_gpu
    _last_gpu = None


def device_of(tensor: Tensor) -> int | None:
    """The physical device that `tensor` is on, HOST, or None if that is not known for sure."""
    with torch._C.DisableTorchFunction():
        return tag_of(tensor) if tensor.is_cpu else None


def place(tensor: Tensor, device: int | None) -> None:
    """Declare that `tensor`, and all that shares its storage, is on a physical device or HOST."""
    with torch._C.DisableTorchFunction():
        set_tag(tensor, device)


def presumed_device() -> int | None:
    """Where the tensors are that C++ code is making just now, if that is known."""
    return _thread.presumed


@contextmanager
def presuming(device: int | None) -> Iterator[None]:
    previous, _thread.presumed = _thread.presumed, device
    try:
        yield
    finally:
        _thread.presumed = previous


@contextmanager
def backward_from(device: int | None) -> Iterator[None]:
    """Behave as autograd's thread for `device` does, on which that device is the current one."""
    previous, _thread.backward_root = _thread.backward_root, device
    on_gpu = device is not None and device != HOST
    previous_index = devices.exchange(devices.visible().index(device) if on_gpu else -1)
    try:
        yield
    finally:
        _thread.backward_root = previous
        devices.exchange(previous_index)


def storage_of(tensor: Tensor) -> Any:
    """The storage that carries the tag of `tensor`, or None. The mode must be off from here on."""
    kind = type(tensor)
    if kind is not Tensor and kind is not Parameter:
        return _storage_of_subclass(tensor)
    try:
        return tensor.untyped_storage()
    except RuntimeError:
        return _storage_behind(tensor)


def _storage_of_subclass(tensor: Any) -> Any:
    with torch._C.DisableTorchFunction():
        if hasattr(tensor, "__tensor_flatten__"):  # A wrapper, such as DTensor.
            parts = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
            return next((storage_of(part) for part in parts if isinstance(part, Tensor)), None)
        if type(tensor).__name__ == "ShardedTensor":  # An older wrapper, from FSDP's state dicts.
            return next((storage_of(shard.tensor) for shard in tensor.local_shards()), None)
        try:
            return Tensor.untyped_storage(tensor)
        except RuntimeError:
            return _storage_behind(tensor)


def _storage_behind(tensor: Tensor) -> Any:
    if _functorch.is_functorch_wrapped_tensor(tensor):
        return storage_of(_functorch.get_unwrapped(tensor))
    if tensor.is_sparse:
        return storage_of(tensor._values())
    return None


def tag_of(tensor: Tensor) -> int | None:
    storage = storage_of(tensor)
    return None if storage is None else storage.rankwise_device


def set_tag(tensor: Tensor, device: int | None) -> None:
    storage = storage_of(tensor)
    if storage is not None:
        tag_storage(storage, device)


def tag_storage(storage: Any, device: int | None) -> None:
    global _last_gpu
    storage.rankwise_device = device
    if device is not None and device != HOST:
        _last_gpu = device


def tag_new(result: Any, device: int | None) -> None:
    """Tag the tensors in `result` that have no tag yet. Views of older tensors keep theirs."""
    if isinstance(result, Tensor):
        storage = storage_of(result)
        if storage is not None and storage.rankwise_device is None:
            storage.rankwise_device = device
    elif isinstance(result, (tuple, list)) and result and not isinstance(result[0], (int, float)):
        for item in result:
            tag_new(item, device)


def device_of_inputs(args: Args, kwargs: Kwargs) -> int | None:
    """Where an operation runs: on the GPU of any input, and on the host only if all are there."""
    all_on_host, any_on_host = True, False
    for tensor in tensors_in((*args, *kwargs.values()) if kwargs else args):
        device = tag_of(tensor)
        if device is None:
            all_on_host = False
        elif device == HOST:
            any_on_host = True
        else:
            return device
    return HOST if all_on_host and any_on_host else None


def tensors_in(values: Iterable[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, (tuple, list)):
            yield from (item for item in value if isinstance(item, Tensor))


def in_backward() -> bool:
    return _thread.backward_root is not None


def likely_device() -> int:
    """The best guess for a tensor with no tag. Most are gradients, or made by C++ for a GPU."""
    for device in (_thread.presumed, _thread.backward_root, _last_gpu):
        if device is not None:
            return device
    return HOST


def shown_as(device: int | None) -> torch.device:
    """The `torch.device` that the program is shown for a tag."""
    if device is not None:
        return _device_object(device)
    if _last_gpu is None:
        return CPU  # Nothing has ever been on a GPU.
    likely = likely_device()
    if likely not in _guesses:
        guess = _guesses.setdefault(likely, torch.device(str(_device_object(likely))))
        _guess_ids.add(id(guess))
    return _guesses[likely]


@cache
def _device_object(device: int) -> torch.device:
    return CPU if device == HOST else torch.device("cuda", devices.initialize().index(device))


def tag_for(device: torch.device) -> int | None:
    """The tag for tensors that the program asks for on a CPU or CUDA device."""
    if id(device) in _guess_ids:
        return None
    return HOST if device.type == "cpu" else devices.physical(device)
