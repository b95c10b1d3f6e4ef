"""`dist.shrink_group`, which PyTorch has for NCCL only. Its own code checks the arguments."""

from collections.abc import Callable
from typing import Any

from torch.distributed import distributed_c10d

from rankwise._sim.distributed.group import SimulatedGroup
from rankwise._sim.distributed.job import Job
from rankwise._sim.distributed.patches import named_arguments, wrap_exported

c10d: Any = distributed_c10d  # older versions lack what is used here


def _shrink(job: Job, old: SimulatedGroup, excluded: list[int], flags: int) -> SimulatedGroup:
    c10d._validate_shrink_inputs(excluded, flags)
    facts = c10d._prepare_shrink_target_group(old)
    if "nccl" not in old.routes.models.values() or not old.routes.is_stock:
        name = facts["group_name"]
        raise TypeError(
            f"Process group backend for '{name}' does not support shrinking operations."
        )
    gone = c10d._validate_and_process_excluded_ranks(excluded, facts)
    kept = [rank for rank in range(old.size()) if rank not in gone]
    members = [old.routes.members[rank] for rank in kept]
    global_ranks = [c10d.get_process_group_ranks(old)[rank] for rank in kept]
    backend, store = c10d._world.pg_map[old]
    is_default = facts["is_default_group"]

    old.routes.close(abort=flags == c10d.SHRINK_ABORT)
    for group in list(job.groups) if is_default else [old]:
        if group is not old:
            group.abort()
        job.groups.remove(group)
        c10d._cleanup_process_group_global_state(group)
    name = c10d._process_group_name(members, use_hashed_name=True)
    description = f"{old.routes.name}, shrunk"
    new = job.make_group(
        members, backend, store, name, description, old.bound_device_id, old.routes.timeout
    )
    c10d._world.pg_group_ranks[new] = {rank: place for place, rank in enumerate(global_ranks)}
    if is_default:
        job.go_on_with(members)
        c10d._update_default_pg(new)
    new.barrier(name="shrink_group").wait()
    return new


def install(current_job: Callable[[], Job | None]) -> None:
    def shrink_group(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        arguments = named_arguments(original, args, kwargs)
        job, old = current_job(), arguments["group"] or c10d._get_default_group()
        if job is None or not isinstance(old, SimulatedGroup):
            return original(*args, **kwargs)
        return _shrink(job, old, arguments["ranks_to_exclude"], arguments["shrink_flags"])

    if hasattr(c10d, "shrink_group"):
        wrap_exported("shrink_group", shrink_group)
