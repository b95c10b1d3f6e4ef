"""Futures of pending work.

No thread runs behind a rank, so its own completes them, wherever it would wait for one. Blocking as
soon as a future is asked for would be simpler, but would invent deadlocks.
"""

from collections.abc import Callable
from typing import Any

import torch

from rankwise._patching import wrap
from rankwise._sim.distributed.flight import Flight

# The flights that owe a future, in order, each with that future and those chained to it.
_owing: dict[Flight, list[Any]] = {}


def promise(flight: Flight | None, result: object) -> torch.futures.Future[Any]:
    future: torch.futures.Future[Any] = torch.futures.Future()
    if flight is None or flight.landed:
        future.set_result(result)
        return future

    def keep() -> None:
        _owing.pop(flight, None)
        if flight.error is None:
            future.set_result(result)
        else:
            future.set_exception(flight.error)

    flight.on_landing.append(keep)
    _owing.setdefault(flight, []).append(future)
    if torch._C._current_graph_task_id() == -1:
        return future
    # DDP waits for its buckets in C++, in a callback that it queues after this one.
    if torch._C._current_autograd_node() is not None:
        torch.autograd.Variable._execution_engine.queue_callback(flight.wait)
    else:
        flight.wait()  # the callbacks are running already
    return future


def is_owed_by(flight: Flight) -> bool:
    return flight in _owing


def _sources(future: object) -> list[Flight]:
    return [flight for flight, owed in list(_owing.items()) if any(f is future for f in owed)]


def _live() -> list[Flight]:
    for flight in [flight for flight in list(_owing) if flight.error is not None]:
        while flight.on_landing:  # it was aborted
            flight.on_landing.pop(0)()
    return [flight for flight in list(_owing) if not flight.landed]


def install() -> None:
    is_done = torch._C.Future.done

    def complete(original: Callable[..., Any], future: Any) -> Any:
        while (flights := _live()) and not is_done(future):
            (_sources(future) or flights)[0].wait()
        return original(future)

    # On NCCL a future counts as done at once, so reading its value is as good as waiting.
    wrap(torch._C.Future, "wait")(complete)
    wrap(torch._C.Future, "value")(complete)
    wrap(torch._C, "wait")(complete)

    @wrap(torch._C.Future, "done")
    def done(original: Callable[..., bool], future: Any) -> bool:
        if not original(future):
            for flight in _sources(future) or _live():
                flight.test()
        return original(future)

    @wrap(torch._C.Future, "then")
    def then(original: Callable[..., Any], future: Any, callback: Any) -> Any:
        chained = original(future, callback)
        for flight in _sources(future):
            _owing.get(flight, []).append(chained)
        return chained
