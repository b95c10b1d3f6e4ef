"""PyTorch's store as the table that the core meets through."""

import ctypes
import time
from collections.abc import Callable
from typing import Any

from torch._C._distributed_c10d import Store

from rankwise import _capi
from rankwise._capi import Status
from rankwise._core import lib

_FIRST_PAUSE = 2e-4
_LONGEST_PAUSE = 0.05


class StoreTable:
    """Keep it alive for as long as a communicator that was opened with it."""

    def __init__(self, store: Store, prefix: str) -> None:
        self._store = store
        self._prefix = prefix
        self.was_used = False
        #: Such as KeyboardInterrupt, which cannot pass through the core.
        self.interruption: BaseException | None = None
        self.table = _capi.Store(
            struct_size=ctypes.sizeof(_capi.Store),
            set=_capi.StoreSet(self._entry(self._set)),
            get=_capi.StoreGet(self._entry(self._get)),
            add=_capi.StoreAdd(self._entry(self._add)),
        )

    def _entry(self, method: Callable[..., int | None]) -> Callable[..., int | None]:
        def call(context: None, key: bytes, *arguments: Any) -> int | None:
            self.was_used = True
            try:
                return method(self._prefix + key.decode(), *arguments)
            except BaseException as error:
                if not isinstance(error, Exception):
                    self.interruption = error
                return _error(Status.SETUP, f"PyTorch's store failed: {error!r}")

        return call

    def _set(self, key: str, value: int | None, size: int) -> None:
        self._store.set(key, ctypes.string_at(value, size) if value else b"")  # type: ignore[arg-type]

    def _get(self, key: str, timeout_ns: int, sink: Any, context: int | None) -> int | None:
        # The store's own wait holds up its other threads, ignores signals and logs each timeout.
        deadline, pause = time.monotonic_ns() + timeout_ns, _FIRST_PAUSE
        while not self._store.check([key]):
            if time.monotonic_ns() >= deadline:
                return _error(Status.TIMEOUT, f"{key} was not set in time")
            time.sleep(pause)
            pause = min(pause * 1.25, _LONGEST_PAUSE)
        value = self._store.get(key)
        sink(context, value, len(value))
        return None

    def _add(self, key: str, amount: int, total: Any) -> None:
        total[0] = self._store.add(key, amount)


def _error(status: Status, message: str) -> int:
    error: int = lib.rw_error_create(status, message.encode(errors="replace"))
    return error
