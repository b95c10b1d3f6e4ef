"""Each sample takes the patches of its least correlated partner, which may be on any rank.

Only the small pooled features are gathered. fetch_rows then moves just the blocks that are wanted.

    torchrun --nproc-per-node 4 cross_correlation.py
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

BATCH, PATCHES, DIM = 3, 4, 5
torch.manual_seed(0)
everything = torch.randn(world * BATCH, PATCHES, DIM).to(device)  # only to check the result
own = slice(rank * BATCH, (rank + 1) * BATCH)

patches = everything[own]
pooled = patches.mean(dim=1)
least = (pooled @ rankwise.all_gather(pooled).T).argmin(dim=1)
partners = rankwise.fetch_rows(patches, least)

reference = everything.mean(dim=1)
assert torch.equal(partners, everything[(reference[own] @ reference.T).argmin(dim=1)])
print(f"ok on rank {rank}: the partners are samples {least.tolist()}")
dist.destroy_process_group()
