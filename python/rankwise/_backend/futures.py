"""Futures of calls on CPU tensors."""

import queue
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from rankwise._backend.host import HostFlight

_Task = Callable[[], None]


class Keeper:
    """A thread that waits for one communicator's flights in turn, and runs their callbacks."""

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[_Task | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()

    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def add(self, task: _Task) -> None:
        with self._starting:
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="rankwise", daemon=True)
                self._thread.start()
        self._tasks.put(task)

    def stop(self) -> None:
        if self._thread is not None and not self.is_current():
            self._tasks.put(None)
            self._thread.join()
            self._thread = None

    def _run(self) -> None:
        while (task := self._tasks.get()) is not None:
            task()
            del task  # and with it the tensors


def promise(flight: "HostFlight", result: object, keeper: Keeper) -> torch.futures.Future[Any]:
    future: torch.futures.Future[Any] = torch.futures.Future()

    def keep() -> None:
        try:
            flight.wait()
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(result)

    def keep_or_raise() -> None:
        keep()
        future.wait()

    # DDP waits in C++, where an error would lose its type, in a callback that it queues after ours.
    in_backward = torch._C._current_autograd_node() is not None
    engine = torch.autograd.Variable._execution_engine
    if flight.place.via == "backward" and in_backward:
        engine.queue_callback(keep_or_raise)  # no Python code holds this future, so none waits
    elif flight.has_landed or keeper.is_current():
        keep()  # a callback that waited for the keeper would wait for itself
    else:
        keeper.add(keep)
        if in_backward:
            engine.queue_callback(flight.wait)
    return future
