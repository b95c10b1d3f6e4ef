"""The handle that a simulated group hands to the program."""

import datetime
from typing import Any

import torch

from rankwise._sim.distributed import futures
from rankwise._sim.distributed.flight import Flight
from rankwise._torch.work import BaseWork


class Work(BaseWork[Flight]):
    """Only an injected fault makes a wait time out. Any other that cannot end is a hang."""

    def wait(self, timeout: object = None) -> bool:
        if self.flight is None:
            return True
        if isinstance(timeout, datetime.timedelta) and timeout and not self.flight.landed:
            with self.flight.communicator.waiting_at_most(timeout):
                self.flight.wait_quietly()
        self.flight.wait()
        return True

    def _promise(self) -> torch.futures.Future[Any]:
        return futures.promise(self.flight, self._result)
