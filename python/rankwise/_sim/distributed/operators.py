"""The c10d operators, which some C++ code calls without going through a group's Python methods."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from rankwise._torch.group import Group

_libraries: list[torch.library.Library] = []  # kernels stay only while their library lives


def _reduction(boxed: Any) -> Any:
    return dist.ReduceOp.RedOpType(boxed.op())


# For each operator: the call, from the group and the arguments around it.
_CALLS: dict[str, Callable[..., Any]] = {
    "allreduce_": lambda g, t, op, *_: g.allreduce(t, _reduction(op)),
    "allreduce_coalesced_": lambda g, t, op, *_: g.allreduce_coalesced(t, _reduction(op)),
    "broadcast_": lambda g, t, root, *_: g.broadcast(t, root),
    "reduce_": lambda g, t, op, root, *_: g.reduce(t, root, _reduction(op)),
    "allgather_": lambda g, out, t, *_: g.allgather(out, t),
    "_allgather_base_": lambda g, out, t, *_: g.all_gather_single(out, t),
    "allgather_into_tensor_coalesced_": lambda g, out, t, *_: g.all_gather_single_coalesced(out, t),
    "reduce_scatter_": lambda g, out, t, op, *_: g.reduce_scatter(out, t, _reduction(op)),
    "_reduce_scatter_base_": lambda g, out, t, op, *_: g.reduce_scatter_single(
        out, t, _reduction(op)
    ),
    "reduce_scatter_tensor_coalesced_": lambda g, out, t, op, *_: g.reduce_scatter_single_coalesced(
        out, t, _reduction(op)
    ),
    "gather_": lambda g, out, t, root, *_: g.gather(out, t, root),
    "scatter_": lambda g, out, t, root, *_: g.scatter(out, t, root),
    "alltoall_": lambda g, out, t, *_: g.alltoall(out, t),
    "alltoall_base_": lambda g, out, t, to, of, *_: g.all_to_all_single(out, t, to, of),
    "barrier": lambda g, *_: g.barrier(),
    "send": lambda g, *args: g.send(*args),
    "recv_": lambda g, *args: g.recv(*args),
}


def _kernel(name: str) -> Callable[..., Any]:
    operator = getattr(torch.ops.c10d, name).default
    schema = operator._schema
    position = [argument.name for argument in schema.arguments].index("process_group")
    stock = torch.library.get_kernel(operator, "CPU")

    def run(keys: Any, *args: Any) -> Any:
        group = dist.ProcessGroup.unbox(args[position])
        if not isinstance(group, Group):
            return stock.call_boxed(keys, *args)
        # C++ cannot keep a Python work alive, so it gets one that has ended.
        _CALLS[name](group, *args[:position], *args[position + 1 :]).wait()
        ended: torch.futures.Future[Any] = torch.futures.Future()
        ended.set_result(args[0])
        work = torch._C._distributed_c10d._create_work_from_future(ended).boxed()  # type: ignore[attr-defined]
        return (args[0], work) if len(schema.returns) == 2 else work

    return run


def install() -> None:
    """Other groups' calls of these operators then pass through Python too."""
    _libraries.append(torch.library.Library("c10d", "IMPL"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is overridden
        for name in _CALLS:
            _libraries[-1].impl(name, _kernel(name), "CPU", with_keyset=True)
