"""The error for what only a real GPU can do."""

from __future__ import annotations


class NotSimulated(RuntimeError):
    """The program used a part of CUDA that the simulator does not have."""
