"""What the backend adds on CPU tensors: its errors, and how it waits."""

import datetime
import gc
import os
import signal
import sys
import threading
import time
import weakref

import torch
import torch.distributed as dist
from job import check, everyone_raises, last, left, rank, ranks, right, run_checks, same, size
from torch.utils.checkpoint import checkpoint

odd = rank == last


def raised_by(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except BaseException as error:
        return error
    raise AssertionError("nothing was raised")


@check
def mismatches():
    mine = torch.ones(3 if odd else 4)
    line = sys._getframe().f_lineno + 2
    with everyone_raises("count-mismatch", f"host.py:{line}", "rankwise.all_gather"):
        dist.all_reduce(mine)
    assert mine.eq(1).all()
    with everyone_raises("count-mismatch"):
        dist.all_gather([torch.empty(4) for _ in ranks], mine)
    with everyone_raises("dtype-mismatch", "int64", "rankwise.broadcast"):
        dist.broadcast(torch.empty(3) if rank else torch.tensor([1, 2, 3]), 0)
    with everyone_raises("shape-mismatch"):
        dist.all_reduce(torch.ones(2, 3) if odd else torch.ones(3, 2))
    with everyone_raises("op-mismatch"):
        dist.barrier() if odd else dist.all_reduce(mine)
    with everyone_raises("count-mismatch"):
        dist.all_reduce(mine, async_op=True).get_future().wait()
    with everyone_raises("count-mismatch"):
        dist.all_reduce(mine, async_op=True)  # dropped, so the next wait tells of it
        dist.barrier()

    pair = dist.new_group([last - 1, last])
    if rank >= last - 1:
        error = raised_by(dist.all_reduce, mine, group=pair)
        assert [call["ranks"] for call in error.finding["calls"]] == [[last - 1], [last]], error


@check
def a_mismatch_inside_ddp():
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    loss = model(torch.ones(2)).sum()
    error = raised_by(dist.barrier if odd else loss.backward)
    assert error.finding["kind"] == "op-mismatch", error


@check
def ddp_finishes_inside_a_nested_backward_pass():
    class Net(torch.nn.Sequential):
        def forward(self, x):
            return self[1](checkpoint(self[0], x, use_reentrant=True))

    net = Net(torch.nn.Linear(64, 64), torch.nn.Linear(64, 64))
    model = torch.nn.parallel.DistributedDataParallel(net, bucket_cap_mb=0.001)
    for step in (1, 2):  # the first has a single bucket
        model(torch.ones(64, requires_grad=True)).sum().mul(rank).backward()
        torch.testing.assert_close(net[1].bias.grad, torch.full([64], step * last / 2))


@check
def refusals():
    good = torch.ones(2, 2)
    freed = torch.ones(3, 2)[1:]
    freed.untyped_storage().resize_(0)
    eight_bits = good.to(torch.float8_e5m2)
    for bad, phrase in [(good.to_sparse(), "sparse"), (eight_bits, "float8"), (freed, "no memory")]:
        with everyone_raises(None, phrase):
            dist.all_reduce(bad)
        with everyone_raises("op-mismatch", phrase):
            dist.all_reduce(bad if odd else good)
    with everyone_raises("op-mismatch", "expanded"):
        dist.all_reduce(torch.ones(1).expand(2, 2) if odd else good)
    for device in (None, torch.device("cpu")):
        with everyone_raises("op-mismatch", "sparse"), dist._coalescing_manager(device=device):
            dist.all_reduce(good.clone())
            dist.all_reduce(good.to_sparse() if odd else good)
    with everyone_raises(None, "in a tensor of 5"):
        dist.all_gather_into_tensor(torch.empty(5), good)
    dist.all_reduce(good)
    assert good.eq(size).all()


@check
def awkward_tensors():
    table = torch.arange(12.0).view(3, 4)
    dist.all_reduce((mine := table.clone())[:, 1])
    same(mine, table * torch.tensor([1, size, 1, 1]))
    dist.broadcast(mine := (table * (rank == 0)).T, 0)
    same(mine, table.T)
    dist.all_reduce(number := torch.tensor(1))
    assert number == size
    dist.all_gather([torch.empty(0) for _ in ranks], torch.empty(0))
    dist.all_gather(parts := [torch.empty(r) for r in ranks], torch.ones(rank))
    same(parts, [torch.ones(r) for r in ranks])
    dist.all_reduce(negated := torch.tensor(1j).conj().imag, dist.ReduceOp.MAX)
    assert negated == -1
    ring = [dist.P2POp(dist.isend, table.T, right), dist.P2POp(dist.irecv, mine.zero_(), left)]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    same(mine, table.T)


@check
def stock_groups_work_alongside():
    stock, functional = dist.new_group(backend="gloo"), torch.ops._c10d_functional
    for _ in range(100):
        dist.all_gather_into_tensor(torch.empty(size), torch.ones(1), group=stock)
        out = functional.all_gather_into_tensor_out(
            torch.tensor([rank]), size, stock.group_name, out=torch.empty(size, dtype=torch.int64)
        )
        assert functional.wait_tensor(out).tolist() == list(ranks)


@check
def batches_start_together():
    from torch.distributed import batch_isend_irecv

    ring = [
        dist.P2POp(dist.isend, torch.ones(2), right),
        dist.P2POp(dist.irecv, torch.ones(2), left),
    ]
    sent, received = batch_isend_irecv(ring)
    sent.wait()
    assert received.is_completed()


@check
def waits_release_the_gil_and_yield_to_signals():
    store = dist.distributed_c10d._get_default_store()
    if rank != 0:
        store.wait(["interrupted"])
    work = dist.all_reduce(mine := torch.ones(2), async_op=True)
    if rank == 0:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
        assert isinstance(raised_by(work.wait), KeyboardInterrupt)
        store.set("interrupted", "")
    work.wait()
    assert mine.eq(size).all()


@check
def dropped_work_lets_go_of_its_tensors():
    mine = torch.ones(5)
    alive = weakref.ref(mine.untyped_storage())
    dist.all_reduce(mine, async_op=True)
    del mine
    dist.barrier()
    gc.collect()
    assert alive() is None


@check
def a_timeout_ends_the_group():
    group = dist.new_group()
    if rank == 0:
        work = dist.all_reduce(torch.ones(1), group=group, async_op=True)
        start = time.monotonic()
        error = raised_by(work.wait, datetime.timedelta(seconds=0.2))
        assert isinstance(error, dist.DistBackendError) and "timed out after 0.2 s" in str(error)
        assert time.monotonic() - start >= 0.2
    dist.barrier()

    def go_on():
        dist.all_reduce(mine := torch.ones(1), group=group)  # rank 0's part may have got through
        assert mine == size
        dist.barrier(group)

    assert isinstance(raised_by(go_on), dist.DistBackendError)


run_checks()
