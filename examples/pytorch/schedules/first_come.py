"""Rank 0 collects a score from each worker, as they come, and names the best worker.

It takes the order of arrival for the order of the ranks. With --fixed, it asks who sent each.
"""

import sys

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()

if rank == 0:
    scores = torch.zeros(world)
    for arrival in range(1, world):
        score = torch.zeros(1)
        sender = dist.recv(score)
        scores[sender if "--fixed" in sys.argv else arrival] = score
    best = int(scores.argmax())
    assert best == world - 1, f"worker {best} does not have the best score"  # bug
else:
    dist.send(torch.tensor([float(rank)]), 0)

dist.destroy_process_group()
