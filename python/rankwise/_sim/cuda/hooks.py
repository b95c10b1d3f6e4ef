"""What the rest of the simulator plugs into the simulated devices."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from rankwise._patching import HookMoved
from rankwise._sim.imports import when_imported

Function = Callable[..., Any]
Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Runner = Callable[[Function, Args, Kwargs], Any]


def _call(func: Function, args: Args, kwargs: Kwargs) -> Any:
    return func(*args, **kwargs)


@dataclass(frozen=True)
class Hooks:
    # Called once on each thread. The mode performs that thread's tensor operations through it.
    make_runner: Callable[[], Runner] = lambda: _call
    # Runs the autograd engine, which is handed over as a function of no arguments.
    run_backward: Callable[[Callable[[], Any]], Any] = lambda call: call()
    # The host waits for the device.
    synchronize: Callable[[], None] = lambda: None
    # The program asks whether a stream or an event is done, which it always is.
    on_query: Callable[[], None] = lambda: None
    # Told of each optional shim that this release of PyTorch has no place for.
    on_note: Callable[[str], None] = lambda note: None


@contextmanager
def optional(hooks: Hooks, feature: str) -> Iterator[None]:
    """Turn a moved hook into a note, for shims that most programs can do without."""
    try:
        yield
    except HookMoved as moved:
        hooks.on_note(f"{feature} may not work on simulated GPUs: {moved}")


def patch_on_import(
    hooks: Hooks, feature: str, module_name: str, patch: Callable[[ModuleType], None]
) -> None:
    """Apply an optional shim to a module if the program ever imports it."""

    def attempt(module: ModuleType) -> None:
        with optional(hooks, feature):
            patch(module)

    when_imported(module_name, attempt)
