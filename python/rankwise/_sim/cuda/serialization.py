"""Saving and loading: a tensor comes back on the device that it was saved from, or `map_location`.

A file from `torch.save` says "cpu" for every storage and lists the devices in a record of its own,
so it also loads outside the simulator, on this machine with no GPU.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator
from typing import Any

import torch
import torch.serialization

from rankwise._patching import wrap
from rankwise._sim.cuda import devices, placement
from rankwise._sim.cuda.devices import HOST
from rankwise._sim.cuda.hooks import Function, Hooks, optional

_RECORD = "rankwise_devices"
_BEFORE_BUILT_IN_DEVICES = 1  # A priority: the CPU's is 10.


class _Thread(threading.local):
    # The place of each storage that holds data, in the order of the pickle, by storage.
    saving: dict[int, str] | None = None
    loading: Iterator[str] | None = None


_thread = _Thread()


def install(hooks: Hooks) -> None:
    torch.serialization.register_package(_BEFORE_BUILT_IN_DEVICES, _location_of, _restore)
    with optional(hooks, "torch.save and torch.load"):
        wrap(torch.serialization, "_get_restore_location")(_get_restore_location)
        wrap(torch.serialization, "_load")(_load)
        wrap(torch.serialization, "_save")(_save)
    wrap(torch.UntypedStorage, "cuda")(_storage_to_cuda)


def _location_of(storage: Any) -> str | None:
    device = getattr(storage, "rankwise_device", None)
    if storage.device.type != "cpu":
        return None
    location = str(placement.shown_as(device))
    if _thread.saving is None:
        return location
    if storage.nbytes():
        _thread.saving[storage._cdata] = location
    return "cpu"


def _restore(storage: Any, location: str) -> Any:
    if location.partition(":")[0] not in ("cpu", "cuda") or storage.device.type != "cpu":
        return None
    device = HOST if location.startswith("cpu") else devices.physical(location)
    placement.tag_storage(getattr(storage, "_untyped_storage", storage), device)
    return storage


def _save(original: Function, obj: Any, zip_file: Any, *args: Any, **kwargs: Any) -> None:
    locations: dict[int, str] = {}
    outer, _thread.saving = _thread.saving, locations
    try:
        original(obj, zip_file, *args, **kwargs)
    finally:
        _thread.saving = outer
    if any(location != "cpu" for location in locations.values()):
        record = json.dumps(list(locations.values()))
        zip_file.write_record(_RECORD, record, len(record))


def _load(original: Function, zip_file: Any, *args: Any, **kwargs: Any) -> Any:
    locations = json.loads(zip_file.get_record(_RECORD)) if zip_file.has_record(_RECORD) else None
    outer, _thread.loading = _thread.loading, locations and iter(locations)
    try:
        return original(zip_file, *args, **kwargs)
    finally:
        _thread.loading = outer


def _get_restore_location(original: Function, map_location: Any) -> Function:
    restore, saved_locations = original(map_location), _thread.loading

    def restore_from_host(storage: Any, location: str) -> Any:
        if saved_locations is not None and storage.nbytes():
            location = next(saved_locations, location)
        _restore(storage, "cpu")  # Where it stays if `map_location` returns it as it is.
        return restore(storage, location)

    return restore_from_host


def _storage_to_cuda(
    original: Function, storage: Any, device: Any = None, non_blocking: bool = False
) -> Any:
    """For `map_location=lambda storage, _: storage.cuda(rank)`."""
    target = devices.physical(device)
    if storage.rankwise_device == target:
        return storage
    copy = storage.clone()
    placement.tag_storage(copy, target)
    return copy
