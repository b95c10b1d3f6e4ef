"""What the calls need of a group and of its kind of array."""

import abc
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from rankwise._errors import UsageError

Array = Any
Counts = Sequence[int]
Map = Callable[[Array], Array]


class RefusalError(Exception):
    """What is wrong with this rank's arguments. Every rank gets to hear of it."""


class Form(NamedTuple):
    dtype: str
    device: str  # its type alone
    shape: tuple[int, ...]
    needs_grad: bool


class Medium(abc.ABC):
    """Its collectives split and join along the first dimension, take any strides, count in rows,
    and give new arrays. The ranks have agreed on their arguments."""

    rank: int
    size: int
    #: numpy or torch, for the functions that both have.
    library: Any

    @abc.abstractmethod
    def job_rank(self, rank: int) -> int: ...

    # ---- Arrays ----

    @abc.abstractmethod
    def form_of(self, array: object) -> Form:
        """Raises `RefusalError` for what cannot be sent."""

    def representatives(self, items: Sequence[Array]) -> Iterable[Array]:
        """Some of `items`, among which is each that differs from the rest in more than shape."""
        return items

    @abc.abstractmethod
    def blank(self, form: Form, shape: Sequence[int]) -> Array:
        """Zeros, on this rank's device of that type."""

    @abc.abstractmethod
    def joined(self, items: Sequence[Array]) -> Array:
        """The elements of one or more arrays, in one flat one."""

    @abc.abstractmethod
    def parted(self, flat: Array, shapes: Sequence[Sequence[int]]) -> list[Array]: ...

    @abc.abstractmethod
    def indices(self, values: object) -> Array:
        """As int64, where they can be sent. Raises `RefusalError` if they are no integers."""

    @abc.abstractmethod
    def rows_at(self, array: Array, indices: Array) -> Array: ...

    @abc.abstractmethod
    def converted(self, array: Array, dtype: Any) -> Array: ...

    # ---- Gradients ----

    def combined(self, parts: Array, op: str) -> Array:
        """Reduces the first dimension here, with a gradient."""
        raise NotImplementedError

    def records_gradients(self) -> bool:
        return False

    def linear(self, array: Array, forward: Map, adjoint: Map, obstacle: str | None) -> Array:
        """`forward(array)`, with a gradient. If there is an `obstacle`, asking for that fails."""
        raise NotImplementedError

    # ---- Collectives ----

    @abc.abstractmethod
    def share(self, own: bytes, lengths: Counts) -> bytes:
        """Everyone's bytes, joined."""

    @abc.abstractmethod
    def all_gather(self, array: Array, counts: Counts) -> Array: ...

    @abc.abstractmethod
    def all_to_all(self, array: Array, sent: Counts, received: Counts) -> Array: ...

    @abc.abstractmethod
    def broadcast(self, array: Array, root: int) -> Array: ...

    @abc.abstractmethod
    def all_reduce(self, array: Array, op: str) -> Array:
        """`op` is not "avg", and `array` not bool."""

    @abc.abstractmethod
    def reduce_scatter(self, array: Array, counts: Counts, op: str) -> Array: ...


def medium_for(group: object, name: str) -> Medium:
    """`name` is the call that the user made."""
    ours = sys.modules.get("rankwise._api.communicator")
    if ours is not None and isinstance(group, ours.Communicator):
        from rankwise._api.arrays import ArrayMedium

        return ArrayMedium(group, name)
    dist = sys.modules.get("torch.distributed")
    if dist is not None and dist.is_available():
        group = dist.group.WORLD if group is None else group
        if isinstance(group, dist.ProcessGroup):
            from rankwise._api.tensors import TensorMedium

            return TensorMedium(group, name)
        if isinstance(group, int) and group == dist.GroupMember.NON_GROUP_MEMBER:
            raise UsageError(f"{name} is called on a rank that is not in the group")
    problem = "no group" if group is None else f"a group of type {type(group).__name__}"
    raise UsageError(
        f"{name} has {problem}; for tensors call torch.distributed.init_process_group first, and "
        "for NumPy arrays pass group=rankwise.open()"
    )
