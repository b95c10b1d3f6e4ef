"""Rank 2 is killed beside a forked worker. Rank 1 then leaves a group in which rank 0 waits."""

import os
import signal

import torch
import torch.distributed as dist

import rankwise

dist.init_process_group("rankwise")
rank = dist.get_rank()
pair = dist.new_group([0, 1])
if rank < 2:
    dist.all_reduce(torch.ones(1), group=pair)
dist.barrier()
if rank == 2:
    if os.fork() == 0:
        os.setsid()
        os.closerange(0, 3)  # or the launcher would wait for its output
        signal.alarm(300)
        signal.pause()
    os.kill(os.getpid(), signal.SIGKILL)
try:
    dist.all_reduce(torch.ones(1), group=pair if rank == 0 else None)
except rankwise.Error as error:
    print(f"rank {rank} lost {error.lost_ranks}: {error}", flush=True)
