"""The parts of rankwise.h and types.h that the package uses, for ctypes."""

import ctypes
import enum
import struct
from ctypes import (
    CFUNCTYPE,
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
    ALL_GATHER = 8
    SCATTER = 9
    REDUCE_SCATTER = 10
    ALL_TO_ALL = 11
    ALL_GATHER_V = 13
    REDUCE_SCATTER_V = 15
    ALL_TO_ALL_V = 16


class Status(enum.IntEnum):
    INVALID_ARGUMENT = 1
    UNSUPPORTED = 2
    MISMATCH = 3
    SETUP = 5
    TIMEOUT = 6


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
MEMORY_UNSTATED, MEMORY_HOST, MEMORY_DEVICE = range(3)
ALL_DEVICES = -1
MAX_LOCAL_RANKS = 256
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


# rw_buffer and rw_op again, as packing them is many times quicker than filling in a Structure.
pack_buffer = struct.Struct("PQPIiiiQP").pack
NO_BUFFER = bytes(ctypes.sizeof(Buffer))
_OP = struct.Struct(f"Ii{len(NO_BUFFER)}s{len(NO_BUFFER)}sPPPPQQQiiIIPPPPPIQQQ")


def pack_op(
    kind: int,
    input: bytes = NO_BUFFER,
    output: bytes = NO_BUFFER,
    input_counts: int = 0,
    output_counts: int = 0,
    indices: int = 0,
    part_count: int = 0,
    index_count: int = 0,
    peer: int = 0,
    reduce: int = 0,
    tag: int = 0,
    flags: int = 0,
    stream: int = 0,
    name: int = 0,
    via: int = 0,
    file: int = 0,
    line: int = 0,
) -> bytes:
    """Arrays and strings are given by their addresses."""
    return _OP.pack(
        _OP.size, kind, input, output, input_counts, output_counts, 0, indices,
        part_count, 0, index_count, peer, reduce, tag, flags, stream, 0, name, via, file, line,
        0, 0, 0,
    )  # fmt: skip


ValueSink = CFUNCTYPE(None, c_void_p, c_char_p, c_size_t)
StoreSet = CFUNCTYPE(c_void_p, c_void_p, c_char_p, c_void_p, c_size_t)
StoreGet = CFUNCTYPE(c_void_p, c_void_p, c_char_p, c_int64, ValueSink, c_void_p)
StoreAdd = CFUNCTYPE(c_void_p, c_void_p, c_char_p, c_int64, POINTER(c_int64))


class Store(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("context", c_void_p),
        ("set", StoreSet),
        ("get", StoreGet),
        ("add", StoreAdd),
        ("release", c_void_p),
    )


class Config(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("backend", c_char_p),
        ("plugin", c_void_p),
        ("store_url", c_char_p),
        ("store", POINTER(Store)),
        ("process_count", c_int32),
        ("process_index", c_int32),
        ("local_ranks", c_int32),
        ("checks", c_int32),
        ("devices", POINTER(c_int32)),
        ("connect_timeout_ns", c_int64),
        ("timeout_ns", c_int64),
        ("site", Site),
        ("name", c_char_p),
        ("world_ranks", POINTER(c_int32)),
        ("job_id", c_uint64),
        ("job_size", c_int32),
    )


def declare(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> None:
    function = getattr(library, name)
    function.restype = result
    function.argtypes = arguments


def declare_api(library: ctypes.CDLL) -> None:
    error = handle = c_void_p
    packed, out = c_char_p, POINTER(handle)
    declare(library, "rw_intern", c_void_p, c_char_p)
    declare(library, "rw_error_create", error, c_int32, c_char_p)
    declare(library, "rw_error_status", c_int32, error)
    declare(library, "rw_error_message", c_char_p, error)
    declare(library, "rw_error_finding_json", c_char_p, error)
    declare(library, "rw_error_lost_ranks", POINTER(c_int32), error, POINTER(c_size_t))
    declare(library, "rw_error_free", None, error)
    declare(library, "rw_open", error, POINTER(Config), out, c_size_t, POINTER(c_size_t))
    declare(library, "rw_comm_close", None, handle)
    declare(library, "rw_comm_abort", None, handle)
    declare(library, "rw_comm_shrink", error, out, c_size_t, out, Site)
    declare(library, "rw_comm_world_rank", c_int32, handle, c_int32)
    for number in ("rank", "size", "device"):
        declare(library, f"rw_comm_{number}", c_int32, handle)
    declare(library, "rw_comm_backend", c_char_p, handle)
    declare(library, "rw_save_records", error, c_char_p)
    declare(library, "rw_submit", error, handle, packed, out)
    declare(library, "rw_batch_create", error, out)
    declare(library, "rw_batch_add", error, handle, handle, packed)
    declare(library, "rw_batch_submit", error, handle, out)
    declare(library, "rw_batch_free", None, handle)
    declare(library, "rw_work_wait", error, handle, Site)
    declare(library, "rw_work_wait_step", error, handle, c_int64, POINTER(c_int), Site)
    declare(library, "rw_work_wait_for", error, handle, c_int64, POINTER(c_int), Site)
    declare(library, "rw_work_wait_any", error, out, c_size_t, POINTER(c_size_t), Site)
    declare(library, "rw_work_free", None, handle)
    declare(library, "rw_work_cancel", None, handle)
    declare(library, "rw_synchronize", error, handle, c_void_p, Site)
    declare(library, "rw_array_create", error, handle, packed, out, Site)
    declare(library, "rw_array_buffer", POINTER(Buffer), handle)
    declare(library, "rw_array_copy", error, handle, packed, packed, Site)
    declare(library, "rw_array_free", None, handle)
