"""Rank 0 takes rank 1 for the other member of a group, and the rest take rank 2."""

import torch.distributed as dist

dist.init_process_group("rankwise")
rank = dist.get_rank()
try:
    dist.new_group([0, 1] if rank == 0 else [0, 2])
except dist.DistBackendError as error:
    print(f"rank {rank}: {error}", flush=True)
dist.barrier()
dist.destroy_process_group()
