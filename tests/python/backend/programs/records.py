"""Ranks disagree on a call of a subgroup, go on, and save their records in the folder given."""

import contextlib
import sys

import torch
import torch.distributed as dist

import rankwise

dist.init_process_group(sys.argv[1])
rank = dist.get_rank()
everyone = dist.new_group(backend="rankwise")
pair = dist.new_group([1, 2], backend="rankwise")
dist.all_reduce(torch.ones(2), group=everyone)
if rank > 0:
    with contextlib.suppress(rankwise.UsageError):
        dist.all_reduce(torch.ones(rank, 3), group=pair)  # the fault
dist.barrier()
dist.destroy_process_group()
rankwise.save_records(sys.argv[2])
