"""A user's job. PyTorch finds the backend before anything has imported Rankwise."""

import torch
import torch.distributed as dist

dist.init_process_group("rankwise")
total = torch.ones(3)
dist.all_reduce(total)

import rankwise  # noqa: E402

gathered = rankwise.all_gather(torch.ones(dist.get_rank() + 1))
print(f"total {total.tolist()}, gathered {len(gathered)}, with {rankwise.__path__[0]}")
dist.destroy_process_group()
