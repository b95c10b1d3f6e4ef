"""Finds which results of an operator depend on chosen elements of its arguments.

It runs the operator on copies, once as they are and once with those elements replaced, and compares
the results bit for bit. That needs no rule for each operator, and is exact for masks and indices.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._ops import OpOverload

from rankwise._sim.memory import allocation, tensors
from rankwise._sim.memory.operators import Operator, Role

#: Which elements of each argument, by its `id`.
Choice = Mapping[int, torch.Tensor]

# Two stand-ins, on either side of most thresholds. Integers stay valid as indices. Neighbours get
# different ones, or an argmax would not move, and so does an element that already has its own.
_FLOATS = (-1.375, 240.0)
_INTEGERS = (1, 0)
_SUMS_OF_INTEGERS = (torch.int32, torch.int64)


@dataclass
class Effect:
    changed: list[torch.Tensor | None] = field(default_factory=list)  # for each result
    computes: bool = False  # rather than only moving the elements
    raises: bool = False  # and with the stand-ins it does not


def _leaves(value: object) -> list[Any]:
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]


def _mapped(value: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    if isinstance(value, (list, tuple)):
        return [_mapped(item, change) for item in value]
    return change(value) if isinstance(value, torch.Tensor) else value


def _differs(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
        flat = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor).view(-1)
        return flat.view(torch.uint8).view(*tensor.shape, tensor.element_size())

    return (as_bytes(a) != as_bytes(b)).any(-1)


def _stand_ins(dtype: torch.dtype) -> list[torch.Tensor]:
    values = _FLOATS if dtype.is_floating_point or dtype.is_complex else _INTEGERS
    return [torch.tensor(value).to(dtype) for value in values]


def _replaced(tensor: torch.Tensor, chosen: torch.Tensor, attempt: int) -> torch.Tensor:
    first, second = _stand_ins(tensor.dtype)[:: -1 if attempt else 1]
    if tensor.dtype is torch.bool:
        return torch.where(chosen, tensor.view(torch.uint8) == 0, tensor)
    takes_first = torch.tensor(True)
    for dimension, extent in enumerate(reversed(tensor.shape)):
        takes_first = takes_first ^ (torch.arange(extent) % 2 == 1).view(-1, *[1] * dimension)
    takes_first = takes_first ^ ~_differs(tensor, torch.where(takes_first, first, second))
    return torch.where(chosen, torch.where(takes_first, first, second), tensor)


class Experiment:
    def __init__(
        self, func: OpOverload, operator: Operator, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        self._func = func
        self._operator = operator
        self._args = args
        self._kwargs = kwargs

    def results(self, returned: object) -> list[Any]:
        """What the real call gave and changed, in the order of `Effect.changed`."""
        return self._results(returned, self._args, self._kwargs)

    def _results(self, returned: object, args: Sequence[Any], kwargs: Any) -> list[Any]:
        used = self._operator.tensors(args, kwargs)
        return _leaves(returned) + [tensor for tensor, role in used if role is not Role.READ]

    def _run(self, replace: Choice, attempt: int) -> list[Any]:
        def copy(tensor: torch.Tensor) -> torch.Tensor:
            if not tensors.has_elements(tensor):
                return tensor.clone()
            chosen = replace.get(id(tensor))
            values = tensor if chosen is None else _replaced(tensor, chosen, attempt)
            return torch.empty_like(tensor).copy_(values)  # one layout, so one rounding

        args = _mapped(self._args, copy)
        kwargs = {name: _mapped(value, copy) for name, value in self._kwargs.items()}
        generator = kwargs.get("generator") or torch.default_generator
        state = generator.get_state() if self._operator.is_random else None
        try:
            return self._results(self._func(*args, **kwargs), args, kwargs)
        finally:
            if state is not None:
                generator.set_state(state)

    def effects(self, choices: Sequence[Choice]) -> list[Effect]:
        """The effect of each choice by itself. Call it before the operator has run."""
        # Zeros, since some operators leave parts of their results unwritten.
        with tensors.Unwatched(allocation.ZEROS):
            if self._operator.is_comparison and not self._kwargs:
                return [self._effect_on_comparison(choice) for choice in choices]
            effects = [Effect() for _ in choices]
            for attempt in range(2):
                try:
                    baseline = self._run(_union(choices), attempt)
                except Exception:
                    continue
                for index, effect in enumerate(effects):
                    # One NaN would hide another, so the other choices stay replaced.
                    others = _union([*choices[:index], *choices[index + 1 :]])
                    try:
                        self._compare(baseline, self._run(others, attempt), choices[index], effect)
                    except Exception:
                        effect.raises = True
                if all(_is_float(result) or result is None for result in baseline):
                    break
            return effects

    def _effect_on_comparison(self, choice: Choice) -> Effect:
        """No two stand-ins could find out whether an element equals some label."""
        shape = torch.broadcast_shapes(*(tensor.shape for tensor in tensors.among(self._args)))
        changed = torch.zeros(shape, dtype=torch.bool)
        for chosen in choice.values():
            changed |= chosen
        return Effect([changed], computes=bool(changed.any()))

    def touches(self, tensor: torch.Tensor, chosen: torch.Tensor, *, writes: bool) -> bool:
        """Whether the operator reads, or else changes, a chosen element of this argument."""
        choice = {id(tensor): chosen}
        if not writes:
            (effect,) = self.effects([choice])
            return effect.computes or any(each is not None for each in effect.changed)
        try:
            after = self._run(choice, 0)[-1]
        except Exception:
            return False  # the real call will say why
        return bool((_differs(after, _replaced(tensor, chosen, 0)) & chosen).any())

    def _compare(
        self, baseline: list[Any], actual: list[Any], choice: Choice, effect: Effect
    ) -> None:
        effect.changed = effect.changed or [None] * len(actual)
        used = self._operator.tensors(self._args, self._kwargs)
        sources = [tensor[choice[id(tensor)]] for tensor, _ in used if id(tensor) in choice]
        for index, (expected, result) in enumerate(zip(baseline, actual, strict=True)):
            if not isinstance(result, torch.Tensor):
                effect.computes |= repr(result) != repr(expected)
            elif not tensors.has_elements(result) or result.shape != expected.shape:
                effect.computes |= not result.is_nested and result.shape != expected.shape
            elif (changed := _differs(result, expected)).any():
                effect.computes |= not _are_copies(expected[changed], result[changed], sources)
                earlier = effect.changed[index]
                effect.changed[index] = changed if earlier is None else earlier | changed


def _are_copies(stand_ins: torch.Tensor, own: torch.Tensor, sources: list[torch.Tensor]) -> bool:
    """Whether some elements of a result, in its two versions, are just those of the sources."""
    is_copy = torch.zeros(stand_ins.shape, dtype=torch.bool)
    for value in (value for source in sources for value in _stand_ins(source.dtype)):
        is_copy |= ~_differs(stand_ins, value.to(own.dtype).expand(own.shape))
    if own.dtype in _SUMS_OF_INTEGERS and is_copy.all():
        # A sum of 0 and 1 looks like a copy, and the true values tell them apart.
        is_copy = torch.isin(own, torch.cat([source.to(own.dtype) for source in sources]))
    return bool(is_copy.all())


def _is_float(result: object) -> bool:
    return isinstance(result, torch.Tensor) and result.is_floating_point()


def _union(choices: Sequence[Choice]) -> Choice:
    union: dict[int, torch.Tensor] = {}
    for choice in choices:
        for key, chosen in choice.items():
            union[key] = union[key] | chosen if key in union else chosen
    return union
