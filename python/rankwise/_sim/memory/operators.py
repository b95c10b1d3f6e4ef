"""What an operator does with its arguments, from its schema."""

import enum
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._C import DispatchKey
from torch._ops import OpOverload

from rankwise._sim.memory import tensors


class Role(enum.Enum):
    READ = enum.auto()
    UPDATED = enum.auto()
    OVERWRITTEN = enum.auto()
    MAYBE_UPDATED = enum.auto()  # as batch norm's statistics are, though no schema says so


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Schemas do not say which tensors serve only for their shape, or are written without being read.
_TOUCH_NO_VALUES = _names("""
    empty_like zeros_like ones_like full_like rand_like randn_like randint_like new_empty
    new_empty_strided new_zeros new_ones new_full _new_zeros_with_same_feature_meta set_ resize_
    resize_as_ _resize_output_ _unsafe_view unsafe_split unsafe_split_with_sizes is_same_size
    is_set_to is_pinned is_contiguous record_stream size stride numel dim storage_offset
    _has_same_storage_numel _has_compatible_shallow_copy_type
""")
_OVERWRITE_FIRST = _names("""
    copy_ fill_ zero_ normal_ uniform_ random_ bernoulli_ exponential_ geometric_ cauchy_
    log_normal_ _foreach_copy_ _foreach_zero_
""")
_USE_CHOSEN_ELEMENTS = _names("""
    index index_select gather take embedding masked_select where index_put_ _index_put_impl_ put_
    index_copy_ index_add_ index_fill_ index_reduce_ scatter_ scatter_add_ scatter_reduce_
    masked_fill_ masked_scatter_
""")


_FAMILIAR_NAMES = {"_local_scalar_dense": "item", "_to_copy": "to"}


@dataclass(frozen=True)
class Operator:
    name: str
    roles: tuple[tuple[str, Role], ...]  # of the arguments, in order; empty if it touches no values
    parts: DispatchKey | None  # the kernel to watch instead, if it is made of other operators
    is_selective: bool  # it may use only some elements of its arguments
    is_random: bool
    is_comparison: bool

    def tensors(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Iterator[tuple[torch.Tensor, Role]]:
        for index, (name, role) in enumerate(self.roles):
            for tensor in tensors.among(args[index] if index < len(args) else kwargs.get(name)):
                yield tensor, role


def _kernel_of_parts(func: OpOverload) -> DispatchKey | None:
    def has(key: DispatchKey) -> bool:
        return torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), key)

    if func.namespace == "c10d" or not torch._C._dispatch_has_kernel(func.name()):
        return None
    keys = (
        DispatchKey.CPU,
        DispatchKey.CompositeExplicitAutograd,
        DispatchKey.CompositeExplicitAutogradNonFunctional,
        DispatchKey.CompositeImplicitAutograd,
    )
    key = next(filter(has, keys), None)
    return key if func.namespace != "aten" or key == keys[-1] else None


@functools.cache
def describe(func: OpOverload) -> Operator:
    name = func.overloadpacket.__name__
    roles = []
    for index, argument in enumerate(func._schema.arguments):
        role = Role.MAYBE_UPDATED if argument.name.startswith("running_") else Role.READ
        if argument.alias_info is not None and argument.alias_info.is_write:
            overwritten = argument.is_out or (index == 0 and name in _OVERWRITE_FIRST)
            role = Role.OVERWRITTEN if overwritten else Role.UPDATED
        roles.append((argument.name, role))
    is_inert = (
        func.namespace != "aten"
        or func.is_view
        or torch.Tag.inplace_view in func.tags
        or name in _TOUCH_NO_VALUES
        or name.startswith("sym_")
    )
    return Operator(
        name=_FAMILIAR_NAMES.get(name, name),
        roles=() if is_inert else tuple(roles),
        parts=_kernel_of_parts(func),
        is_selective=name in _USE_CHOSEN_ELEMENTS,
        is_random=torch.Tag.nondeterministic_seeded in func.tags,
        is_comparison=name in _names("eq ne lt le gt ge"),
    )
