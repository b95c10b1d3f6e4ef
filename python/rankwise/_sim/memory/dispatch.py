"""Checks each operator against the holds, and carries marks from its arguments to its results."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from rankwise._sim.memory import holds, marks, operators, tensors
from rankwise._sim.memory.dependence import Experiment
from rankwise._sim.memory.operators import Operator, Role

# Each origin costs a run of the operator. Beyond this many, they are blamed on the last.
_MOST_ORIGINS = 6

_Used = Sequence[tuple[torch.Tensor, Role]]


class Watcher(TorchDispatchMode):
    """Entered for the length of one call whose arguments need it."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default would import all of Dynamo

    def __enter__(self) -> "Watcher":
        torch._C._push_on_torch_dispatch_stack(self)
        return self

    def __exit__(self, *error: object) -> None:
        torch._C._pop_torch_dispatch_stack(None)

    def __torch_dispatch__(
        self,
        func: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if not isinstance(func, OpOverload):
            return func(*args, **kwargs)
        if any(hasattr(kind, "__tensor_flatten__") for kind in types):
            return NotImplemented  # it comes back here with the tensors that are inside
        if any(map(tensors.is_wrapper, tensors.among(args))):
            return func(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            return self._call(func, args, kwargs)

    def _call(self, func: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        operator = operators.describe(func)
        if operator.parts is not None and _are_ordinary(args):
            with self:
                return func._op_dk(operator.parts, *args, **kwargs)
        used = list(operator.tensors(args, kwargs))
        if holds.held:
            _check_holds(Experiment(func, operator, args, kwargs), operator, used)
        marked = [t for t, role in used if role is not Role.OVERWRITTEN and marks.any_in(t)]
        if marked:
            return _call_with_marks(func, operator, args, kwargs, marked)
        returned = func(*args, **kwargs)
        for tensor, role in used:
            if role is Role.OVERWRITTEN:
                marks.write(tensor, None)
        return returned


def _are_ordinary(args: Sequence[Any]) -> bool:
    """Whether the CPU's kernel is the one that the dispatcher would pick."""
    found = list(tensors.among(args))
    return bool(found) and all(
        t.is_cpu and t.layout is torch.strided and not (t.is_nested or t.is_quantized)
        for t in found
    )


def _check_holds(experiment: Experiment, operator: Operator, used: _Used) -> None:
    for tensor, role in used:
        writes = role in (Role.UPDATED, Role.OVERWRITTEN)
        for hold in holds.against(tensor, writes=writes):
            if operator.is_selective:
                with tensors.Unwatched():
                    shared = holds.elements_under(hold, tensor)
                    if not experiment.touches(tensor, shared, writes=writes):
                        continue
            holds.report(hold, operator.name, writes=writes)
            return


def _call_with_marks(
    func: OpOverload,
    operator: Operator,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    marked: Sequence[torch.Tensor],
) -> Any:
    with tensors.Unwatched():
        found = {id(tensor): marks.read(tensor) for tensor in marked}
    if operator.name in ("copy_", "clone", "to"):
        returned = func(*args, **kwargs)
        with tensors.Unwatched():
            marks.write(returned, found[id(marked[0])])
        return returned

    experiment = Experiment(func, operator, args, kwargs)
    with tensors.Unwatched():
        origins = sorted({mark for each in found.values() for mark in marks.distinct(each)})
        origins.sort(key=marks.was_received)
        origins, rest = origins[:_MOST_ORIGINS], torch.tensor(origins[_MOST_ORIGINS - 1 :])
        choices = [{key: each == origin for key, each in found.items()} for origin in origins]
        if len(rest) > 1:
            choices[-1] = {key: torch.isin(each, rest) for key, each in found.items()}
    effects = dict(zip(origins, experiment.effects(choices), strict=True))
    for origin, effect in list(effects.items()):
        if effect.raises or (effect.computes and marks.was_received(origin)):
            marks.report_use(origin, operator.name, "computes with")
            del effects[origin]  # said once is enough

    returned = func(*args, **kwargs)
    with tensors.Unwatched():
        for index, result in enumerate(experiment.results(returned)):
            if not isinstance(result, torch.Tensor) or not tensors.has_elements(result):
                continue
            carried = None
            for origin, effect in effects.items():
                changed = effect.changed[index] if effect.changed else None
                if changed is not None and changed.shape == result.shape:
                    if carried is None:
                        carried = torch.zeros(result.shape, dtype=torch.int32)
                    carried.masked_fill_(changed, origin)
            marks.write(result, carried)
    return returned
