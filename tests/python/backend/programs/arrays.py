"""The Python API on NumPy arrays, in a process that never imports PyTorch."""

import sys

import numpy as np

import rankwise

group = rankwise.open()
rank, size = group.rank, group.size
ranks = range(size)


def data(seed, *shape, dtype=np.int32):
    return np.random.default_rng(seed).integers(0, 4, shape).astype(dtype)


def same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def refused(kind, phrase, call, *arguments):
    try:
        call(*arguments, group=group)
    except rankwise.UsageError as error:
        assert error.finding["kind"] == kind and phrase in str(error), error
        texts = rankwise.all_gather_ragged([np.array(list(str(error)))], group=group)
        assert {"".join(text) for text in texts} == {str(error)}
    else:
        raise AssertionError("the call was accepted")


for dtype in (np.bool_, np.uint64, np.float16, np.complex64, "U3", "datetime64[s]"):
    parts = [data(r, 3, r, dtype=dtype).T for r in ranks]
    whole = np.concatenate(parts)
    same(rankwise.all_gather(parts[rank], group=group), whole)
    asked = data(rank, 2, rank) % len(whole)
    same(rankwise.fetch_rows(parts[rank], asked, group=group), whole[asked])
    same(rankwise.broadcast(whole if rank == 1 else None, 1, group=group), whole)
    items = rankwise.all_gather_ragged([parts[rank]] * rank, group=group)
    for item, owner in zip(items, np.repeat(ranks, ranks), strict=True):
        same(item, parts[owner])

for op, reference in {"sum": np.sum, "product": np.prod, "min": np.min, "max": np.max}.items():
    for dtype in (np.bool_, np.uint8, np.int64, np.float32):
        parts = np.stack([data(r, size + 1, 2, dtype=dtype) for r in ranks])
        total = reference(parts, 0).astype(dtype)
        same(rankwise.all_reduce(parts[rank], op, group=group), total)
        same(
            rankwise.reduce_scatter(parts[rank], op, group=group), np.array_split(total, size)[rank]
        )
same(rankwise.all_reduce(np.complex128(2j * rank), "avg", group=group), np.array((size - 1) * 1j))
same(rankwise.all_reduce(np.ones(2, ">f4"), group=group), np.full(2, size, np.float32))
same(rankwise.all_gather(np.int64(rank), group=group), np.arange(size))
same(rankwise.all_gather(np.zeros((0, 2)), group=group), np.zeros((0, 2)))

sent = np.repeat(ranks, rank) + 10 * rank
got, counts = rankwise.all_to_all(sent, [rank] * size, group=group, return_counts=True)
same(got, np.repeat(ranks, ranks) * 10 + rank)
same(rankwise.all_to_all(got, counts, group=group), sent)

good = data(0, 2, 3)
refused("invalid-argument", "object", rankwise.all_gather, good.astype(object) if rank else good)
refused("invalid-argument", "not supported for U", rankwise.all_reduce, good.astype("U1"))
refused("dtype-mismatch", "int8", rankwise.all_gather, good.astype(np.int8) if rank else good)
refused("shape-mismatch", "trailing", rankwise.all_gather, good.T if rank else good)
refused("invalid-argument", "99 is out of range", rankwise.fetch_rows, good, [99 * (rank == 1)])
same(rankwise.all_reduce(good, group=group), good * size)

assert "torch" not in sys.modules
group.close()
print("all checked")
