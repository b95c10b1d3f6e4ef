"""The handle that a simulated group hands to the program."""

from typing import Any

import torch

from rankwise._sim.distributed import futures
from rankwise._sim.distributed.flight import Flight
from rankwise._torch.work import BaseWork


class Work(BaseWork[Flight]):
    """Timeouts are ignored: a wait that cannot end is reported as the hang that it is."""

    def wait(self, timeout: object = None) -> bool:
        if self.flight is not None:
            self.flight.wait()
        return True

    def _promise(self) -> torch.futures.Future[Any]:
        return futures.promise(self.flight, self._result)
