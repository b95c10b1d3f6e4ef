"""Calls that take values out of a tensor, or back in, with no operator that could carry marks."""

import ctypes
from collections.abc import Callable
from typing import Any

import torch

from rankwise import _core, _sites
from rankwise._patching import wrap
from rankwise._sim import native
from rankwise._sim.memory import allocation, holds, marks, numbers, tensors

_Call = Callable[[], Any]


def _marks_read_by(op: str, tensor: torch.Tensor) -> list[int]:
    """Those that were received come first."""
    with tensors.Unwatched():
        holds.check(tensor, op, writes=False)
        found = marks.distinct(marks.read(tensor)) if marks.any_in(tensor) else []
    return sorted(found, key=marks.was_received, reverse=True)


def _print(tensor: torch.Tensor, call: _Call) -> Any:
    for mark in filter(marks.was_received, _marks_read_by("print", tensor)[:1]):
        marks.report_use(mark, "print", "prints")
    return call()


def _share(tensor: torch.Tensor, call: _Call) -> Any:
    found = _marks_read_by("numpy", tensor)
    # An array of the rank's own fresh memory is as likely to be written as read.
    if found and marks.was_received(found[0]) and _sites.caller_is_user():
        marks.warn_of_escape(found[0], "numpy")
    with tensors.Unwatched():
        native.quick.rwpy_keep_pattern_only(tensors.storage_of(tensor))
    return call()


def _convert(tensor: torch.Tensor, call: _Call) -> Any:
    """As `bool` and `int` do, which cannot give a number with a mark."""
    for mark in _marks_read_by("item", tensor)[:1]:
        if marks.was_received(mark):
            marks.report_use(mark, "item", "computes with")
        elif _sites.caller_is_user():
            marks.warn_of_escape(mark, "item")
    return call()


def _item(tensor: torch.Tensor, call: _Call) -> Any:
    found = _marks_read_by("item", tensor)
    if not found or marks.was_received(found[0]) or tensor.dtype is torch.bool:
        return _convert(tensor, call)
    return numbers.with_mark(call(), found[0])


def _list(tensor: torch.Tensor, call: _Call) -> Any:
    if not (found := _marks_read_by("tolist", tensor)):
        return call()
    if tensor.dtype is torch.bool and marks.was_received(found[0]):
        marks.warn_of_escape(found[0], "tolist")
    with tensors.Unwatched():
        return numbers.with_mark(tensor.tolist(), marks.read(tensor).tolist())


#: By the name of the method.
HANDLERS: dict[str, Callable[[torch.Tensor, _Call], Any]] = {
    **dict.fromkeys(("__repr__", "__format__"), _print),
    **dict.fromkeys(("numpy", "__array__", "__dlpack__"), _share),
    **dict.fromkeys(("__bool__", "__int__", "__float__", "__index__"), _convert),
    "item": _item,
    "tolist": _list,
}


def _marks_among(values: object) -> list[int]:
    if isinstance(values, (list, tuple)):
        return [mark for value in values for mark in _marks_among(value)]
    if isinstance(values, torch.Tensor):
        return _marks_read_by("tensor", values)[:1] or [0]
    return [numbers.mark_of(values)]


def mark_from_numbers(tensor: torch.Tensor, values: object) -> None:
    """For a tensor that was just made of these numbers or scalar tensors."""
    found = _marks_among(values)
    with tensors.Unwatched():
        if any(found) and len(found) == tensor.numel():
            marks.write(tensor, torch.tensor(found, dtype=torch.int32).view(tensor.shape))


_Origins = dict[int, tuple[str, int, int]]  # the file, line and rank, by the sender's mark


def _arrive(rebuild: Callable[..., Any], args: Any, sent: bytes, origins: _Origins) -> Any:
    tensor = rebuild(*args)
    with tensors.Unwatched():
        theirs = torch.frombuffer(bytearray(sent), dtype=torch.int32).view(tensor.shape)
        ours = torch.zeros_like(theirs)
        for mark, (file, line, rank) in origins.items():
            call = _core.lasting("an object collective")
            origin = native.Origin(
                _sites.Place(file, line).site(), rank, call, _sites.here().site()
            )
            ours[theirs == mark] = native.quick.rwpy_number_origin(origin)
        marks.write(tensor, ours)
    return tensor


def install() -> None:
    @wrap(torch.Tensor, "_reduce_ex_internal")
    def pickle(original: Callable[..., Any], tensor: torch.Tensor, *args: Any) -> Any:
        found = _marks_read_by("save", tensor) if marks.live.value or holds.held else []
        reduced = original(tensor, *args)
        if not found or not allocation.is_in_object_collective():
            return reduced
        with tensors.Unwatched():
            sent = marks.read(tensor)
            raw = ctypes.string_at(sent.data_ptr(), sent.nbytes)
        return _arrive, (*reduced, raw, {mark: marks.allocation_of(mark) for mark in found})
