"""The native library. Import this before PyTorch, or it cannot wrap PyTorch's allocator."""

import ctypes
from ctypes import POINTER, c_bool, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p

from rankwise import _core, _locations
from rankwise._capi import Site, declare


class Origin(ctypes.Structure):
    _fields_ = (("allocation", Site), ("rank", c_int32), ("call", c_void_p), ("call_site", Site))


class Row(ctypes.Structure):
    _fields_ = (("op", c_char_p), ("site", Site), ("detail", c_char_p))


class Complaint(ctypes.Structure):
    _fields_ = (
        ("kind", c_char_p),
        ("message", c_char_p),
        ("note", c_char_p),
        ("help", c_char_p),
        ("is_warning", c_bool),
        ("rank", c_int32),
        ("rows", POINTER(Row)),
        ("row_count", c_size_t),
        ("origin", POINTER(Origin)),
    )


OriginFinder = ctypes.CFUNCTYPE(c_int32)

_PATH = _locations.native_file("librankwise_python.so")
check = _core.check

#: Calls through this release the GIL, as those that may block must.
lib = ctypes.CDLL(_PATH, ctypes.RTLD_GLOBAL)
#: Calls through this keep it, which is quicker.
quick = ctypes.PyDLL(_PATH)

declare(lib, "rwpy_plugin", c_void_p)
declare(lib, "rwpy_join", c_void_p, Site, POINTER(c_uint64), POINTER(c_char_p))
declare(
    lib,
    "rwpy_open",
    c_void_p,
    *(c_uint64, c_char_p, POINTER(c_int32), c_int32, c_int32, c_int32, c_char_p, c_int64, Site),
    POINTER(c_void_p),
)
declare(lib, "rwpy_set_timeout", c_void_p, c_uint64, c_int32, c_int64)
declare(lib, "rwpy_complain", c_void_p, POINTER(Complaint))

declare(quick, "rwpy_start_of_thread", c_void_p)
declare(quick, "rwpy_set_origin_finder", None, c_void_p)
declare(quick, "rwpy_read_filling", None)
declare(quick, "rwpy_mark_foreign", None, c_void_p, c_size_t, c_int32)
declare(quick, "rwpy_forget_foreign", None, c_void_p)
declare(quick, "rwpy_pin", None, c_void_p, c_size_t, c_bool)
declare(quick, "rwpy_unpin", None, c_void_p)
declare(quick, "rwpy_number_origin", c_int32, POINTER(Origin))
declare(quick, "rwpy_describe_origin", None, c_int32, POINTER(Origin))
declare(quick, "rwpy_may_be_marked", c_bool, c_void_p)
declare(quick, "rwpy_is_marked", c_bool, c_char_p)
declare(quick, "rwpy_read_marks", None, c_char_p, c_void_p)
declare(quick, "rwpy_write_marks", None, c_char_p, c_void_p, c_void_p, c_size_t)
declare(quick, "rwpy_keep_pattern_only", None, c_void_p)
declare(quick, "rwpy_prune_marks", None)
declare(quick, "rwpy_overlap", c_bool, c_char_p, c_char_p, c_void_p)
