"""Every call of torch.distributed, checked against values that each rank can work out alone."""

import itertools
import os
import sys

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed import ReduceOp

backend = None if sys.argv[1] == "default" else sys.argv[1]
device = sys.argv[2] if len(sys.argv) > 2 else "cpu" if backend == "gloo" else "cuda"
if torch.cuda.is_available():
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
dist.init_process_group(backend)
rank, size = dist.get_rank(), dist.get_world_size()
ranks = range(size)
right, left = (rank + 1) % size, (rank - 1) % size


def values(owner, count=6, dtype=torch.float32):
    return (torch.arange(count, device=device) % 3 + owner + 1).to(dtype)


def blank(count=6, dtype=torch.float32):
    return torch.empty(count, dtype=dtype, device=device)


def same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


everyone = torch.stack([values(r) for r in ranks])


def reductions():
    dtypes = (torch.uint8, torch.int32, torch.int64, torch.half, torch.bfloat16, torch.float64)
    ops = {
        ReduceOp.SUM: "sum",
        ReduceOp.PRODUCT: "prod",
        ReduceOp.MIN: "amin",
        ReduceOp.MAX: "amax",
    }
    for dtype, (op, reference) in itertools.product(dtypes, ops.items()):
        dist.all_reduce(mine := values(rank, dtype=dtype), op)
        same(mine, getattr(everyone, reference)(0).to(dtype))
    dist.all_reduce(mine := values(rank), ReduceOp.AVG)
    same(mine, everyone.mean(0))
    dist.all_reduce(mine := values(rank), dist._make_nccl_premul_sum(0.5))
    same(mine, everyone.sum(0) / 2)
    dist.all_reduce(mine := values(rank, dtype=torch.complex64))
    same(mine, everyone.sum(0).to(torch.complex64))
    dist.all_reduce(flag := torch.tensor(rank == 1, device=device), ReduceOp.MAX)
    assert flag
    dist.all_reduce(blank(0))
    dist.reduce(mine := values(rank), dst=1)
    same(mine, everyone.sum(0) if rank == 1 else values(rank))
    dist.reduce_scatter(mine := blank(), [values(rank + r) for r in ranks])
    same(mine, everyone.sum(0) + size * rank)
    dist.reduce_scatter_tensor(mine := blank(), everyone * (rank + 1))
    same(mine, values(rank) * sum(range(size + 1)))


def moves():
    dist.broadcast(mine := values(rank, dtype=torch.float8_e4m3fn), src=1)
    same(mine.float(), values(1))
    image = values(rank, 24).view(1, 2, 3, 4).contiguous(memory_format=torch.channels_last)
    dist.broadcast(image, src=0)
    same(image.flatten(), values(0, 24))
    dist.all_gather(list((table := blank(6 * size).view(6, size)).unbind(1)), values(rank))
    same(table.T, everyone)
    dist.all_gather_into_tensor(table := blank(6 * size).view(size, 6), values(rank))
    same(table, everyone)
    dist.gather(values(rank), parts := [blank() for _ in ranks if rank == 0] or None, dst=0)
    assert rank != 0 or torch.equal(torch.stack(parts), everyone)
    dist.scatter(mine := blank(), list(everyone) if rank == 1 else None, src=1)
    same(mine, values(rank))
    dist.all_to_all(parts := [blank(r + 1) for r in ranks], [values(r, rank + 1) for r in ranks])
    same(parts, [values(rank, r + 1) for r in ranks])
    sent = torch.cat([values(rank, r) for r in ranks])
    dist.all_to_all_single(mine := blank(rank * size), sent, [rank] * size, list(ranks))
    same(mine, torch.cat([values(r, rank) for r in ranks]))
    if device == "cuda":
        dist.all_gather(parts := [blank(r) for r in ranks], values(rank, rank))
        same(parts, [values(r, r) for r in ranks])


def transfers():
    if rank == 0:
        dist.send(values(7), dst=1)
    elif rank == 1:
        sender = dist.recv(mine := blank(), src=0)
        assert sender == 0
        same(mine, values(7))
    if backend == "gloo" and rank == 0:
        senders = [
            dist.recv(mine := blank(), tag=5) - int(mine[0]) + 1 for _ in range(2 * size - 2)
        ]
        assert senders == [0] * len(senders)
    elif backend == "gloo":
        dist.send(values(rank), dst=0, tag=5)
        dist.send(values(rank), dst=0, tag=5)
    ring = [dist.P2POp(dist.isend, values(rank), right), dist.P2POp(dist.irecv, blank(), left)]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    same(ring[1].tensor, values(left))


def objects():
    dist.all_gather_object(gathered := [None] * size, "x" * rank)
    assert gathered == ["x" * r for r in ranks]
    dist.gather_object({rank}, gathered if rank == 1 else None, dst=1)
    assert rank != 1 or gathered == [{r} for r in ranks]
    dist.broadcast_object_list(pair := [rank, values(rank)], src=1)
    assert pair[0] == 1 and pair[1].tolist() == values(1).tolist()
    dist.scatter_object_list(got := [None], ["y" * r for r in ranks], src=0)
    assert got == ["y" * rank]
    if rank == 0:
        dist.send_object_list(["hello"], dst=1)
    elif rank == 1:
        dist.recv_object_list(got, src=0)
        assert got == ["hello"]


def waits():
    work = dist.all_reduce(mine := values(rank), async_op=True)
    while not work.is_completed():
        pass
    same(mine, everyone.sum(0))

    # The future is taken before a transfer that the peer needs first.
    if rank == 1:
        dist.recv(blank(), src=0)
    doubled = (
        dist.all_reduce(values(rank), async_op=True).get_future().then(lambda f: f.value()[0] * 2)
    )
    if rank == 0:
        dist.send(values(0), dst=1)
    same(doubled.wait().cpu(), everyone.sum(0).cpu() * 2)

    # Calls on one group run in order, so each may use what the one before it writes.
    dist.all_gather(parts := [blank() for _ in ranks], values(rank), async_op=True)
    dist.all_reduce(parts[1], async_op=True)
    dist.broadcast(parts[1], src=0, async_op=True).wait()
    same(parts[1], values(1) * size)

    if device == "cuda":
        dist.all_reduce(mine := values(rank), async_op=True)
        torch.cuda.synchronize()
        same(mine, everyone.sum(0))

    with dist._coalescing_manager(async_ops=True) as manager:
        for mine in (pair := [values(rank), values(rank, 2)]):
            dist.all_reduce(mine)
    manager.wait()
    same(pair, [everyone.sum(0), everyone.sum(0)[:2]])


def functional_collectives():
    world = dist.group.WORLD
    same(functional.all_reduce(values(rank), "sum", world) + 0, everyone.sum(0))
    out = torch.ops._c10d_functional.all_gather_into_tensor_out(
        values(rank), size, world.group_name, out=blank(6 * size)
    )
    same(torch.ops._c10d_functional.wait_tensor(out), everyone.flatten())


def groups():
    pair = dist.new_group([1, 2])
    if rank in (1, 2):
        dist.broadcast(mine := values(rank), src=2, group=pair)
        same(mine, values(2))
        dist.destroy_process_group(pair)
    host = dist.new_group(backend="gloo")
    assert dist.get_backend(host) == "gloo"
    dist.monitored_barrier(host)
    dist.all_reduce(bits := torch.tensor([1 << rank]), ReduceOp.BOR, host)
    assert bits.item() == (1 << size) - 1
    store = dist.distributed_c10d._get_default_store()
    store.set(f"key {rank}", str(rank))
    assert store.get(f"key {right}") == str(right).encode()
    # Last, as newer releases then number the later groups differently on these ranks.
    if rank in (0, 2):
        local = dist.new_group([0, 2], use_local_synchronization=True)
        dist.all_reduce(mine := values(rank), group=local)
        same(mine, values(0) + values(2))


for check in (reductions, moves, transfers, objects, waits, functional_collectives, groups):
    check()
    dist.barrier()

dist.destroy_process_group()
if torch.cuda.is_available():
    backend, device = "rankwise" if backend == "rankwise" else "nccl", "cuda"
    dist.init_process_group(backend, device_id=torch.device("cuda", torch.cuda.current_device()))
    part = dist.split_group(split_ranks=[[0, 1], [2]])
    dist.all_reduce(mine := values(rank), group=part)
    same(mine, values(2) if rank == 2 else values(0) + values(1))
    transfers()
print("all checked")
