"""Names the job that a process's groups belong to, so that their records are read as one."""

import os
import weakref
from dataclasses import dataclass

from torch._C._distributed_c10d import Store
from torch.distributed import distributed_c10d as c10d

_KEY = "rankwise/job"


@dataclass(frozen=True)
class Job:
    id: int = 0  # 0 leaves each group a job of its own
    size: int = 0


#: By default group, which need not be one of this backend.
jobs: "weakref.WeakKeyDictionary[object, Job]" = weakref.WeakKeyDictionary()


def job_of_new_group(store: Store, members: tuple[int, ...], rank: int) -> Job:
    """The arguments are the group's own. `members` are ranks of the default group, if any."""
    if not c10d.is_initialized():
        return _agree(store, members[rank], max(members) + 1)
    world = c10d._get_default_group()
    if members[rank] != world.rank() or max(members) >= world.size():
        return Job()  # made beside the default group, with processes of other jobs
    if world not in jobs:
        jobs[world] = _agree(c10d._get_default_store(), world.rank(), world.size())
    return jobs[world]


def _agree(store: Store, rank: int, size: int) -> Job:
    """Waits for no other rank, as some may never use this backend."""
    proposal, spent = str(int.from_bytes(os.urandom(8), "little") or 1), ""
    try:
        while True:
            current = store.compare_set(_KEY, spent, proposal).decode()
            # A launcher's store outlives a restart, and then holds the name of the last attempt.
            if store.add(f"{_KEY}/{current}/{rank}", 1) == 1:
                return Job(int(current), size)
            spent = current
    except RuntimeError:  # a store of the program's own may lack compare_set
        return Job()
