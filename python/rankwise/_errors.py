"""The exceptions."""

from __future__ import annotations

TYPE_CHECKING = False  # typing takes longer to import than the whole package
if TYPE_CHECKING:
    from typing import Any


class Error(RuntimeError):
    """A call failed. Unless it is a `UsageError`, the group can no longer be used."""

    __module__ = "rankwise"

    def __init__(self, message: str, finding: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        #: The diagnosis, if there is one, as a simulator's JSON report would list it.
        self.finding = finding
        #: The ranks of the job whose death is known to have led to this.
        self.lost_ranks: list[int] = []


class UsageError(Error, ValueError):
    """A call was refused, or the ranks disagree on it. No data moved, and the group is usable."""

    __module__ = "rankwise"
