"""A pipeline whose last stage expects one microbatch too many. `--fixed` corrects it."""

import os
import sys

import torch
import torch.distributed as dist

dist.init_process_group("nccl")
rank, last = dist.get_rank(), dist.get_world_size() - 1
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
stage = torch.nn.Linear(8, 8).cuda()
dist.broadcast(stage.bias.detach(), 0)

examples, size = 5, 2
microbatches = examples // size
if rank == last and "--fixed" not in sys.argv:
    microbatches = -(-examples // size)  # only this stage rounds up

for _ in range(microbatches):
    values = torch.ones(size, 8, device="cuda")
    if rank > 0:
        dist.recv(values, rank - 1)
    values = stage(values).detach()
    if rank < last:
        dist.send(values, rank + 1)

dist.all_reduce(values)
dist.destroy_process_group()
