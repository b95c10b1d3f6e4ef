"""Correct uses of torch.empty and of pending work, which look much like the faults."""

import os
import pickle

import numpy as np
import torch
import torch.distributed as dist

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
rank = dist.get_rank()
DTYPES = (torch.float32, torch.float64, torch.bfloat16, torch.half, torch.int64, torch.uint8)


def reduce(tensor):
    dist.all_reduce(tensor := tensor.cuda().contiguous())
    assert not tensor.isnan().any()


def main():
    for dtype in DTYPES:
        table = torch.empty(3, 5, dtype=dtype)
        for column in range(5):
            table[:, column] = torch.randint(0, 256, (3,)).to(dtype)
        reduce(table)
        table = torch.empty(6, dtype=dtype)
        table[torch.tensor([5, 0, 2])] = 1
        table.masked_fill_(torch.tensor([0, 1, 0, 1, 0, 0]).bool(), 2)
        table.scatter_(0, torch.tensor([4]), 3)
        reduce(table)
        reduce(torch.where(torch.zeros(4).bool(), torch.empty(4, dtype=dtype), 1))
        reduce(torch.cat([torch.ones(3, dtype=dtype), torch.empty(2, dtype=dtype)]).add(1)[:3])
        reduce(torch.zeros_like(torch.empty(4, dtype=dtype)))
        reduce(torch.empty(4, dtype=dtype).random_(0, 5))

    reduce(torch.nn.init.orthogonal_(torch.empty(3, 3)))
    reduce(torch.nn.init.trunc_normal_(torch.empty(3, 3)))
    reduce(torch.nn.init.eye_(torch.empty(3, 3)))
    reduce(torch.addmm(torch.empty(2, 2), torch.eye(2), torch.eye(2), beta=0))
    reduce(torch.empty(4, dtype=torch.int64) * 0)
    reduce(torch.arange(4, out=torch.empty(4, dtype=torch.int64)))
    rows = torch.empty(4, 3)
    rows[:2] = 1
    reduce(torch.nn.functional.dropout(rows @ torch.rand(3, 3)).softmax(-1)[:2])

    noise = torch.empty(1 << 20, dtype=torch.uint8)
    noise.numpy()[:] = np.random.default_rng(rank).integers(0, 256, 1 << 20)
    reduce(noise)
    array = np.empty(3, dtype=np.int32)
    array[:] = 7
    reduce(torch.from_numpy(array))
    stale = torch.empty(4) > 0
    stale.numpy()[:] = False
    reduce(stale)

    # Padding travels, and is dropped before anything uses it.
    padded = torch.empty(4, device="cuda")
    padded[: 4 - rank] = 1
    dist.all_gather_into_tensor(gathered := torch.empty(2, 4, device="cuda"), padded)
    is_real = torch.arange(4, device="cuda") < torch.tensor([[4], [3]], device="cuda")
    assert gathered.cpu().double().flip(0).T[:3].sum() == 6
    assert gathered[is_real].sum() == gathered.masked_fill(~is_real, 0).sum() == 7
    assert sum(gathered.tolist()[1][:3]) == 3
    assert pickle.loads(pickle.dumps(gathered.tolist()))[0] == [1] * 4

    # Neighbours of a pending buffer, its input, and the rank's own part are free to read.
    flat = torch.ones(12, device="cuda")
    work = dist.all_gather_into_tensor(flat[:8], flat[4 * rank : 4 * rank + 4], async_op=True)
    flat[8:] += flat[4 * rank : 4 * rank + 4]
    flat[torch.tensor([9, 11])] = flat[torch.tensor([8, 10])]
    assert torch.empty_like(flat).shape == flat.view(-1).detach().shape
    work.wait()
    table = torch.zeros(4, 3, device="cuda")
    work = dist.all_gather([table[:, 0], table[:, 2]], flat[8:], async_op=True)
    table[:, 1] += 1
    work.wait()
    assert table.sum() == 20

    # Showing a buffer before it is filled harms nobody.
    before = (
        torch.empty(1, dtype=torch.int64, device="cuda").fill_(1)
        if rank == 0
        else padded.new_empty(1).long()
    )
    print(before, before.item(), before.tolist())
    dist.broadcast(before, src=0)


main()
dist.destroy_process_group()
