"""Finds the user's own line beneath whatever libraries it called."""

import functools
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from types import FrameType, TracebackType
from typing import NamedTuple

from rankwise._capi import Site
from rankwise._core import lasting
from rankwise._locations import PACKAGE


class Place(NamedTuple):
    file: str  # empty if there is no such line
    line: int
    via: str | None = None  # the library that acts for the user, if one does

    def site(self) -> Site:
        return Site(lasting(self.file) if self.file else None, self.line)

    def text(self) -> str:
        return f"{self.file}:{self.line}" if self.file else "an unknown line"


class _File(NamedTuple):
    shown: str
    is_users: bool = False
    is_installed: bool = False  # a package other than PyTorch, which may be the user's after all
    library: str | None = None  # None for what only passes a call along
    is_vague: bool = False  # so a library further out names the caller better


_PACKAGE = PACKAGE + os.sep
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_START_FOLDER = os.path.join(os.getcwd(), "")

# By the start of a path within the torch package. The first that fits counts.
_PARTS_OF_TORCH = {
    "distributed/distributed_c10d": None,
    "distributed/c10d_logger": None,
    "overrides": None,
    "utils/_device": None,
    "utils/_contextlib": None,
    "nn/parallel/": "DistributedDataParallel",
    "nn/modules/_functions": "SyncBatchNorm",
    "nn/modules/batchnorm": "SyncBatchNorm",
    "distributed/algorithms/join": "Join",
    "distributed/algorithms/ddp_comm_hooks": "a DDP hook",
    "distributed/fsdp/": "FSDP",
    "distributed/optim/": "ZeroRedundancyOptimizer",
    "distributed/tensor/": "DTensor",
    "distributed/device_mesh": "DeviceMesh",
    "distributed/pipelining/": "pipelining",
    "distributed/checkpoint/": "distributed checkpoint",
}


@functools.cache
def _classify(path: str) -> _File:
    if path.startswith("<"):
        return _File(path, is_users=path == "<stdin>", is_installed=path == "<string>")
    whole = os.path.abspath(os.path.join(_START_FOLDER, path))
    shown = whole.removeprefix(_START_FOLDER)
    torch_file = getattr(sys.modules.get("torch"), "__file__", None)
    if torch_file and whole.startswith(folder := os.path.join(os.path.dirname(torch_file), "")):
        inner = whole.removeprefix(folder)
        for start, library in _PARTS_OF_TORCH.items():
            if inner.startswith(start):
                return _File(shown, library=library)
        vague = "backward" if inner.startswith("autograd/graph") else "PyTorch"
        return _File(shown, library=vague, is_vague=True)
    if whole.startswith(_PACKAGE):
        return _File(shown)
    for folder in ("/site-packages/", "/dist-packages/"):
        if folder in whole:
            package = whole.rpartition(folder)[2].partition("/")[0].removesuffix(".py")
            return _File(shown, is_installed=True, library=package)
    return _File(shown, is_users=not whole.startswith(_STANDARD_LIBRARY))


def _innermost(frames: Iterable[tuple[FrameType, int | None]]) -> Place:
    """`frames` and their lines, or None for the current ones, run from the inside out."""
    via, vague_via, fallback = None, None, None
    for frame, line in frames:
        file = _classify(frame.f_code.co_filename)
        if file.is_users:
            return Place(file.shown, line or frame.f_lineno or 0, via or vague_via)
        if file.is_installed and fallback is None:
            fallback = Place(file.shown, line or frame.f_lineno or 0, via or vague_via)
        if not file.is_vague:
            via = via or file.library
        elif vague_via in (None, "PyTorch"):
            vague_via = file.library
    return fallback or Place("", 0, via or vague_via)


def _outwards(frame: FrameType | None) -> Iterator[tuple[FrameType, None]]:
    while frame is not None:
        yield frame, None
        frame = frame.f_back


def of_frame(frame: FrameType | None) -> Place:
    return _innermost(_outwards(frame))


def here() -> Place:
    # Every call of a real job passes here, and most come straight from the user.
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        file = _classify(frame.f_code.co_filename)
        if file.is_users:
            return Place(file.shown, frame.f_lineno or 0)
        if file.library is not None or file.is_installed:
            break
        frame = frame.f_back
    return of_frame(frame)


def of_traceback(traceback: TracebackType | None) -> Place:
    frames = []
    while traceback is not None:
        frames.append((traceback.tb_frame, traceback.tb_lineno))
        traceback = traceback.tb_next
    return _innermost(reversed(frames))


def caller_is_user() -> bool:
    """Whether the user's own code made the call that is now in this package."""
    return _caller().is_users


def caller_is_autograd() -> bool:
    """Whether C++ code in a backward pass did."""
    return _caller().library == "backward"


def _caller() -> _File:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return _File("") if frame is None else _classify(frame.f_code.co_filename)


def is_inside(function: str) -> bool:
    """Whether this thread is in that function of torch.distributed."""
    return any(
        frame.f_code.co_name == function
        and frame.f_code.co_filename.endswith("distributed_c10d.py")
        for frame, _ in _outwards(sys._getframe(1))
    )
