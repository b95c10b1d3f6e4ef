"""The records of recent calls, which `rankwise replay` reads."""

import os

from rankwise import _core
from rankwise._errors import UsageError


def save_records(folder: str | os.PathLike[str] | None = None) -> None:
    """Writes the record of each of this process's ranks into `folder`.

    It defaults to RANKWISE_RECORD_DIR. Any thread may call this, also while others hang.
    """
    path = b"" if folder is None else os.fsencode(folder)
    if b"\0" in path:
        raise UsageError(f"the folder {folder!r} has a null character; give a valid path")
    _core.check(_core.lib.rw_save_records(path))
