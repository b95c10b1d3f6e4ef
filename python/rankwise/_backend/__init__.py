"""The backend of real jobs: `dist.init_process_group("rankwise")`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch.distributed import distributed_c10d as c10d

from rankwise._backend import functional
from rankwise._backend.group import RankwiseGroup
from rankwise._backend.job import job_of_new_group, jobs
from rankwise._backend.opening import Membership
from rankwise._backend.work import Work
from rankwise._patching import require, wrap
from rankwise._torch import ddp
from rankwise._torch.group import Group, shown_name
from rankwise._torch.work import BaseWork


def create_group(options: Any) -> RankwiseGroup:
    """`options` is PyTorch's _DistributedBackendOptions."""
    _install_hooks()
    listed = options.global_ranks_in_group
    name = shown_name(options.group_id, listed) if listed else "world"
    members = tuple(listed or range(options.group_size))
    timeout = options.timeout.total_seconds()
    store, rank = options.store, options.group_rank
    job = job_of_new_group(store, members, rank)
    group = RankwiseGroup(Membership(store, name, members, rank, timeout, job))
    jobs[group] = job
    return group


@functools.cache
def _install_hooks() -> None:
    # batch_isend_irecv announces a batch only to PyTorch's own groups, but first checks it here.
    @wrap(c10d, "_check_p2p_op_list")
    def announce_batch(original: Callable[[Any], None], transfers: Any) -> None:
        original(transfers)
        if isinstance(group := transfers[0].group, RankwiseGroup):
            group.expect_batch(len(transfers))

    if hasattr(c10d, "_maybe_attach_flight_recorder"):
        # It fails on a group that has types of device and no C++ backend.
        @wrap(c10d, "_maybe_attach_flight_recorder")
        def record_others(original: Callable[..., None], group: object, *rest: Any) -> None:
            if not isinstance(group, RankwiseGroup):
                original(group, *rest)

    _hide_from_compiler(Group, RankwiseGroup, BaseWork, Work)
    ddp.use_python_hooks(torch.nn.parallel.distributed)
    if torch.__version__ < "2.14":
        functional.install()


def _hide_from_compiler(*classes: type) -> None:
    """After a graph break, torch.compile traces whatever Python runs. This spares it the methods
    and all that they call, at no cost to a call, which torch.compiler.disable would have."""
    frames = torch._C._dynamo.eval_frame
    skip = require(frames, "_FrameAction").SKIP
    strategy = require(frames, "_FrameExecStrategy")(skip, skip)
    for owner in classes:
        for method in filter(inspect.isfunction, vars(owner).values()):
            require(frames, "set_code_exec_strategy")(method.__code__, strategy)
