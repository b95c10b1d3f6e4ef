"""The backend of real jobs: `dist.init_process_group("rankwise")`."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.distributed import distributed_c10d as c10d

from rankwise._backend.group import RankwiseGroup
from rankwise._backend.opening import Membership
from rankwise._patching import wrap
from rankwise._torch import ddp, operators
from rankwise._torch.group import shown_name


def create_group(options: Any) -> RankwiseGroup:
    """`options` is PyTorch's _DistributedBackendOptions."""
    _install_hooks()
    listed = options.global_ranks_in_group
    name = shown_name(options.group_id, listed) if listed else "world"
    members = tuple(listed or range(options.group_size))
    timeout = options.timeout.total_seconds()
    return RankwiseGroup(Membership(options.store, name, members, options.group_rank, timeout))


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

    ddp.use_python_hooks(torch.nn.parallel.distributed)
    if torch.__version__ < "2.14":  # whose functional all_gather_into_tensor_out skips Python
        operators.install(["_allgather_base_"], ["CPU", "CUDA"])
