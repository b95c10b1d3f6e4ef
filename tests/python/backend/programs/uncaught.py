"""An exception ends rank 2. The argument is "numpy" or "torch"."""

import sys

import rankwise

if sys.argv[1] == "numpy":
    import numpy as np

    group = rankwise.open()
    rank = group.rank

    def reduce():
        rankwise.all_reduce(np.ones(1), group=group)
else:
    import torch
    import torch.distributed as dist

    dist.init_process_group("rankwise")
    rank = dist.get_rank()

    def reduce():
        dist.all_reduce(torch.ones(1), async_op=True).get_future().wait()
        dist.barrier()


reduce()
if rank == 2:
    raise KeyError("a bad sample")
try:
    dist.barrier() if sys.argv[1] == "torch" else reduce()
except rankwise.Error as error:
    print(f"rank {rank} lost {error.lost_ranks}: {error}", flush=True)
