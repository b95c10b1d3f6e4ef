"""For a program that is run many times, one interpreter imports PyTorch and forks all its ranks.

core/platform/fork_server.hpp describes how the launcher asks for that.
"""

import ctypes
import os
import signal
import socket
import struct
import warnings
from typing import NamedTuple

from rankwise._capi import declare
from rankwise._sim import native
from rankwise._sim.startup import warm

declare(native.lib, "rwpy_run_keeper", None, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int32)

_LONGEST_PACKET = 1 << 18


class _Child(NamedTuple):
    streams: list[int]
    entries: list[str]


def serve() -> None:
    """Returns in each process that it forks, or at once if this interpreter is no server."""
    descriptor = os.environ.pop("RANKWISE_FORK_SERVER", None)
    if descriptor is None:
        return
    warm.preload()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about threads, which BLAS stops and starts by itself
        with socket.socket(fileno=int(descriptor)) as requests:
            channel = _fork_keepers(requests)
        with socket.socket(fileno=channel) as supervisor:
            child = _fork_children(supervisor)
    os.setsid()
    for number, stream in enumerate(child.streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.update(dict(entry.split("=", 1) for entry in child.entries))


def _fork_keepers(requests: socket.socket) -> int:
    """Returns in the keepers only, each with its channel."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that they need no reaping
    requests.send(b"ready")
    while channels := socket.recv_fds(requests, _LONGEST_PACKET, 1)[1]:
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return channels[0]
        os.close(channels[0])
    os._exit(0)


def _fork_children(supervisor: socket.socket) -> _Child:
    """Returns in the children only."""
    supervisor.send(struct.pack("i", os.getpid()))
    # The keeper closes this once it is ready to adopt their orphans, and they wait for that.
    gate, latch = os.pipe()
    pids = []
    while True:
        text, streams, _, _ = socket.recv_fds(supervisor, _LONGEST_PACKET, 3)
        if not streams:
            break
        pids.append(os.fork())
        if pids[-1] == 0:
            os.close(latch)
            os.read(gate, 1)
            os.close(gate)
            return _Child(streams, [entry for entry in os.fsdecode(text).split("\0") if entry])
        for stream in streams:
            os.close(stream)
    native.lib.rwpy_run_keeper((ctypes.c_int32 * len(pids))(*pids), len(pids), supervisor.fileno())
    raise AssertionError("a keeper never returns")
