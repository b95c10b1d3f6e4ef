"""NumPy arrays on a `Communicator`."""

import contextlib
import ctypes
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankwise import _capi, _core, _sites
from rankwise._api.communicator import Communicator
from rankwise._api.medium import Counts, Form, Medium, RefusalError
from rankwise._capi import Kind, pack_buffer, pack_op
from rankwise._core import lasting, lib

Array = NDArray[Any]


def _dense(array: Array) -> Array:
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _elements(array: Array, rows: Counts) -> list[int]:
    width = math.prod(array.shape[1:])
    return [count * width for count in rows]


def _buffer(array: Array, address: int, memory: int) -> bytes:
    # Complex numbers are only ever summed, which their parts can be.
    dtype = array.real.dtype
    name, count = dtype.name, array.size * (array.itemsize // dtype.itemsize)
    code = _capi.DTYPES.get(name, _capi.OPAQUE)
    return pack_buffer(address, count, 0, 0, code, memory, 0, dtype.itemsize, lasting(name))


class ArrayMedium(Medium):
    library = np

    def __init__(self, group: Any, name: str) -> None:
        self._group: Communicator = group
        self._name = name
        self._place = _sites.here()
        self.rank, self.size = group.rank, group.size

    def job_rank(self, rank: int) -> int:
        return self._group.world_rank(rank)

    # ---- Arrays ----

    def form_of(self, array: object) -> Form:
        if not isinstance(array, (np.ndarray, np.generic)):
            given = "None" if array is None else f"a {type(array).__name__}"
            raise RefusalError(f"it is given {given}; a Communicator takes dense NumPy arrays")
        if hasattr(array, "mask"):
            raise RefusalError("it is given a masked array; send its data and its mask")
        dtype = array.dtype
        if dtype.kind not in "biufcmMSU" or dtype.itemsize == 0:
            raise RefusalError(f"the dtype {dtype} is not supported; use numbers, times or strings")
        name = dtype.str[1:] if dtype.kind in "SU" else dtype.name
        return Form(name, "cpu", array.shape, False)

    def blank(self, form: Form, shape: Sequence[int]) -> Array:
        return np.zeros(shape, form.dtype)

    def joined(self, items: Sequence[Array]) -> Array:
        return np.concatenate(items, axis=None)

    def parted(self, flat: Array, shapes: Sequence[Sequence[int]]) -> list[Array]:
        edges = itertools.pairwise([0, *itertools.accumulate(map(math.prod, shapes))])
        return [flat[a:b].reshape(shape) for (a, b), shape in zip(edges, shapes, strict=True)]

    def indices(self, values: Any) -> Array:
        try:
            array = np.asarray(values)
        except (TypeError, ValueError) as error:
            raise RefusalError(f"its indices are no 64-bit integers ({error})") from None
        if array.dtype.kind not in "iu" and array.size > 0:
            raise RefusalError(f"its indices are {array.dtype}; pass int64 ones")
        if array.dtype == np.uint64 and array.max(initial=0) >= 1 << 63:
            raise RefusalError(f"the index {array.max()} is out of range")
        return array.astype(np.int64)

    def rows_at(self, array: Array, indices: Array) -> Array:
        return array[indices]

    def converted(self, array: Array, dtype: Any) -> Array:
        return np.asarray(array, dtype)

    # ---- Collectives ----

    def share(self, own: bytes, lengths: Counts) -> bytes:
        return self.all_gather(np.frombuffer(own, np.uint8), lengths).tobytes()

    def all_gather(self, array: Array, counts: Counts) -> Array:
        return self._run(Kind.ALL_GATHER_V, array, sum(counts), received=counts)

    def all_to_all(self, array: Array, sent: Counts, received: Counts) -> Array:
        return self._run(Kind.ALL_TO_ALL_V, array, sum(received), sent, received)

    def broadcast(self, array: Array, root: int) -> Array:
        return self._run(Kind.BROADCAST, array, root=root)

    def all_reduce(self, array: Array, op: str) -> Array:
        return self._run(Kind.ALL_REDUCE, array, op=op)

    def reduce_scatter(self, array: Array, counts: Counts, op: str) -> Array:
        return self._run(Kind.REDUCE_SCATTER_V, array, counts[self.rank], counts, op=op)

    def _run(
        self,
        kind: Kind,
        array: Array,
        rows: int | None = None,
        sent: Counts = (),
        received: Counts = (),
        root: int = 0,
        op: str = "sum",
    ) -> Array:
        """The result has `rows` rows, or else the shape of `array`."""
        array, place = _dense(array), self._place
        result = np.zeros(array.shape if rows is None else (rows, *array.shape[1:]), array.dtype)
        parts = 2 if array.dtype.kind == "c" else 1
        counts = [np.array(_elements(array, each), np.uint64) * parts for each in (sent, received)]
        with contextlib.ExitStack() as scope:
            descriptor = pack_op(
                kind,
                self._stage(array, scope, is_output=False),
                self._stage(result, scope, is_output=True),
                input_counts=counts[0].ctypes.data if sent else 0,
                output_counts=counts[1].ctypes.data if received else 0,
                part_count=len(sent or received),
                peer=root,
                reduce=_capi.REDUCTIONS[op.upper()],
                name=lasting(f"rankwise.{self._name}"),
                file=lasting(place.file) if place.file else 0,
                line=place.line,
            )
            self._group._run(descriptor, place)
        return result

    def _stage(self, array: Array, scope: contextlib.ExitStack, *, is_output: bool) -> bytes:
        """The buffer for `array`, which on a GPU backend is a copy that ends with `scope`."""
        group, site = self._group, self._place.site()
        if not group._is_on_device:
            return _buffer(array, array.ctypes.data, _capi.MEMORY_UNSTATED)
        on_host, copy = _buffer(array, array.ctypes.data, _capi.MEMORY_HOST), ctypes.c_void_p()
        _core.check(lib.rw_array_create(group._open_handle(), on_host, copy, site))
        scope.callback(lib.rw_array_free, copy)
        on_device = bytes(lib.rw_array_buffer(copy).contents)

        def copy_back(failure: object, *_: object) -> None:
            if failure is None:
                _core.check(lib.rw_array_copy(copy, on_host, on_device, site))

        if is_output:
            scope.push(copy_back)
        else:
            _core.check(lib.rw_array_copy(copy, on_device, on_host, site))
        return on_device
