"""Logs the loss while the gradients are on their way, if there is time for that.

Whether there is depends on each rank's own timing, so now and then only some of them log. With
--fixed, all do.
"""

import os
import sys

import torch
import torch.distributed as dist

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")

gradients = torch.ones(1024, device="cuda")
loss = torch.ones(1, device="cuda")

work = dist.all_reduce(gradients, async_op=True)
has_time = not work.is_completed()
if has_time or "--fixed" in sys.argv:
    dist.all_reduce(loss)  # bug
work.wait()

dist.destroy_process_group()
