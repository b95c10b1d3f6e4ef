"""The handle that torch.distributed hands to the program."""

from typing import Any

import torch
import torch.distributed as dist

from rankwise._sim.distributed import futures
from rankwise._sim.distributed.flight import Flight


class Work(dist.Work):
    """Timeouts are ignored: a wait that cannot end is reported as the hang that it is."""

    def __init__(self, result: list[torch.Tensor], source: int = -1) -> None:
        super().__init__()
        self.flight: Flight | None = None  # None while its batch is still open
        self._result = result
        self._source = source
        self._future: torch.futures.Future[Any] | None = None

    def wait(self, timeout: object = None) -> bool:
        if self.flight is not None:
            self.flight.wait()
        return True

    def synchronize(self) -> None:
        self.wait()

    def block_current_stream(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return self.flight is None or self.flight.test()

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> BaseException | None:
        return self.flight.error if self.flight is not None else None

    def get_future(self) -> torch.futures.Future[Any]:
        if self._future is None:
            self._future = futures.promise(self.flight, self._result)
        return self._future

    def result(self) -> list[torch.Tensor]:
        return self._result

    def source_rank(self) -> int:
        return self._source

    _source_rank = source_rank
