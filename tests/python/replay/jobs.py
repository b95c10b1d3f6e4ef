"""Jobs on PyTorch's own Gloo backend, which dump its flight recorder. Nothing here is Rankwise's.

Usage: jobs.py FOLDER. Each job's pickles go to FOLDER/JOB/pickle, and its JSON to FOLDER/JOB/json.
"""

import contextlib
import datetime
import multiprocessing
import os
import pickle
import sys
import time
import warnings
from pathlib import Path

import torch
import torch._dynamo  # which DDP needs, and which is too slow to import in each rank
import torch.distributed as dist
from torch._C._distributed_c10d import _dump_fr_trace, _dump_fr_trace_json

RANKS = 3


def healthy(rank):
    pair = dist.new_group([0, 2])
    x = torch.ones(2, 3)
    parts = [torch.ones(2, 3) for _ in range(RANKS)]
    dist.all_reduce(x)
    dist.broadcast(x, 1)
    dist.reduce(x, 0)
    dist.all_gather(parts, x)
    dist.all_gather_into_tensor(torch.ones(6, 3), x)
    dist.gather(x, parts if rank == 0 else None, 0)
    dist.scatter(x, parts if rank == 1 else None, 1)
    dist.reduce_scatter_tensor(x, torch.ones(6, 3))
    dist.all_to_all_single(torch.ones(3 * (rank + 1)), torch.ones(6), [rank + 1] * 3, [1, 2, 3])
    dist.all_reduce_coalesced([x, torch.ones(5)])
    dist.monitored_barrier()
    dist.all_reduce(torch.eye(3)[rank : rank + 1].to_sparse())
    dist.all_reduce(torch.ones(2, dtype=torch.complex64))
    dist.all_gather_object([None] * RANKS, "text" * rank)
    if rank == 1:
        dist.send(x, 0)
    else:
        dist.all_reduce(x, group=pair)
    if rank == 0:
        dist.recv(x, 1)
    dist.barrier()


def skipped_last(rank):
    for _ in range(4 if rank == 1 else 5):
        dist.all_reduce(torch.ones(4))  # skipped_last


def skipped_before_barrier(rank):
    dist.all_reduce(torch.ones(4))
    if rank != 1:
        return dist.all_reduce(torch.ones(4), async_op=True)  # skipped_before_barrier
    return dist.barrier(async_op=True)  # skipped_before_barrier


def late(rank):
    dist.all_reduce(torch.ones(4))  # late
    return dist.all_reduce(torch.ones(4), async_op=True) if rank != 2 else None  # late


def short_batch(rank):
    dist.broadcast(torch.ones(7 if rank == 0 else 8), 0)  # short_batch


def wrong_dtype(rank):
    dist.all_reduce(torch.ones(4, dtype=torch.int32 if rank == 2 else torch.float32))  # wrong_dtype


def subgroup_mismatch(rank):
    first, second = dist.new_group([0, 1]), dist.new_group([1, 2], group_desc="tensor")
    if rank != 2:
        dist.all_reduce(torch.ones(9), group=first)
    if rank != 0:
        x = torch.ones(2, 3) if rank == 1 else torch.ones(3, 2)
        dist.all_reduce(x, group=second)  # subgroup_mismatch


def opposite_orders(rank):
    groups = [dist.new_group([0, 1]), dist.new_group([0, 1])]
    if rank == 2:
        return None
    for group in groups:
        dist.all_reduce(torch.ones(4), group=group)
    return dist.all_reduce(torch.ones(4), group=groups[rank], async_op=True)  # opposite_orders


def wrapped_healthy(rank):
    pair = dist.new_group([0, 1])
    for step in range(1, 31):
        if rank != 2:
            dist.all_reduce(torch.ones(step), group=pair)
        dist.all_reduce(torch.ones(step + 1))


def wrapped_mismatch(rank):
    wrapped_healthy(rank)
    dist.broadcast(torch.ones(7 if rank == 0 else 8), 0)  # wrapped_mismatch


def uneven_ddp(rank):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
    for _ in range(2 if rank == 0 else 3):
        model(torch.ones(1, 4)).sum().backward()  # uneven_ddp


# In these a rank leaves early, which fails the others' calls. Elsewhere all stay until all dumped.
LEAVING = [skipped_last, uneven_ddp]
STAYING = [healthy, skipped_before_barrier, late, short_batch, wrong_dtype, subgroup_mismatch]
STAYING += [opposite_orders, wrapped_healthy, wrapped_mismatch]


def run_rank(job, rank, folder, all_dumped):
    os.environ["TORCH_FR_BUFFER_SIZE"] = "16" if job.__name__.startswith("wrapped") else "2000"
    minutes = datetime.timedelta(minutes=5)
    store = f"file://{folder / 'store'}"
    dist.init_process_group("gloo", store, minutes, world_size=RANKS, rank=rank)
    hanging = None
    with contextlib.suppress(RuntimeError):
        hanging = job(rank)
    # Gloo retires a call just after the wait for it returns.
    pending = 0 if hanging is None else 1
    while sum(not e["retired"] for e in pickle.loads(_dump_fr_trace())["entries"]) > pending:
        time.sleep(0.01)
    (folder / f"pickle/trace_rank_{rank}").write_bytes(_dump_fr_trace())
    (folder / f"json/rank{rank}.json").write_bytes(_dump_fr_trace_json())
    if job in STAYING:
        all_dumped.wait()
    os._exit(0)


def main():
    warnings.simplefilter("ignore")
    context = multiprocessing.get_context("fork")
    for job in STAYING + LEAVING:
        folder = Path(sys.argv[1], job.__name__)
        for form in ("pickle", "json"):
            (folder / form).mkdir(parents=True)
        all_dumped = context.Barrier(RANKS, timeout=300)
        ranks = [
            context.Process(target=run_rank, args=(job, rank, folder, all_dumped), daemon=True)
            for rank in range(RANKS)
        ]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join(300)
            if process.exitcode != 0:
                sys.exit(f"a rank of {job.__name__} ended with {process.exitcode}")


if __name__ == "__main__":
    main()
