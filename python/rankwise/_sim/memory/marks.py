"""Reads and writes the marks of never-written elements. A mark is the number of an origin."""

import ctypes
import os

import torch

from rankwise._sim import findings, native, sites
from rankwise._sim.memory import tensors

#: How many allocations have marks.
live = ctypes.c_int32.in_dll(native.lib, "rwpy_marked_allocations")


def any_in(tensor: torch.Tensor) -> bool:
    return (
        live.value > 0
        and tensors.has_elements(tensor)
        and native.quick.rwpy_may_be_marked(tensors.storage_of(tensor))
        and native.quick.rwpy_is_marked(tensors.view_of(tensor))
    )


def read(tensor: torch.Tensor) -> torch.Tensor:
    """A tensor of the same shape, with 0 for each written element."""
    marks = torch.zeros(tensor.shape, dtype=torch.int32)
    native.quick.rwpy_read_marks(tensors.view_of(tensor), marks.data_ptr())
    return marks


def may_hold_marks(storage: torch.UntypedStorage) -> bool:
    # Other storages are not the allocator's, so nothing would say when they are freed.
    return storage.resizable()


def write(tensor: torch.Tensor, marks: torch.Tensor | None) -> None:
    """Call it once the values are in place. `marks` is broadcast, and None clears them."""
    if (marks is None and live.value == 0) or not tensors.has_elements(tensor):
        return
    storage = tensor.untyped_storage()
    if marks is not None:
        marks = marks.expand(tensor.shape).contiguous()
    native.quick.rwpy_write_marks(
        tensors.view_of(tensor),
        None if marks is None else marks.data_ptr(),
        storage.data_ptr(),
        storage.nbytes() if may_hold_marks(storage) else 0,
    )


def copy(target: torch.Tensor, source: torch.Tensor) -> None:
    """Copies values with their marks, and leaves autograd's version of `target` alone."""
    moved = read(source) if any_in(source) else None
    with torch.inference_mode(target.is_inference()):
        target.data.copy_(source.detach())
    write(target, moved)


def distinct(marks: torch.Tensor) -> list[int]:
    return [mark for mark in marks.unique().tolist() if mark != 0]


def origin_of(mark: int) -> native.Origin:
    origin = native.Origin()
    native.quick.rwpy_describe_origin(mark, origin)
    return origin


def was_received(mark: int) -> bool:
    return origin_of(mark).call is not None


def report_use(mark: int, op: str, deed: str) -> None:
    """`deed` is what is done with the values, such as "prints"."""
    origin = origin_of(mark)
    rows = [findings.Row(op, sites.here(), f"{deed} them")]
    message = f"a rank {deed} never-written memory"
    if origin.call is not None:
        site = origin.call_site
        file = os.fsdecode(ctypes.string_at(site.file)) if site.file else ""
        rows.append(findings.Row(origin.call.decode(), sites.Place(file, site.line), "got them"))
        message += f" that it got from {origin.call.decode()}"
    note = "a real job would go on with whatever the memory held before"
    advice = "write every element before it is sent, or cut the padding off before using the rest"
    findings.report("uninitialized-data", message, rows, note, advice=advice, origin=origin)
