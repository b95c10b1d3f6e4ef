"""The public collectives.

Each takes tensors on a torch.distributed group, or NumPy arrays on a `Communicator`, and gives a
new one. Its gradient is that of the sum of all ranks' losses.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from rankwise._api.agreement import Agreement
from rankwise._api.medium import Array, Form, Medium, RefusalError, medium_for
from rankwise._uncompiled import uncompiled

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor
    from torch.distributed import ProcessGroup

    from rankwise._api.communicator import Communicator

    Group = ProcessGroup | Communicator | None

Data = TypeVar("Data", "Tensor", "NDArray[Any]")
Reduction = Literal["sum", "avg", "product", "min", "max"]

_FLOATS = ("float16", "bfloat16", "float32", "float64")
_COMPLEX = ("complex64", "complex128")
_INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
_REDUCIBLE = {
    "sum": ("bool", *_INTEGERS, *_FLOATS, *_COMPLEX),
    "avg": (*_FLOATS, *_COMPLEX),
    **dict.fromkeys(("product", "min", "max"), ("bool", *_INTEGERS, *_FLOATS)),
}
# Where these need a gradient, the parts are gathered and reduced here.
_NONLINEAR = ("product", "min", "max")


@overload
def all_gather(data: Data, *, group: Group = ..., return_counts: Literal[False] = ...) -> Data: ...
@overload
def all_gather(
    data: Data, *, group: Group = ..., return_counts: Literal[True]
) -> tuple[Data, list[int]]: ...
@uncompiled
def all_gather(data: Array, *, group: Group = None, return_counts: bool = False) -> Any:
    """Every rank's `data`, concatenated in rank order. First dimensions may differ.

    A zero-dimensional `data` is one row. `return_counts` adds the number of rows from each rank.
    """
    with _agreement("all_gather", group) as call:
        call.own.form = call.medium.form_of(data)
    counts = call.row_counts()
    whole = _gather(call, _as_rows(call, data), counts)
    return (whole, counts) if return_counts else whole


@overload
def all_gather_ragged(
    items: Sequence[Data], *, group: Group = ..., return_counts: Literal[False] = ...
) -> list[Data]: ...
@overload
def all_gather_ragged(
    items: Sequence[Data], *, group: Group = ..., return_counts: Literal[True]
) -> tuple[list[Data], list[int]]: ...
@uncompiled
def all_gather_ragged(items: Any, *, group: Group = None, return_counts: bool = False) -> Any:
    """Every rank's `items` in one list, in rank order. Lengths and shapes may differ.

    It takes three collectives at most, and the results are views of one buffer. `return_counts`
    adds the number of items from each rank.
    """
    with _agreement("all_gather_ragged", group) as call:
        medium = call.medium
        if not isinstance(items, Sequence):
            raise RefusalError(f"it is given a {type(items).__name__}; pass a list")
        call.own.form, call.own.details = _form_of_list(medium, items)
    shapes = [each.details for each in call.statements]
    gathered = []
    if call.forms:
        sizes = [sum(map(math.prod, own)) for own in shapes]
        flat = medium.joined(items) if items else medium.blank(call.forms[0], [0])
        gathered = medium.parted(_gather(call, flat, sizes), list(itertools.chain(*shapes)))
    return (gathered, list(map(len, shapes))) if return_counts else gathered


@uncompiled
def fetch_rows(
    rows: Data, indices: Tensor | NDArray[Any] | Sequence[int] | int, *, group: Group = None
) -> Data:
    """`all_gather(rows)[indices]`, though only the rows asked for move, and each of them once.

    Each rank passes indices of its own, of any shape, from 0 up. Gradients flow to the owners.
    """
    result: Data = _fetch_rows(rows, indices, group)
    return result


@overload
def broadcast(data: Data, root: int = ..., *, group: Group = ...) -> Data: ...
@overload
def broadcast(
    data: Tensor | None, root: int = ..., *, group: ProcessGroup | None = ...
) -> Tensor: ...
@overload
def broadcast(
    data: NDArray[Any] | None, root: int = ..., *, group: Communicator
) -> NDArray[Any]: ...
@uncompiled
def broadcast(data: Array, root: int = 0, *, group: Group = None) -> Any:
    """A copy of the `data` of `root`, which is a rank of the group.

    The others pass None, and get it on their current device if the root's is on a GPU. Data that
    they pass instead must have the root's dtype and shape, and is left as it is.
    """
    with _agreement("broadcast", group) as call:
        medium = call.medium
        root = _integer(root, "root")
        if not 0 <= root < medium.size:
            raise RefusalError(f"the root is {root} in a group of {medium.size}")
        call.own.setting = f"root {root}"
        if data is not None or root == medium.rank:
            call.own.form = medium.form_of(data)
    call.require_one_shape()
    form = call.forms[0]
    counts = [int(rank == root) for rank in range(medium.size)]

    def adjoint(gradient: Array) -> Array:
        total = medium.reduce_scatter(gradient[None], counts, "sum")
        return total[0] if root == medium.rank else medium.library.zeros_like(gradient)

    data = medium.blank(form, form.shape) if data is None else data
    return call.linear(data, lambda array: medium.broadcast(array, root), adjoint)


@uncompiled
def all_reduce(data: Data, op: Reduction = "sum", *, group: Group = None) -> Data:
    """Every rank's `data`, combined element by element."""
    with _agreement("all_reduce", group) as call:
        medium = call.medium
        _state_reduction(call, data, op)
    call.require_one_shape()
    if op in _NONLINEAR and call.needs_grad():
        return medium.combined(_gather(call, data[None], [1] * medium.size), op)  # type: ignore[no-any-return]

    def reduce(array: Array) -> Array:
        return _reduced(call, array, op, medium.all_reduce)

    return call.linear(data, reduce, reduce)  # type: ignore[no-any-return]


@uncompiled
def reduce_scatter(
    data: Data, op: Reduction = "sum", *, counts: Sequence[int] | None = None, group: Group = None
) -> Data:
    """This rank's share of the rows of `all_reduce(data, op)`.

    Rank r gets `counts[r]` rows. By default shares differ by one row at most, the longer first.
    """
    with _agreement("reduce_scatter", group) as call:
        medium = call.medium
        _state_reduction(call, data, op)
        call.own.details = shares = _shares(medium, data, counts)
    call.require_one_shape()
    call.require("count-mismatch", "counts", (tuple(each.details) for each in call.statements))
    rows = _as_rows(call, data)
    if op in _NONLINEAR and call.needs_grad():
        own = shares[medium.rank]
        parts = _exchange(call, rows, shares, [own] * medium.size)
        return medium.combined(parts.reshape(medium.size, own, *rows.shape[1:]), op)  # type: ignore[no-any-return]

    def forward(array: Array) -> Array:
        return _reduced(call, array, op, lambda a, how: medium.reduce_scatter(a, shares, how))

    def adjoint(gradient: Array) -> Array:
        return medium.all_gather(gradient / medium.size if op == "avg" else gradient, shares)

    return call.linear(rows, forward, adjoint)  # type: ignore[no-any-return]


@overload
def all_to_all(
    data: Data,
    counts: Sequence[int] | None = ...,
    *,
    group: Group = ...,
    return_counts: Literal[False] = ...,
) -> Data: ...
@overload
def all_to_all(
    data: Data,
    counts: Sequence[int] | None = ...,
    *,
    group: Group = ...,
    return_counts: Literal[True],
) -> tuple[Data, list[int]]: ...
@uncompiled
def all_to_all(
    data: Array,
    counts: Sequence[int] | None = None,
    *,
    group: Group = None,
    return_counts: bool = False,
) -> Any:
    """Sends the next `counts[r]` rows of `data` to rank r, and gives those received, in rank order.

    By default the rows are shared as in `reduce_scatter`. `return_counts` adds the number of rows
    from each rank, which are the `counts` that send them back.
    """
    with _agreement("all_to_all", group) as call:
        call.own.form = call.medium.form_of(data)
        call.own.details = sent = _shares(call.medium, data, counts)
    received = [each.details[call.medium.rank] for each in call.statements]
    result = _exchange(call, _as_rows(call, data), sent, received)
    return (result, received) if return_counts else result


def _agreement(name: str, group: object) -> Agreement:
    return Agreement(medium_for(group, name), name)


def _as_rows(call: Agreement, data: Array) -> Array:
    shape = (len(data) if data.ndim else 1, *call.row_shape())
    return data if data.shape == shape else data.reshape(shape)


def _gather(call: Agreement, rows: Array, counts: list[int]) -> Array:
    medium, counts = call.medium, counts.copy()  # the caller may get the list, and change it
    return call.linear(
        rows,
        lambda array: medium.all_gather(array, counts),
        lambda gradient: medium.reduce_scatter(gradient, counts, "sum"),
    )


def _exchange(call: Agreement, rows: Array, sent: list[int], received: list[int]) -> Array:
    medium, received = call.medium, received.copy()
    return call.linear(
        rows,
        lambda array: medium.all_to_all(array, sent, received),
        lambda gradient: medium.all_to_all(gradient, received, sent),
    )


def _fetch_rows(rows: Array, indices: object, group: object) -> Array:
    with _agreement("fetch_rows", group) as call:
        medium, library = call.medium, call.medium.library
        call.own.form = medium.form_of(rows)
        asked = medium.indices(indices)
        wanted, places = library.unique(asked.reshape(-1), return_inverse=True)
        call.own.details = [int(wanted[0]), int(wanted[-1])] if len(wanted) else []
    rows = _as_rows(call, rows)
    starts = [0, *itertools.accumulate(call.row_counts())]
    for rank, each in enumerate(call.statements):
        for index in each.details:
            if not 0 <= index < starts[-1]:
                call.refuse(rank, f"the index {index} is out of range for {starts[-1]} rows")

    edges = library.searchsorted(wanted, medium.indices(starts))
    demand, one_each = edges[1:] - edges[:-1], [1] * medium.size
    received, sent = demand.tolist(), medium.all_to_all(demand, one_each, one_each).tolist()
    own = medium.all_to_all(wanted, received, sent) - starts[medium.rank]
    fetched = _exchange(call, medium.rows_at(rows, own), sent, received)
    return medium.rows_at(fetched, places).reshape((*asked.shape, *rows.shape[1:]))


def _form_of_list(medium: Medium, items: Sequence[Array]) -> tuple[Form | None, list[Any]]:
    if not items:
        return None, []
    forms = map(medium.form_of, medium.representatives(items))
    dtypes, devices, _, needs_grad = zip(*forms, strict=True)
    for values, subject in ((dtypes, "dtype"), (devices, "device")):
        if len(set(values)) > 1:
            mixed = " and ".join(sorted(set(values)))
            raise RefusalError(f"its list mixes {mixed}; give the items one {subject}")
    form = Form(dtypes[0], devices[0], (len(items),), any(needs_grad))
    return form, [item.shape for item in items]


def _integer(value: Any, role: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise RefusalError(f"the {role} is {value!r}; pass an integer") from None


def _shares(medium: Medium, data: Array, counts: Any) -> list[int]:
    total = len(data) if data.ndim else 1
    if counts is None:
        least, spare = divmod(total, medium.size)
        return [least + (rank < spare) for rank in range(medium.size)]
    counts = counts.tolist() if hasattr(counts, "tolist") else counts
    if not isinstance(counts, Sequence):
        raise RefusalError(f"the counts are {counts!r}; pass a list with one for each rank")
    shares = [_integer(count, "count") for count in counts]
    if len(shares) != medium.size or min(shares) < 0 or sum(shares) != total:
        raise RefusalError(f"its {total} rows are split as {shares} among {medium.size} ranks")
    return shares


def _state_reduction(call: Agreement, data: Array, op: object) -> None:
    call.own.form = form = call.medium.form_of(data)
    if not isinstance(op, str) or op not in _REDUCIBLE:
        raise RefusalError(f"the op is {op!r}; use one of {', '.join(map(repr, _REDUCIBLE))}")
    if form.dtype not in _REDUCIBLE[op]:
        raise RefusalError(f"{op} is not supported for {form.dtype}; convert to a type that has it")
    call.own.setting = op


def _reduced(call: Agreement, array: Array, op: str, reduce: Any) -> Array:
    library = call.medium.library
    if call.forms[0].dtype == "bool":
        flags = reduce(array.view(library.uint8), "max" if op in ("sum", "max") else "min")
        return flags.view(array.dtype)
    if op != "avg":
        return reduce(array, op)
    is_narrow = call.forms[0].dtype == "float16"  # whose sum overflows long before its mean
    result = reduce(call.medium.converted(array, library.float32) if is_narrow else array, "sum")
    result /= call.medium.size
    return call.medium.converted(result, library.float16) if is_narrow else result
