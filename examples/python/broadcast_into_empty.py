"""Rank 0 has three integers, and the others do not know their type or number.

dist.broadcast into torch.empty(3) fills float32 elements with the bytes of int64 ones, which print
as 1.4013e-45, 0, 2.8026e-45. With rankwise.broadcast, receivers pass no buffer.

    torchrun --nproc-per-node 4 broadcast_into_empty.py
"""

import os

import torch
import torch.distributed as dist

import rankwise

device = "cuda" if torch.cuda.is_available() else "cpu"
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("rankwise")  # or "nccl" or "gloo": the calls below work on any group
rank = dist.get_rank()

values = rankwise.broadcast(torch.tensor([1, 2, 3], device=device) if rank == 0 else None)

assert values.dtype == torch.int64 and values.tolist() == [1, 2, 3]
print(f"ok on rank {rank}: {values}")
dist.destroy_process_group()
