"""usage: ddp_steps.py WIDTH BATCH STEPS [--pause]

Trains a small model with DDP and Adam, and prints the median seconds of a step. With --pause, every
rank then stays until rank 0's standard input ends.
"""

import os
import statistics
import sys
import time

import torch
import torch.distributed as dist
from torch import nn

width, batch, steps = map(int, sys.argv[1:4])
use_gpu = torch.cuda.is_available()
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if use_gpu else torch.device("cpu")
if use_gpu:
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if use_gpu else "gloo")

layers = [layer for _ in range(4) for layer in (nn.Linear(width, width), nn.ReLU())]
model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers).to(device))
optimizer = torch.optim.Adam(model.parameters())
inputs = torch.randn(batch, width, device=device)
seconds = []
for _ in range(steps):
    start = time.perf_counter()
    optimizer.zero_grad()
    model(inputs).square().mean().backward()
    optimizer.step()
    seconds.append(time.perf_counter() - start)

dist.barrier()
if dist.get_rank() == 0:
    print("step", statistics.median(seconds), flush=True)
    if "--pause" in sys.argv:
        sys.stdin.read()
dist.barrier()
dist.destroy_process_group()
