"""The memory that pending operations are using."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from rankwise import _sites
from rankwise._patching import wrap
from rankwise._sim import findings, native
from rankwise._sim.memory import tensors

RACE_NOTE = "on a real backend the result would depend on timing"


@dataclass(eq=False)
class Hold:
    tensor: torch.Tensor
    writes: bool
    call: findings.Row
    owner: Any

    def __post_init__(self) -> None:
        self.storage = tensors.storage_of(self.tensor)
        self.view = tensors.view_of(self.tensor)


#: By the address of the storage. Lists are replaced, not changed, as other threads read them.
held: dict[int, list[Hold]] = {}


def add(hold: Hold) -> None:
    held[hold.storage] = [*held.get(hold.storage, ()), hold]


def remove(hold: Hold) -> None:
    if others := [other for other in held[hold.storage] if other is not hold]:
        held[hold.storage] = others
    else:
        del held[hold.storage]


def against(tensor: torch.Tensor, *, writes: bool) -> Iterator[Hold]:
    """The holds that reading or writing all of `tensor` would break."""
    candidates = held.get(tensors.storage_of(tensor)) if not tensors.is_wrapper(tensor) else None
    if candidates and tensors.has_elements(tensor):
        view = tensors.view_of(tensor)
        for hold in candidates:
            if (writes or hold.writes) and native.quick.rwpy_overlap(view, hold.view, None):
                yield hold


def elements_under(hold: Hold, tensor: torch.Tensor) -> torch.Tensor:
    shared = torch.zeros(tensor.shape, dtype=torch.bool)
    native.quick.rwpy_overlap(tensors.view_of(tensor), hold.view, shared.data_ptr())
    return shared


def report(hold: Hold, op: str, *, writes: bool) -> None:
    if writes:
        kind, deed = "write-in-flight", "writes a tensor"
    else:
        kind, deed = "read-before-wait", "reads the output"
    message = f"{op} {deed} of {hold.call.op} before its wait()"
    rows = [findings.Row(op, _sites.here(), "writes" if writes else "reads"), hold.call]
    findings.report(kind, message, rows, RACE_NOTE)


def check(tensor: torch.Tensor, op: str, *, writes: bool) -> None:
    for hold in against(tensor, writes=writes):
        report(hold, op, writes=writes)
        return


def install() -> None:
    @wrap(torch.UntypedStorage, "resize_")
    def resize(original: Callable[..., Any], storage: torch.UntypedStorage, size: int) -> Any:
        # FSDP frees by streams, which are not simulated, so only the user's own code is judged.
        if held and size != storage.nbytes() and _sites.caller_is_user():
            for hold in held.get(storage.data_ptr(), [])[:1]:
                report(hold, "resize_", writes=True)
        return original(storage, size)
