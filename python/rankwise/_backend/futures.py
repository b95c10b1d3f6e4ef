"""Futures of calls on CPU tensors."""

import queue
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from rankwise import _sites

if TYPE_CHECKING:
    from rankwise._backend.host import HostFlight

_Task = Callable[[], Exception | None]


class Keeper:
    """A thread that waits for one communicator's flights in turn, and runs their callbacks."""

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[_Task | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        #: What needs no thread, which would compete with the backward pass for the GIL.
        self.left_to_backward: list[_Task] = []

    def finish_backward(self) -> None:
        """Takes all, as DDP may finish in a nested pass, before the callbacks of an outer one."""
        tasks, self.left_to_backward = self.left_to_backward, []
        for error in filter(None, [task() for task in tasks]):
            raise error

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

    def keep() -> Exception | None:
        try:
            flight.wait()
        except Exception as error:
            future.set_exception(error)
            return error
        future.set_result(result)
        return None

    # DDP waits in C++, where an error would lose its type, in a callback that it queues after ours.
    in_backward = torch._C._current_autograd_node() is not None
    engine = torch.autograd.Variable._execution_engine
    if in_backward and _sites.caller_is_autograd():
        keeper.left_to_backward.append(keep)  # no Python code has this future to wait for sooner
        engine.queue_callback(keeper.finish_backward)
    elif flight.has_landed or keeper.is_current():
        keep()  # a callback that waited for the keeper would wait for itself
    else:
        keeper.add(keep)
        if in_backward:
            engine.queue_callback(flight.wait)
    return future
