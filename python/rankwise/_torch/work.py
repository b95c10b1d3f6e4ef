"""The handle that torch.distributed hands to the program."""

from typing import Any, Generic, Protocol, TypeVar

import torch
import torch.distributed as dist

from rankwise._errors import Error


class BackendError(Error, dist.DistBackendError):
    """A failure that ends the group, which code written for PyTorch's backends catches too."""


class Pending(Protocol):
    """Calls that were started together."""

    @property
    def error(self) -> BaseException | None: ...

    def test(self) -> bool: ...


_Flight = TypeVar("_Flight", bound=Pending)


class BaseWork(dist.Work, Generic[_Flight]):
    def __init__(self, result: list[torch.Tensor], source: int = -1) -> None:
        dist.Work.__init__(self)
        self.flight: _Flight | None = None  # None while its batch is still open
        self._result = result
        self._source = source
        self._future: torch.futures.Future[Any] | None = None

    def _promise(self) -> torch.futures.Future[Any]:
        raise NotImplementedError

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
            self._future = self._promise()
        return self._future

    def result(self) -> list[torch.Tensor]:
        return self._result

    def source_rank(self) -> int:
        return self._source

    _source_rank = source_rank
