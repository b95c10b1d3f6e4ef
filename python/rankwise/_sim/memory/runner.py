"""Makes each of the program's PyTorch calls, under watch only if its arguments need that."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch._ops import OperatorBase, OpOverloadPacket

from rankwise._sim import native
from rankwise._sim.memory import allocation, exits, holds, marks, numbers, tensors
from rankwise._sim.memory.dispatch import Watcher

_Result = TypeVar("_Result")

_RESIZES = {"resize_", "resize_as_"}
_LEAVE_MEMORY_UNWRITTEN = {
    *("empty", "empty_like", "empty_strided", "empty_permuted"),
    *("new", "new_empty", "new_empty_strided", "set_", *_RESIZES),
}
_FROM_NUMBERS = ("tensor", "as_tensor")
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_may_be_marked = native.quick.rwpy_may_be_marked


def _need_watching(values: Iterable[object]) -> bool:
    for value in values:
        if isinstance(value, torch.Tensor):
            if type(value) not in _PLAIN_TYPES:
                return True
            storage = tensors.storage_of(value)
            if storage in holds.held or _may_be_marked(storage):
                return True
        elif isinstance(value, (list, tuple)) and _need_watching(value):
            return True
    return False


def _may_be_marked_numbers(args: Sequence[Any]) -> bool:
    if not args or not isinstance(args[0], (int, float, list, tuple)):
        return False
    return numbers.in_use or (bool(marks.live.value or holds.held) and _need_watching(args))


def _resize(tensor: torch.Tensor, call: Callable[[], _Result]) -> _Result:
    """A storage that grows is allocated anew, and its old bytes are copied where no mode sees."""
    with tensors.Unwatched():
        kept = None
        if tensors.storage_of(tensor):
            kept = torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())
        their_marks = marks.read(kept) if kept is not None and marks.any_in(kept) else None
    result = call()
    if kept is not None:
        with tensors.Unwatched():
            marks.write(kept, their_marks)
    return result


def make_runner() -> Callable[[Callable[..., Any], Sequence[Any], Mapping[str, Any]], Any]:
    """For the calling thread alone."""
    thread = allocation.thread
    start = thread.start
    start.value = thread.unwritten_start  # for the constructors that no mode sees
    live, held = marks.live, holds.held

    def run(func: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        name = getattr(func, "__name__", "")
        outer = start.value
        if name in _LEAVE_MEMORY_UNWRITTEN or isinstance(func, (OperatorBase, OpOverloadPacket)):
            start.value = thread.unwritten_start
        else:
            start.value = allocation.AS_FOUND
        try:
            if name in _RESIZES and type(args[0]) in _PLAIN_TYPES:
                return _resize(args[0], lambda: func(*args, **kwargs))
            if name in _FROM_NUMBERS and _may_be_marked_numbers(args):
                made = func(*args, **kwargs)
                exits.mark_from_numbers(made, args[0])
                return made
            if not (live.value or held) or not (
                _need_watching(args) or (kwargs and _need_watching(kwargs.values()))
            ):
                return func(*args, **kwargs)
            if name in exits.HANDLERS and not tensors.is_wrapper(args[0]):
                return exits.HANDLERS[name](args[0], lambda: func(*args, **kwargs))
            with Watcher():
                return func(*args, **kwargs)
        finally:
            start.value = outer

    return run


def run_unseen(call: Callable[[], _Result]) -> _Result:
    """Makes a call into C++ code that may use any tensor, such as the autograd engine."""
    start = allocation.thread.start
    outer, start.value = start.value, allocation.AS_FOUND
    try:
        if marks.live.value:
            native.quick.rwpy_prune_marks()
        if not (marks.live.value or holds.held):
            return call()
        with Watcher():
            return call()
    finally:
        start.value = outer
