"""Rank 0 collects a score from each worker as they come, and picks the best. Run it on 4 ranks.

A tie should go to the lower rank, and goes to whichever came first. With --fixed, it does not.
"""

import sys

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()

if rank == 0:
    scores = {}
    for _ in range(1, world):
        score = torch.zeros(1)
        sender = dist.recv(score)
        scores[sender] = score.item()
    workers = sorted(scores) if "--fixed" in sys.argv else list(scores)
    best = max(workers, key=lambda worker: scores[worker])
    assert best == 1, f"the tie went to worker {best}"  # bug
else:
    dist.send(torch.tensor([0.9 if rank <= 2 else 0.5]), 0)

dist.destroy_process_group()
