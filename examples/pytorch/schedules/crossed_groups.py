"""Reduces gradients and metrics at once, on two groups. Odd ranks start the metrics first.

That works for as long as each GPU runs both kernels side by side, which CUDA does not promise. With
--fixed, all ranks start them in one order.
"""

import os
import sys

import torch
import torch.distributed as dist

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")

pending = [
    (torch.ones(1024, device="cuda"), dist.new_group(group_desc="gradients")),
    (torch.ones(2, device="cuda"), dist.new_group(group_desc="metrics")),
]
for _, group in pending:
    dist.barrier(group, device_ids=[torch.cuda.current_device()])

if dist.get_rank() % 2 == 1 and "--fixed" not in sys.argv:
    pending.reverse()
works = [dist.all_reduce(tensor, group=group, async_op=True) for tensor, group in pending]  # bug
for work in works:
    work.wait()

dist.destroy_process_group()
