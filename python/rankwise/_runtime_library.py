"""Picks the C++ runtime, of which a process gets only the first that it loads."""

import ctypes
import os
import re
import sys

from rankwise import _locations


def _newest_version_named(path: str) -> int:
    with open(path, "rb") as library:
        start = library.read(1 << 20)  # the dynamic string table is near it
    return max(map(int, re.findall(rb"GLIBCXX_3\.4\.(\d+)\0", start)), default=0)


def load() -> None:
    """A conda environment's PyTorch needs that environment's, which is often the newer one."""
    theirs = os.path.join(sys.base_prefix, "lib/libstdc++.so.6")
    if not os.path.exists(theirs):
        return
    ours = (_locations.core_library(), _locations.native_file("librankwise_python.so"))
    if _newest_version_named(theirs) >= max(map(_newest_version_named, ours)):
        ctypes.CDLL(theirs)
