"""Decides what new memory starts as, and blames it on the user's line."""

import atexit
import contextlib
import ctypes
import importlib.util
import threading
import weakref
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import torch

from rankwise import _sites
from rankwise._patching import wrap
from rankwise._sim import link, native
from rankwise._sim.imports import when_imported

# As in the native allocator. Most calls write all that they allocate, and need no fill.
AS_FOUND, MARKED, ZEROS = range(3)
OWN_RANK = -1


class ThreadState(threading.local):
    def __init__(self) -> None:
        self.start = ctypes.c_int32.from_address(native.quick.rwpy_start_of_thread())
        self.unwritten_start = MARKED  # for the calls that leave memory unwritten


thread = ThreadState()


@contextlib.contextmanager
def object_collective() -> Iterator[None]:
    """Its own never-written padding is none of the user's business."""
    before = thread.start.value, thread.unwritten_start
    thread.start.value = thread.unwritten_start = ZEROS
    try:
        yield
    finally:
        thread.start.value, thread.unwritten_start = before


def is_in_object_collective() -> bool:
    return thread.unwritten_start == ZEROS


def _origin_here() -> int:
    try:
        site = _sites.here().site()
    except RecursionError:
        return 0
    origin: int = native.quick.rwpy_number_origin(native.Origin(site, OWN_RANK))
    return origin


_origin_finder = native.OriginFinder(_origin_here)


def _mark_numpy_arrays(numpy: ModuleType) -> None:
    def allocate(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        array = original(*args, **kwargs)
        if _sites.caller_is_user() and type(array) is numpy.ndarray and array.dtype.kind in "biufc":
            address = array.ctypes.data
            native.quick.rwpy_mark_foreign(address, array.nbytes, _origin_here())
            weakref.finalize(array, native.quick.rwpy_forget_foreign, address)
        return array

    # Numba knows these functions by identity, and cannot compile a call to a stand-in.
    if importlib.util.find_spec("numba") is None:
        wrap(numpy, "empty")(allocate)
        wrap(numpy, "empty_like")(allocate)


def install() -> None:
    native.quick.rwpy_set_origin_finder(_origin_finder)
    atexit.register(native.quick.rwpy_set_origin_finder, None)
    thread.start.value = MARKED
    probe = torch.empty(4)
    if not native.quick.rwpy_may_be_marked(probe.data_ptr()):
        link.note("never-written memory was not tracked: PyTorch's allocator could not be wrapped")
    when_imported("numpy", _mark_numpy_arrays)
