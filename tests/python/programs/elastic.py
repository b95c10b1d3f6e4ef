"""DDP that goes on without rank 0, unless it is given --fragile."""

import sys

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("nccl")
torch.cuda.set_device(dist.get_rank())


def train():
    model = DistributedDataParallel(torch.nn.Linear(2, 1).cuda())
    for _ in range(6):
        model(torch.ones(1, 2, device="cuda")).sum().backward()  # culprit


try:
    train()
except dist.DistBackendError:
    if "--fragile" in sys.argv:
        raise
    if not hasattr(dist, "shrink_group"):
        sys.exit("no shrink_group")
    dist.shrink_group([0], shrink_flags=dist.distributed_c10d.SHRINK_ABORT)
    train()
    ranks = torch.ones(1, device="cuda")
    dist.all_reduce(ranks, group=dist.new_group([0, 1]))
    print(f"finished on {int(ranks)} ranks")
dist.destroy_process_group()
