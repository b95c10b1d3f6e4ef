"""The Python API on tensors, against what one process computes from all ranks' data."""

import itertools
import random

import torch
import torch.distributed as dist
from job import check, device, everyone_raises, last, rank, ranks, run_checks, same, size
from torch import nn
from torch.autograd import forward_ad

import rankwise

REDUCTIONS = {"sum": "sum", "avg": "mean", "product": "prod", "min": "amin", "max": "amax"}


def data(seed, *shape):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=generator, dtype=torch.float64).to(device)


def compare(parallel, serial, inputs, *, frozen=()):
    """`serial` maps all ranks' inputs to all their outputs. The ranks in `frozen` need no gradient.

    It compares values and two orders of gradients, of the sum of a different loss on each rank.
    """

    def loss(output, owner):
        return (output.square() * data(100 + owner, *output.shape)).sum()

    leaves = [each.clone().requires_grad_() for each in inputs]
    outputs = serial(leaves)
    total = sum(map(loss, outputs, ranks))
    firsts = torch.autograd.grad(total, leaves, create_graph=True, materialize_grads=True)
    own = inputs[rank].clone().requires_grad_(rank not in frozen)
    output = parallel(own)
    torch.testing.assert_close(output, outputs[rank])
    if frozen:
        loss(output, rank).backward()
        torch.testing.assert_close(own.grad, None if rank in frozen else firsts[rank])
        return
    (first,) = torch.autograd.grad(loss(output, rank), own, create_graph=True)
    torch.testing.assert_close(first, firsts[rank])
    (second,) = torch.autograd.grad(loss(first, rank), own)
    total = sum(map(loss, firsts, ranks))
    seconds = torch.autograd.grad(total, leaves, materialize_grads=True)
    torch.testing.assert_close(second, seconds[rank])


def compare_calls(chance):
    row = [chance.randint(1, 3) for _ in range(chance.randint(0, 2))]
    lengths = [chance.randint(0, 4) for _ in ranks]
    lengths[chance.randrange(size)] += 1
    uneven = [data(chance.randrange(99), length, *row) for length in lengths]
    alike = [data(seed, sum(lengths), *row) for seed in chance.sample(range(99), size)]
    frozen = [chance.randrange(size)] if size > 1 and chance.random() < 0.4 else []
    root = chance.choice([r for r in ranks if r not in frozen])
    op = chance.choice(list(REDUCTIONS))
    asked = [chance.choices(range(sum(lengths)), k=chance.randint(0, 5)) for _ in ranks]
    sent = [[0] * size for _ in ranks]
    for owner, length in enumerate(lengths):
        for target in chance.choices(ranks, k=length):
            sent[owner][target] += 1

    def reduced(all):
        return getattr(torch.stack(all), REDUCTIONS[op])(0)

    def exchanged(all):
        return [torch.cat([all[r].split(sent[r])[to] for r in ranks]) for to in ranks]

    for parallel, serial, inputs in [
        (rankwise.all_gather, lambda all: [torch.cat(all)] * size, uneven),
        (rankwise.all_gather, lambda all: [torch.cat(all)] * size, alike),
        (
            lambda x: torch.cat([t.flatten() for t in rankwise.all_gather_ragged([x, x.sum()])]),
            lambda all: [torch.cat([t.flatten() for x in all for t in (x, x.sum())])] * size,
            uneven,
        ),
        (
            lambda x: rankwise.fetch_rows(x, asked[rank]),
            lambda all: [torch.cat(all)[indices] for indices in asked],
            uneven,
        ),
        (lambda x: rankwise.all_to_all(x, sent[rank]), exchanged, uneven),
        (lambda x: rankwise.broadcast(x, root), lambda all: [all[root]] * size, alike),
        (lambda x: rankwise.all_reduce(x, op), lambda all: [reduced(all)] * size, alike),
        (
            lambda x: rankwise.reduce_scatter(x, op, counts=lengths),
            lambda all: reduced(all).split(lengths),
            alike,
        ),
        (
            lambda x: rankwise.reduce_scatter(x, op),
            lambda all: reduced(all).tensor_split(size),
            alike,
        ),
    ]:
        compare(parallel, serial, inputs, frozen=frozen)


@check
def gradients():
    for seed in range(8):
        compare_calls(random.Random(seed))
    inputs = [data(r, size, 2) for r in ranks]
    for op, name in REDUCTIONS.items():

        def reduced(all, name=name):
            return getattr(torch.stack(all), name)(0)

        compare(lambda x, op=op: rankwise.all_reduce(x, op), lambda a: [reduced(a)] * size, inputs)
        compare(
            lambda x, op=op: rankwise.reduce_scatter(x, op), lambda a: reduced(a).split(1), inputs
        )


@check
def gradients_of_ranks_without_data():
    weight = data(0, 3).requires_grad_()
    got = rankwise.broadcast(weight if rank == last else None, last)
    same(got, weight)
    got.mul_(rank + 1).sum().backward()
    same(weight.grad, torch.full_like(weight, sum(ranks) + size) if rank == last else None)

    weight.grad = None
    (got,) = rankwise.all_gather_ragged([weight] if rank == 0 else [])
    got.sum().backward()
    same(weight.grad, torch.full_like(weight, size) if rank == 0 else None)

    with torch.set_grad_enabled(rank == 0):
        got = rankwise.all_gather(weight)
    if rank == 0 and size > 1:
        try:
            got.sum().backward()
        except rankwise.UsageError as error:
            assert "with gradients off" in str(error)
        else:
            raise AssertionError("a gradient lacks the other ranks' parts")


@check
def contrastive_loss():
    lengths = [5, 3, 0, 6][-size:]
    images, texts = data(1, sum(lengths), 7), data(2, sum(lengths), 7)

    def loss(model, images, texts, gather):
        pairs = gather(nn.functional.normalize(model(torch.stack([images, texts], 1)), dim=2))
        logits = pairs[:, 0] @ pairs[:, 1].T / 0.1
        return nn.functional.cross_entropy(logits, torch.arange(len(pairs), device=device))

    def build():
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(7, 9), nn.Tanh(), nn.Linear(9, 4)).double().to(device)

    whole, part = build(), nn.parallel.DistributedDataParallel(build())
    loss(whole, images, texts, lambda features: features).backward()
    own = images.split(lengths)[rank], texts.split(lengths)[rank]
    loss(part, *own, rankwise.all_gather).backward()
    for ours, theirs in zip(part.parameters(), whole.parameters(), strict=True):
        assert theirs.grad.abs().max() > 1e-3
        torch.testing.assert_close(ours.grad, theirs.grad, rtol=1e-9, atol=1e-12)


@check
def awkward_tensors():
    strided = [data(r, 3, 2 * size).T[::2] for r in ranks]
    own, stacked = strided[rank], torch.stack(strided)
    same(rankwise.all_gather(own), torch.cat(strided))
    same(rankwise.all_reduce(own, "max"), stacked.amax(0))
    same(rankwise.reduce_scatter(own, "min"), stacked.amin(0)[rank, None])
    same(rankwise.all_to_all(own), stacked[:, rank])
    same(rankwise.broadcast(own), strided[0])
    same(rankwise.fetch_rows(own, [[0], [size * size - 1]]), torch.cat(strided)[[0, -1], None])
    same(own, data(rank, 3, 2 * size).T[::2])

    number = torch.tensor(rank, device=device)
    same(rankwise.all_gather(number), torch.arange(size, device=device))
    same(rankwise.all_reduce(number), torch.tensor(sum(ranks), device=device))
    same(rankwise.broadcast(number if rank == 0 else None), number * 0)
    same(rankwise.fetch_rows(number, last), number * 0 + last)
    same(rankwise.all_gather_ragged([number]), list(torch.arange(size, device=device)))

    nothing = data(0, 0, 3)
    for call in (rankwise.all_gather, rankwise.all_reduce, rankwise.all_to_all):
        same(call(nothing), nothing)
    same([rankwise.reduce_scatter(nothing), rankwise.broadcast(nothing)], [nothing] * 2)
    same(rankwise.fetch_rows(nothing, []), nothing)
    assert rankwise.all_gather(data(0, 2, 0)).shape == (2 * size, 0)
    assert rankwise.all_gather_ragged([], return_counts=True) == ([], [0] * size)
    whole, counts = rankwise.all_gather(own if rank == 0 else data(0, 0), return_counts=True)
    same(whole, strided[0])
    assert counts == [size] + [0] * last

    lists = [[data(i, i % 4, 1 + r) for i in range(60 * r)] for r in ranks]
    same(rankwise.all_gather_ragged(lists[rank]), list(itertools.chain(*lists)))
    with torch.inference_mode():
        same(rankwise.all_gather(own + 0), torch.cat(strided))


@check
def dtypes():
    table = torch.tensor([[r + 1, 0, 2] for r in ranks], device=device)
    integers = (torch.int8, torch.int16, torch.uint16, torch.uint32, torch.uint64, torch.bool)
    for dtype in (*integers, torch.half, torch.bfloat16, torch.complex64, torch.float8_e5m2):
        own = table[rank].to(dtype)
        assert rankwise.all_gather(own[None]).tolist() == table.to(dtype).tolist()
        assert rankwise.fetch_rows(own[None], [last]).tolist() == table[-1:].to(dtype).tolist()
        if dtype is not torch.float8_e5m2:
            total = rankwise.all_reduce(own)
            assert total.dtype is dtype and total.tolist() == table.sum(0).to(dtype).tolist()
    huge = torch.tensor([(1 << 63) + 5 if rank == 0 else 7], dtype=torch.uint64, device=device)
    assert rankwise.all_reduce(huge, "max").tolist() == [(1 << 63) + 5]
    large = torch.full([size], 60000, dtype=torch.half, device=device)
    same(rankwise.all_reduce(large, "avg"), large)
    with torch.autocast(device, torch.bfloat16):
        same(rankwise.all_gather_ragged([large, large]), [large] * 2 * size)
        same(rankwise.reduce_scatter(large.sign(), "product"), large.sign()[:1])
    rotated = (table[rank] * 1j).conj()
    same(rankwise.all_gather(rotated[None]), table * -1j)


@check
def subgroups():
    group = dist.new_group([last - 1, last])
    if rank >= last - 1:
        same(rankwise.broadcast(data(rank, 2), 1, group=group), data(last, 2))
        return
    try:
        rankwise.all_gather(data(0, 2), group=group)
    except rankwise.UsageError as error:
        assert "not in the group" in str(error)
    else:
        raise AssertionError("a rank outside the group took part")


@check
def bad_input():
    good, odd = data(rank, 2, 3), rank == last
    calls = (
        *(rankwise.all_gather, rankwise.all_reduce, rankwise.reduce_scatter, rankwise.all_to_all),
        *(rankwise.broadcast, lambda x: rankwise.fetch_rows(x, [0])),
    )
    for call in (*calls, lambda x: rankwise.all_gather_ragged([x])):
        with everyone_raises("invalid-argument", f"rank {last}", "sparse", "api.py:"):
            call(good.to_sparse() if odd else good)
        with everyone_raises("dtype-mismatch", "float32", "float64"):
            call(good.float() if odd else good)
    for call in calls:
        with everyone_raises("shape-mismatch", "[3, 2]", "[2, 3]"):
            call(good.T if odd else good)
    for index in (2 * size, -1):
        with everyone_raises("invalid-argument", f"index {index} is out of range for {2 * size}"):
            rankwise.fetch_rows(good, [0, index if odd else 1])
    for kind, phrase, wrong, right in [
        ("invalid-argument", "float8", [good.to(torch.float8_e5m2)], [good]),
        ("invalid-argument", "avg is not supported for int64", [good.long(), "avg"], [good, "avg"]),
        ("invalid-argument", "'mean'", [good, "mean"], [good]),
        ("invalid-argument", "a list", [[1.0]], [good]),
        ("invalid-argument", "meta", [good.to("meta")], [good]),
        ("invalid-argument", "uninitialized", [nn.UninitializedParameter()], [good]),
        ("reduce-op-mismatch", "max", [good, "max"], [good]),
        ("count-mismatch", "[1, 3]", [good[:1]], [good]),
    ]:
        with everyone_raises(kind, phrase):
            rankwise.all_reduce(*(wrong if odd else right))
    with everyone_raises("invalid-argument", "indices are float32"):
        rankwise.fetch_rows(good, [0.5] if odd else [0])
    with everyone_raises("invalid-argument", "mixes float32 and float64"):
        rankwise.all_gather_ragged([good, good.float()])
    with everyone_raises("invalid-argument", "split as"):
        rankwise.all_to_all(good, [5] * size if odd else None)
    with everyone_raises("invalid-argument", "rank 0: it is given None"):
        rankwise.broadcast(None)
    with forward_ad.dual_level(), everyone_raises("invalid-argument", "forward-mode"):
        rankwise.all_gather_ragged([forward_ad.make_dual(good, good) if odd else good, good])
    with everyone_raises(None, "torch.func"):
        torch.func.grad(lambda x: rankwise.all_gather(x).sum())(good)
    with everyone_raises("root-mismatch", f"root {last}"):
        rankwise.broadcast(good, rank)
    same(rankwise.all_gather(good), torch.cat([data(r, 2, 3) for r in ranks]))


@check
def different_calls():
    with everyone_raises("op-mismatch", "all_gather", "all_reduce"):
        (rankwise.all_gather if rank == last else rankwise.all_reduce)(data(0, 2))  # culprit


run_checks()
