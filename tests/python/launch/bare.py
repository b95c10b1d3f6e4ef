"""A rank with no PyTorch, whose import would take most of these tests' time."""

import ctypes
import os
import sys

from rankwise import _capi, _core, _sites
from rankwise._sim import link, native


def _callers_site():
    return _sites.of_frame(sys._getframe(2)).site()


def join(rank=None, size=None):
    global comm
    rank = int(os.environ["RANK"]) if rank is None else rank
    size = int(os.environ["WORLD_SIZE"]) if size is None else size
    link.claim(rank, size)
    world, model, comm = ctypes.c_uint64(), ctypes.c_char_p(), ctypes.c_void_p()
    site = _callers_site()
    native.check(native.lib.rwpy_join(site, world, model))
    members = (ctypes.c_int32 * size)(*range(size))
    native.check(
        native.lib.rwpy_open(world, b"world", members, size, rank, -1, model, 0, site, comm)
    )
    return rank


def _start_barrier(site):
    op = _capi.pack_op(_capi.Kind.BARRIER, file=site.file or 0, line=site.line)
    link.before_blocking()
    return _core.submit(comm, [op])


def _finish(work, site):
    _core.check(_core.lib.rw_work_wait(work, site))
    _core.lib.rw_work_free(work)


def barrier():
    site = _callers_site()
    _finish(_start_barrier(site), site)


def barrier_is_late():
    """Whether a first test of it was false."""
    site, ended = _callers_site(), ctypes.c_int()
    work = _start_barrier(site)
    _core.check(_core.lib.rw_work_wait_for(work, 0, ended, site))
    _finish(work, site)
    return not ended.value
