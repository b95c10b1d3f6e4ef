"""Waits in a group of its own under each kind of timeout, and prints the errors of rank 0."""

from datetime import timedelta

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
torch.cuda.set_device(dist.get_rank())
usual, nccl = dist.new_group(), dist.new_group(backend="nccl")
short = dist.new_group(timeout=timedelta(seconds=70))
for_wait, for_barrier = dist.new_group(), dist.new_group()

for call in (
    lambda: dist.barrier(usual),
    lambda: dist.all_reduce(torch.ones(1, device="cuda"), group=nccl),
    lambda: dist.barrier(short),
    lambda: dist.barrier(for_wait, async_op=True).wait(timedelta(seconds=5)),
    lambda: dist.monitored_barrier(for_barrier, timedelta(seconds=9)),
):
    try:
        call()
    except dist.DistBackendError as error:
        if dist.get_rank() == 0:
            print(error)
dist.destroy_process_group()
