"""Trains with DDP and logs the mean loss. It hangs on a cluster; --fixed does not."""

import os
import sys

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
rank, world = dist.get_rank(), dist.get_world_size()

model = DistributedDataParallel(torch.nn.Linear(16, 1).cuda())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for step in range(3):
    batch = torch.randn(8, 16, device="cuda")
    loss = (model(batch) - batch[:, :1]).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if rank == 0 or "--fixed" in sys.argv:
        dist.all_reduce(loss.detach_())
    if rank == 0:
        print(f"step {step}: loss {loss.item() / world:.3f}")

dist.destroy_process_group()
