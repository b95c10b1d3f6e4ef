"""Gathers predictions, one rank's batch being short. With --fixed it gathers the lengths first."""

import os
import sys

import torch
import torch.distributed as dist

use_gpu = torch.cuda.is_available()
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if use_gpu else torch.device("cpu")
if use_gpu:
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if use_gpu else "gloo")
rank, size = dist.get_rank(), dist.get_world_size()

model = torch.nn.Linear(16, 4).to(device)
with torch.no_grad():
    predictions = model(torch.randn(5 if rank == size - 1 else 8, 16, device=device))
if "--fixed" in sys.argv:
    longest = torch.tensor(len(predictions), device=device)
    dist.all_reduce(longest, dist.ReduceOp.MAX)
    predictions = torch.nn.functional.pad(predictions, (0, 0, 0, int(longest) - len(predictions)))
gathered = [torch.empty_like(predictions) for _ in range(size)]
dist.all_gather(gathered, predictions)
dist.destroy_process_group()
