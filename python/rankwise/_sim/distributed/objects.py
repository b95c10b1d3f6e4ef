"""Object collectives. PyTorch's own code runs, but is reported as the one call that was made."""

from collections.abc import Callable
from typing import Any

from torch.distributed import distributed_c10d as c10d

from rankwise._sim import cuda
from rankwise._sim.distributed.group import SimulatedGroup, calls_made_for
from rankwise._sim.distributed.patches import named_arguments, wrap_exported
from rankwise._sim.memory.allocation import object_collective

_NAMES = (
    "all_gather_object",
    "gather_object",
    "broadcast_object_list",
    "scatter_object_list",
    "send_object_list",
    "recv_object_list",
)


def _call(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    arguments = named_arguments(original, args, kwargs)
    group = arguments["group"] or c10d.GroupMember.WORLD
    if not isinstance(group, SimulatedGroup):
        return original(*args, **kwargs)
    # On NCCL the pickles go to the current device, which is why set_device matters.
    device = cuda.HOST if "cpu" in group.routes.models else cuda.physical(None)
    if arguments.get("device") is not None:
        asked = cuda.physical(arguments["device"])
        device = cuda.HOST if asked is None else asked
        arguments["device"] = None
    with calls_made_for(original.__name__, device), object_collective():
        return original(**arguments)


def install() -> None:
    for name in _NAMES:
        wrap_exported(name, _call)
