"""The backend and the Python API inside functions that torch.compile traces."""

import torch
import torch.distributed as dist
from job import check, left, rank, right, run_checks, same, size

import rankwise


@check
def a_whole_step():
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1, bias=False))

    @torch.compile(backend="aot_eager")
    def step(batch):
        dist.all_reduce(scale := torch.ones(1))
        (rankwise.all_gather(model(batch)) * scale).sum().backward()
        dist.barrier()
        sending = dist.isend(torch.full([2, 2], rank).T, right)
        dist.recv(received := torch.empty(2, 2, dtype=torch.int64).T, left)
        sending.wait()
        return received + 1

    for _ in range(2):
        model.zero_grad()
        same(step(torch.ones(rank + 1, 2)), torch.full([2, 2], left + 1))
        same(model.module.weight.grad, torch.full([1, 2], size * size * (size + 1) / 2))


run_checks()
