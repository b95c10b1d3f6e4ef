"""Opens the core's communicators for a process group."""

import ctypes
import os
from dataclasses import dataclass, replace

from torch._C._distributed_c10d import Store

from rankwise import _capi, _core, _sites
from rankwise._backend.job import Job
from rankwise._backend.store import StoreTable
from rankwise._torch.work import BackendError


@dataclass(frozen=True)
class Membership:
    store: Store
    name: str  # as findings show it
    members: tuple[int, ...]  # as ranks of the job
    rank: int
    timeout: float
    job: Job

    def paired_with(self, peer: int) -> "Membership":
        ranks = sorted({self.rank, peer})
        members = tuple(self.members[rank] for rank in ranks)
        return replace(self, members=members, rank=ranks.index(self.rank))


@dataclass
class Connection:
    handle: int | None  # None once it is closed
    store: StoreTable


def connect_host(membership: Membership) -> Connection:
    store = StoreTable(membership.store, "host/")
    if chosen := os.environ.get("RANKWISE_BACKEND"):
        return _connect(membership, store, chosen)
    try:
        return _connect(membership, store, "ucx")
    except BackendError:
        if store.was_used:  # so the plugin did load
            raise
    return _connect(membership, store, "gloo")


def connect_gpu(membership: Membership, role: str, device: int) -> Connection:
    """`role` tells apart the communicators of one group."""
    return _connect(membership, StoreTable(membership.store, f"{role}/"), "nccl", device)


def _connect(
    membership: Membership, store: StoreTable, backend: str, device: int | None = None
) -> Connection:
    members = membership.members
    timeout = _core.nanoseconds(membership.timeout)
    config = _capi.Config(
        backend=os.fsencode(backend),
        store=ctypes.pointer(store.table),
        process_count=len(members),
        process_index=membership.rank,
        devices=ctypes.pointer(ctypes.c_int32(device or 0)),
        connect_timeout_ns=timeout,
        timeout_ns=timeout,
        site=_sites.here().site(),
        name=membership.name.encode(errors="replace"),
        world_ranks=(ctypes.c_int32 * len(members))(*members),
        job_id=membership.job.id,
        job_size=membership.job.size,
    )
    try:
        return Connection(_core.open_ranks(config, BackendError)[0], store)
    except BackendError as error:
        if store.interruption is not None:
            raise store.interruption from None
        # The group's timeout has taken that variable's place.
        error.args = (str(error).replace("RANKWISE_CONNECT_TIMEOUT", "the group's timeout"),)
        raise
