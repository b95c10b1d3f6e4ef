"""Does other work while the gradients are on their way, and logs the loss if they are slow.

Whether they are depends on each rank's own timing, so now and then only some ranks log. With
--fixed, all do. Run it on 2 ranks.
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
chores = ["load a batch", "augment it", "save a sample"]
while chores and not work.is_completed():
    chores.pop()
if not chores or "--fixed" in sys.argv:
    dist.all_reduce(loss)  # bug
work.wait()

dist.destroy_process_group()
