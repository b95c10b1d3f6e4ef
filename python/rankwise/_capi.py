"""The parts of rankwise.h and types.h that the package uses, for ctypes."""

import ctypes
import enum
from ctypes import (
    POINTER,
    c_char_p,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any


class Kind(enum.IntEnum):
    SEND = 1
    RECV = 2
    BARRIER = 3
    BROADCAST = 4
    REDUCE = 5
    ALL_REDUCE = 6
    GATHER = 7
    SCATTER = 9
    ALL_GATHER_V = 13
    REDUCE_SCATTER_V = 15
    ALL_TO_ALL_V = 16


REDUCTIONS = {"SUM": 0, "PRODUCT": 1, "MIN": 2, "MAX": 3, "AVG": 4, "BAND": 5, "BOR": 6, "BXOR": 7}
DTYPES = {
    "bool": 1,
    "int8": 2,
    "uint8": 3,
    "int16": 4,
    "uint16": 5,
    "int32": 6,
    "uint32": 7,
    "int64": 8,
    "uint64": 9,
    "float16": 10,
    "bfloat16": 11,
    "float32": 12,
    "float64": 13,
    "float8_e4m3fn": 14,
    "float8_e5m2": 15,
}
OPAQUE = 16
FLAG_BOOKKEEPING = 1
MAX_TAG = (1 << 28) - 1


class Site(ctypes.Structure):
    _fields_ = (("file", c_void_p), ("line", c_uint32))


class Buffer(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("count", c_uint64),
        ("shape", POINTER(c_int64)),
        ("ndim", c_uint32),
        ("dtype", c_int32),
        ("memory", c_int32),
        ("device", c_int32),
        ("element_size", c_uint64),
        ("type_name", c_void_p),
    )


class Op(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("kind", c_int32),
        ("input", Buffer),
        ("output", Buffer),
        ("input_counts", POINTER(c_uint64)),
        ("output_counts", POINTER(c_uint64)),
        ("items", c_void_p),
        ("indices", POINTER(c_int64)),
        ("part_count", c_uint64),
        ("item_count", c_uint64),
        ("index_count", c_uint64),
        ("peer", c_int32),
        ("reduce", c_int32),
        ("tag", c_uint32),
        ("flags", c_uint32),
        ("stream", c_void_p),
        ("label", c_char_p),
        ("name", c_void_p),
        ("via", c_void_p),
        ("site", Site),
        ("group_id", c_uint64),
        ("sequence", c_uint64),
        ("batch", c_uint64),
    )


def declare(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> None:
    function = getattr(library, name)
    function.restype = result
    function.argtypes = arguments


def declare_api(library: ctypes.CDLL) -> None:
    error = handle = c_void_p
    declare(library, "rw_intern", c_void_p, c_char_p)
    declare(library, "rw_error_message", c_char_p, error)
    declare(library, "rw_error_free", None, error)
    declare(library, "rw_comm_close", None, handle)
    declare(library, "rw_comm_abort", None, handle)
    declare(library, "rw_submit", error, handle, POINTER(Op), POINTER(handle))
    declare(library, "rw_batch_create", error, POINTER(handle))
    declare(library, "rw_batch_add", error, handle, handle, POINTER(Op))
    declare(library, "rw_batch_submit", error, handle, POINTER(handle))
    declare(library, "rw_batch_free", None, handle)
    declare(library, "rw_work_wait", error, handle, Site)
    declare(library, "rw_work_wait_for", error, handle, c_int64, POINTER(c_int), Site)
    declare(library, "rw_work_wait_any", error, POINTER(handle), c_size_t, POINTER(c_size_t), Site)
    declare(library, "rw_work_free", None, handle)
