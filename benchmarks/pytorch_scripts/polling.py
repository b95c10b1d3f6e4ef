"""Five steps that each poll an all_reduce, so that it has many schedules. All are clean."""

import os

import torch
import torch.distributed as dist

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")

for _ in range(5):
    work = dist.all_reduce(torch.ones(1024, device="cuda"), async_op=True)
    if not work.is_completed():
        work.wait()

dist.destroy_process_group()
