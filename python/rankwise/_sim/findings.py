"""Reports faults that only the rank itself can see."""

import ctypes
import os
from collections.abc import Sequence
from typing import NamedTuple

from rankwise._sim import link, native
from rankwise._sites import Place


class Row(NamedTuple):
    op: str
    place: Place
    detail: str = ""


_rank_of_process: dict[int, int] = {}  # by pid, as a forked child is no rank
_reported: set[tuple[object, ...]] = set()


def speak_as(rank: int) -> None:
    _rank_of_process[os.getpid()] = rank


def own_rank() -> int | None:
    return _rank_of_process.get(os.getpid())


def report(
    kind: str,
    message: str,
    rows: Sequence[Row],
    note: str,
    *,
    advice: str | None = None,
    origin: native.Origin | None = None,
    is_warning: bool = False,
) -> None:
    """Returns only if the run goes on: with --keep-going or --allow, or outside any job."""
    rank = own_rank()
    cause = (kind, *(row.place for row in rows))
    if rank is None or cause in _reported:
        return
    _reported.add(cause)
    native_rows = [native.Row(r.op.encode(), r.place.site(), r.detail.encode()) for r in rows]
    complaint = native.Complaint(
        kind.encode(),
        message.encode(),
        note.encode(),
        advice.encode() if advice else None,
        is_warning,
        rank,
        (native.Row * len(rows))(*native_rows),
        len(rows),
        ctypes.pointer(origin) if origin is not None else None,
    )
    link.before_blocking()
    native.check(native.lib.rwpy_complain(complaint))
