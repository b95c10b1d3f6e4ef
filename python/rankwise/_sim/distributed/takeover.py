"""Patches the functions of torch.distributed that make and destroy groups."""

import datetime
import os
import sys
import threading
import types
import urllib.parse
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from rankwise import _autoload
from rankwise._patching import wrap
from rankwise._sim import cuda
from rankwise._sim.distributed import futures, objects, operators, shrinking
from rankwise._sim.distributed.group import SimulatedGroup
from rankwise._sim.distributed.job import Job
from rankwise._sim.distributed.patches import named_arguments, wrap_exported
from rankwise._sim.imports import when_imported
from rankwise._sim.memory.runner import run_unseen
from rankwise._torch import ddp

_Original = Callable[..., Any]


class _Making(threading.local):
    """What the outer functions know of the group that is being made."""

    device: torch.device | None = None
    is_local = False


_making = _Making()
_job: Job | None = None


def current_job() -> Job | None:
    return _job if _job is not None and _job.process == os.getpid() else None


def synchronize() -> None:
    if (job := current_job()) is not None:
        job.synchronize()


def finish() -> None:
    """For a program that never destroys its groups."""
    if (job := current_job()) is not None:
        job.finish()


def _from_environment(name: str) -> str:
    if not os.environ.get(name):
        raise ValueError(
            "Error initializing torch.distributed using env:// rendezvous: "
            f"environment variable {name} expected, but not set"
        )
    return os.environ[name]


def _find_seat(arguments: dict[str, Any]) -> tuple[int, int]:
    """The rank and the size of the job, from where PyTorch's rendezvous would take them."""
    url = urllib.parse.urlparse(arguments["init_method"] or "env://")
    query = dict(urllib.parse.parse_qsl(url.query))
    needs_launcher = url.scheme == "env" or str(arguments["backend"]).lower() == "mpi"
    seat = []
    for name in ("rank", "world_size"):
        value = arguments[name] if arguments[name] not in (-1, None) else query.get(name)
        if value is None and not needs_launcher:
            raise ValueError(f"init_process_group with {url.scheme}:// needs {name}")
        seat.append(int(_from_environment(name.upper()) if value is None else value))
    if url.scheme == "env" and arguments["store"] is None:
        _from_environment("MASTER_ADDR")
        _from_environment("MASTER_PORT")
    rank, size = seat
    if not 0 <= rank < size:
        raise ValueError(f"init_process_group got rank {rank} with a world_size of {size}")
    return rank, size


def _init_process_group(original: _Original, *args: Any, **kwargs: Any) -> None:
    global _job
    arguments = named_arguments(original, args, kwargs)
    backend = arguments["backend"]
    both_given = arguments["store"] is not None and arguments["init_method"] is not None
    if dist.is_initialized() or both_given or str(backend).lower() == "fake":
        return original(*args, **kwargs)  # type: ignore[no-any-return]
    if backend is not None and not _is_known(str(backend).lower()):
        raise ValueError(f"Unknown backend type {backend}")
    device = arguments["device_id"]
    device = torch.device("cuda", device) if isinstance(device, int) else device
    if device is not None and device.type == "cuda":
        if device.index is None:
            raise ValueError("Please use a device_id with index.")
        cuda.physical(device)
        backend = backend or "nccl"

    rank, size = _find_seat(arguments)
    _job = Job(rank, size)
    store = _job.make_store() if arguments["store"] is None else arguments["store"]
    # PyTorch would check the device against the machine.
    arguments.update(backend=backend, init_method=None, store=store, device_id=None)
    arguments.update(rank=rank, world_size=size)
    _making.device = device if device is not None and device.type == "cuda" else None
    try:
        original(**arguments)
    finally:
        _making.device = None
    return None


def _is_known(backend: str) -> bool:
    names = [pair.rpartition(":")[2].strip() for pair in backend.split(",")]
    return all(name in dist.Backend.backend_list for name in names)


def _tag(group: SimulatedGroup, user_tag: str | None) -> None:
    world = c10d._world
    tag = f"user:{user_tag}" if user_tag else f"ptd:{group.group_name}"
    if not user_tag:
        world.tags_to_pg.setdefault("", []).append(group)
    world.tags_to_pg.setdefault(tag, []).append(group)
    world.pg_to_tag[group] = tag


def _new_process_group_helper(original: _Original, *args: Any, **kwargs: Any) -> Any:
    arguments = named_arguments(original, args, kwargs)
    job, ranks, tag = current_job(), arguments["global_ranks_in_group"], arguments["pg_tag"]
    if job is None or str(arguments["backend"]) == "fake":
        return original(*args, **kwargs)
    if tag and (existing := c10d._find_pg_by_ranks_and_tag(tag, ranks)):
        return existing, c10d._world.pg_map[existing][1]
    device = arguments["device_id"] or _making.device
    is_world = not dist.is_initialized()
    if not is_world and not _making.is_local:
        announcement = job.announce_group(ranks)
        # A bound communicator is split there and then, which takes every rank.
        if c10d._get_default_group().bound_device_id is not None:
            announcement.wait()
    members = job.members if is_world else [job.members[rank] for rank in ranks]
    if job.rank not in members:
        return c10d.GroupMember.NON_GROUP_MEMBER, None
    backend, store = arguments["backend"], arguments["store"]
    group = job.make_group(
        members,
        backend,
        store,
        arguments["group_name"],
        arguments["group_desc"],
        device,
        arguments["timeout"],
    )
    _tag(group, tag)
    return group, group.get_group_store()


def _new_group_with_tag(original: _Original, *args: Any, **kwargs: Any) -> Any:
    _making.is_local = named_arguments(original, args, kwargs)["use_local_synchronization"]
    try:
        return original(*args, **kwargs)
    finally:
        _making.is_local = False


def _split_group(original: _Original, *args: Any, **kwargs: Any) -> Any:
    arguments = named_arguments(original, args, kwargs)
    job, parent = current_job(), arguments["parent_pg"] or c10d._get_default_group()
    if job is None or not isinstance(parent, SimulatedGroup) or not arguments["split_ranks"]:
        return original(*args, **kwargs)
    parent.barrier(name="split_group").wait()
    own = next((ranks for ranks in arguments["split_ranks"] if parent.rank() in ranks), None)
    # The two follow what PyTorch itself did when it gained the `backend` argument.
    is_recent = "backend" in arguments
    if own is None:
        return c10d.GroupMember.NON_GROUP_MEMBER if is_recent else None
    members = [parent.routes.members[rank] for rank in (own if is_recent else sorted(own))]
    backend, store = c10d._world.pg_map[parent]
    name = c10d._process_group_name(members, use_hashed_name=True)
    backend = arguments.get("backend") or backend
    group = job.make_group(
        members,
        backend,
        store,
        name,
        arguments["group_desc"],
        parent.bound_device_id,
        arguments["timeout"],
    )
    _tag(group, None)
    c10d._world.pg_group_ranks[group] = {member: rank for rank, member in enumerate(members)}
    return group


def _destroying(*, waits: bool) -> _Original:
    def destroy(original: _Original, *args: Any, **kwargs: Any) -> None:
        global _job
        original(*args, **kwargs)
        job = current_job()
        if job is None:
            return
        job.groups = [group for group in job.groups if group in c10d._world.pg_map]
        if not dist.is_initialized():
            if waits and sys.exc_info()[0] is None:
                job.finish()
            job.close()
            _job = None

    return destroy


def _batch_isend_irecv(original: _Original, p2p_op_list: Any) -> Any:
    c10d._check_p2p_op_list(p2p_op_list)
    group = p2p_op_list[0].group or c10d._get_default_group()
    if not isinstance(group, SimulatedGroup):
        return original(p2p_op_list)
    group._start_coalescing()
    try:
        works = original(p2p_op_list)
    finally:
        whole = group._end_coalescing()
    return works if whole.flight is None else [whole]  # Gloo has no batches


def _pretend_to_have_nccl() -> None:
    """For a CPU-only build of PyTorch."""

    class ProcessGroupNCCL:
        class Options:
            def __init__(self, is_high_priority_stream: bool = False) -> None:
                self.is_high_priority_stream = is_high_priority_stream
                self.config = types.SimpleNamespace()

    wrap_exported("is_nccl_available", lambda original: True)
    for module in (dist, c10d):
        vars(module)["ProcessGroupNCCL"] = ProcessGroupNCCL
    vars(c10d)["default_pg_nccl_timeout"] = datetime.timedelta(minutes=10)


def install() -> None:
    _autoload.register()  # the entry point is not always visible
    wrap_exported("init_process_group", _init_process_group)
    wrap_exported("_new_process_group_helper", _new_process_group_helper)
    wrap_exported("_new_group_with_tag", _new_group_with_tag)
    wrap_exported("split_group", _split_group)
    wrap_exported("destroy_process_group", _destroying(waits=True))
    wrap_exported("_abort_process_group", _destroying(waits=False))
    wrap_exported("batch_isend_irecv", _batch_isend_irecv)
    if not dist.is_nccl_available():
        _pretend_to_have_nccl()

    @wrap(dist, "_broadcast_coalesced")
    def broadcast_coalesced(original: _Original, *args: Any, **kwargs: Any) -> Any:
        return run_unseen(lambda: original(*args, **kwargs))

    when_imported("torch.nn.parallel.distributed", ddp.use_python_hooks)
    futures.install()
    objects.install()
    operators.install()
    shrinking.install(current_job)
