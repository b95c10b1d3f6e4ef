"""Reads and writes the marks of never-written elements. A mark is the number of an origin."""

import ctypes
import os

import torch

from rankwise import _sites
from rankwise._sim import findings, native
from rankwise._sim.memory import allocation, tensors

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


def _text(address: int | None) -> str:
    return os.fsdecode(ctypes.string_at(address)) if address else ""


def allocation_of(mark: int) -> tuple[str, int, int]:
    """Its file, line and rank."""
    origin = origin_of(mark)
    rank = origin.rank if origin.rank != allocation.OWN_RANK else findings.own_rank() or 0
    return _text(origin.allocation.file), origin.allocation.line, rank


def _report(mark: int, op: str, deed: str, note: str, *, is_warning: bool) -> None:
    origin = origin_of(mark)
    rows = [findings.Row(op, _sites.here(), f"{deed} it")]
    message = f"a rank {deed} never-written memory"
    if call := _text(origin.call):
        place = _sites.Place(_text(origin.call_site.file), origin.call_site.line)
        rows.append(findings.Row(call, place, "delivered it"))
        message += f" that it got from {call}"
    advice = "write every element first, as torch.zeros does; if it is padding, cut it off first"
    findings.report(
        "uninitialized-data",
        message,
        rows,
        note,
        advice=advice,
        origin=origin,
        is_warning=is_warning,
    )


def report_use(mark: int, op: str, deed: str) -> None:
    """`deed` is what is done with the values, such as "prints"."""
    note = "a real job would go on with whatever the memory held before"
    _report(mark, op, deed, note, is_warning=False)


def warn_of_escape(mark: int, op: str) -> None:
    note = "the simulator cannot follow it from here; this is harmless only if nothing uses it"
    _report(mark, op, "converts", note, is_warning=True)
