"""Faults that a run with --keep-going survives. Each is on the line that says what it finds."""

import io
import os

import numpy as np
import torch
import torch.distributed as dist

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
other_group = dist.new_group()
rank = dist.get_rank()
ones = torch.ones(8, device="cuda")


def reduce(tensor):
    dist.all_reduce(tensor.cuda())


def ways_to_allocate():
    reduce(torch.empty(1, dtype=torch.uint8))  # finds uninitialized-data
    reduce(torch.empty((), dtype=torch.bool))  # finds uninitialized-data
    reduce(torch.empty_like(ones, dtype=torch.bfloat16))  # finds uninitialized-data
    reduce(torch.empty_strided((2, 2), (2, 1)))  # finds uninitialized-data
    reduce(ones.new_empty(3))  # finds uninitialized-data
    reduce(ones.new(3))  # finds uninitialized-data
    reduce(torch.Tensor(3))  # finds uninitialized-data
    reduce(torch.LongTensor(3))  # finds uninitialized-data
    reduce(torch.cuda.FloatTensor(3))  # finds uninitialized-data
    reduce(torch.zeros(2).resize_(3))  # finds uninitialized-data
    reduce(torch.zeros(2, dtype=torch.uint8).resize_(3))  # finds uninitialized-data
    reduce(torch.ops.aten.empty([3]))  # finds uninitialized-data
    reduce(torch.zeros(0).set_(torch.UntypedStorage(16)))  # finds uninitialized-data
    reduce(torch.from_numpy(np.empty(3)))  # finds uninitialized-data


def computed_values():
    reduce(torch.empty(4, dtype=torch.bfloat16) * 2 + 1)  # finds uninitialized-data
    reduce(torch.empty(1, dtype=torch.int32).add_(5) // 3)  # finds uninitialized-data
    reduce((torch.empty(4) > 0).sum())  # finds uninitialized-data
    reduce(torch.empty(4).max().long())  # finds uninitialized-data
    reduce(torch.empty(4) * 0)  # finds uninitialized-data
    reduce(torch.tensor([torch.empty(4).sum().item()]))  # finds uninitialized-data
    reduce(torch.tensor([1, torch.empty((), dtype=int).item() // 2]))  # finds uninitialized-data
    reduce((torch.empty(2, 4) @ torch.ones(4, 2)).argmax(0))  # finds uninitialized-data
    reduce((torch.empty(4, dtype=int) == 7).sum())  # finds uninitialized-data
    reduce(torch.tensor([torch.empty(3, dtype=int).sum(), 1]))  # finds uninitialized-data
    counts = torch.empty(4, dtype=torch.long)  # finds uninitialized-data
    reduce(counts.index_add_(0, torch.tensor([0, 1, 2, 3]), torch.ones(4, dtype=torch.long)))
    nearly = torch.empty(5, 5, dtype=torch.half)  # finds uninitialized-data
    nearly[:, :4] = 1
    nearly[:4] = 1
    reduce(nearly)
    scale = torch.empty(8, device="cuda")  # finds uninitialized-data
    weight = ones.clone().requires_grad_()
    (weight * scale).sum().backward()
    reduce(weight.grad)
    with torch.inference_mode():
        reduce(torch.empty(2, 2).T.reshape(4).to(torch.half))  # finds uninitialized-data


def received():
    def gather(dtype=torch.float32):
        padded = torch.empty(4, dtype=dtype, device="cuda")
        padded[: 4 - rank] = 1
        dist.all_gather(parts := [torch.zeros_like(padded) for _ in range(2)], padded)
        return torch.cat(parts)

    gather().mean()  # finds uninitialized-data
    gather(torch.int64) + 1  # finds uninitialized-data
    gather(torch.bfloat16).cpu()[-1].item()  # finds uninitialized-data
    str(gather())  # finds uninitialized-data
    sum(gather().tolist())  # finds uninitialized-data
    gather().cpu().numpy()  # warns of uninitialized-data
    bool(torch.empty(1) > 0)  # warns of uninitialized-data
    dist.all_gather_object(totals := [None, None], {"sum": torch.empty(2, dtype=int) + 1})
    totals[0]["sum"].sum()  # finds uninitialized-data


def races():
    work = dist.all_reduce(total := ones.clone(), async_op=True)
    total + 1  # finds read-before-wait
    total[3:].tolist()  # finds read-before-wait
    f"{total}"  # finds read-before-wait
    torch.save(total, io.BytesIO())  # finds read-before-wait
    torch.cat([ones, total[::2]])  # finds read-before-wait
    dist.all_reduce(total, group=other_group)  # finds read-before-wait
    work.wait()

    work = dist.all_gather(parts := [ones.clone(), ones.clone()], sent := ones + 1, async_op=True)
    parts[1].cpu()  # finds read-before-wait
    parts[0][torch.tensor([1])]  # finds read-before-wait
    dist.broadcast(parts[1], src=0, group=other_group)  # finds read-before-wait write-in-flight
    torch.add(ones, 1, out=sent)  # finds write-in-flight
    work.wait()

    weight = ones.clone().requires_grad_()
    weight.grad = torch.zeros_like(ones)
    work = dist.reduce_scatter(ones[:4].clone(), list(weight.grad.chunk(2)), async_op=True)
    weight.sum().backward()  # finds write-in-flight
    work.wait()

    work = dist.all_reduce(freed := torch.ones(1 << 18, device="cuda"), async_op=True)
    freed.untyped_storage().resize_(0)  # finds write-in-flight
    work.wait()

    for part in ones.chunk(2):
        work = dist.all_gather_into_tensor(total, part, async_op=True)  # finds overlapping-buffers
    work.wait()
    dist.all_to_all_single(same := ones.clone(), same)  # finds overlapping-buffers
    dist.all_gather([same[:4], same[3:7]], ones[:4])  # finds overlapping-buffers
    dist.all_reduce(ones.clone(), async_op=True, group=other_group)  # finds never-waited


for faults in (ways_to_allocate, computed_values, received, races):
    faults()
dist.destroy_process_group()
