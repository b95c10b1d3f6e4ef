"""Picks the C++ runtime, of which a process gets only the first that it loads."""

import ctypes
import os
import re
import sys


def _newest_version_named(path: str) -> int:
    with open(path, "rb") as library:
        start = library.read(1 << 20)  # the dynamic string table is near it
    return max(map(int, re.findall(rb"GLIBCXX_3\.4\.(\d+)\0", start)), default=0)


def load_for(native_path: str) -> None:
    """A conda environment's PyTorch needs that environment's, which is often the newer one."""
    theirs = os.path.join(sys.base_prefix, "lib/libstdc++.so.6")
    core = os.path.join(os.path.dirname(os.path.dirname(native_path)), "librankwise.so.1")
    if not os.path.exists(theirs):
        return
    if _newest_version_named(theirs) >= max(map(_newest_version_named, (native_path, core))):
        ctypes.CDLL(theirs)
