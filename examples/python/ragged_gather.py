"""Joins lists of unequal length, and then hundreds of tensors of unequal length to sample from.

torchrun --nproc-per-node 4 ragged_gather.py
"""

import os

import torch
import torch.distributed as dist

import rankwise

device = "cuda" if torch.cuda.is_available() else "cpu"
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("rankwise")  # or "nccl" or "gloo": the calls below work on any group
rank, world = dist.get_rank(), dist.get_world_size()

joined = rankwise.all_gather(torch.arange(5 + rank, device=device))
assert joined.tolist() == [i for r in range(world) for i in range(5 + r)]


def sequences_of(owner: int) -> list[torch.Tensor]:
    generator = torch.Generator().manual_seed(owner)
    lengths = torch.randint(1, 30, [200 + 10 * owner], generator=generator).tolist()
    return [torch.randn(length, 8, generator=generator).to(device) for length in lengths]


pool = rankwise.all_gather_ragged(sequences_of(rank))

expected = [sequence for r in range(world) for sequence in sequences_of(r)]
assert all(torch.equal(a, b) for a, b in zip(pool, expected, strict=True))
print(f"ok on rank {rank}: {len(joined)} numbers, and {len(pool)} sequences to sample from")
dist.destroy_process_group()
