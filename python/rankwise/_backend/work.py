"""The handle that a real group hands to the program."""

import datetime
from collections.abc import Callable
from typing import Any

import torch

from rankwise._backend.gpu import GpuFlight
from rankwise._backend.host import HostFlight
from rankwise._torch.work import BaseWork


class Work(BaseWork[HostFlight | GpuFlight]):
    #: Set while its batch is open.
    start_batch: Callable[[], object] | None = None

    def wait(self, timeout: datetime.timedelta | None = None) -> bool:
        if self.start_batch is not None:
            self.start_batch()
        if self.flight is not None:
            self.flight.wait(max(timeout.total_seconds(), 0) if timeout else None)
        return True

    def _promise(self) -> torch.futures.Future[Any]:
        if self.start_batch is not None:
            self.start_batch()
        if self.flight is not None:
            return self.flight.promise(self._result)
        future: torch.futures.Future[Any] = torch.futures.Future()
        future.set_result(self._result)
        return future
