"""CUDA tensors: the order of streams, and the caching allocator.

A spinning kernel holds a stream back, so that a missing dependency gives wrong values.
"""

import datetime

import torch
import torch.distributed as dist
from job import check, last, left, rank, ranks, right, run_checks, same, size

COUNT = 1 << 18
TOTAL = sum(ranks) + size


def stall():
    torch.cuda._sleep(400_000_000)


def filled(value, count=COUNT):
    return torch.full([count], float(value), device="cuda")


def late(value):
    """A tensor that gets its value only after a stall of the current stream."""
    tensor = filled(-1)
    stall()
    return tensor.fill_(value)


def warm_up():
    """Connects the ranks and loads the kernels, either of which makes the host wait."""
    dist.all_reduce(late(0))
    dist.all_gather_into_tensor(filled(0, size * COUNT), filled(0).clone())
    torch.cuda.synchronize()
    dist.barrier()


@check
def calls_follow_the_current_stream():
    warm_up()
    for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
        for is_async in (False, True):
            with torch.cuda.stream(stream):
                work = dist.all_reduce(mine := late(rank + 1), async_op=is_async)
                if is_async:
                    work.wait()
                assert not stream.query(), "the host waited"
                same(mine.clone(), filled(TOTAL))


@check
def pending_work_leaves_the_current_stream_free():
    warm_up()
    mine = filled(rank + 1)
    if rank == last:
        dist.barrier(host_group)
    work = dist.all_reduce(mine, async_op=True)
    if rank != last:
        filled(0)
        torch.cuda.current_stream().synchronize()
        assert not work.is_completed()
        dist.barrier(host_group)
    with torch.cuda.stream(torch.cuda.Stream()):
        work.wait()
        same(mine.clone(), filled(TOTAL))
    assert work.is_completed()


@check
def futures_hold_back_the_stream_that_uses_them():
    warm_up()
    future = dist.all_reduce(late(rank + 1), async_op=True).get_future()
    same(future.then(lambda done: done.value()[0] * 2).wait(), filled(2 * TOTAL))


@check
def freed_inputs_are_not_reused_while_in_flight():
    warm_up()
    for drops_work in (False, True):
        dist.barrier()
        gathered, mine = filled(0, size * COUNT), filled(rank + 1)
        with torch.cuda.stream(torch.cuda.Stream()):
            blocker = dist.all_reduce(late(0), async_op=True)  # which the gather queues behind
        work = dist.all_gather_into_tensor(gathered, mine, async_op=True)
        address = mine.data_ptr()
        del mine
        if drops_work:
            del work
        fillers = [filled(-7) for _ in range(8)]
        assert not blocker.is_completed(), "the stall is too short to show anything"
        assert address not in [filler.data_ptr() for filler in fillers]
        torch.cuda.synchronize()
        same(gathered, torch.cat([filled(r + 1) for r in ranks]))


@check
def memory_is_reusable_right_after_a_wait():
    warm_up()
    mine = late(1)
    address = mine.data_ptr()
    spare = [filled(0) for _ in range(64)]  # takes the other free blocks of that size
    dist.all_reduce(mine, async_op=True).wait()
    del mine
    spare += [filled(0) for _ in range(64)]
    assert address in [each.data_ptr() for each in spare]


@check
def copies_are_ordered_too():
    warm_up()
    table = filled(0, size * COUNT).view(COUNT, size)
    dist.all_gather(list(table.unbind(1)), late(rank + 1), async_op=True)
    dist.all_reduce(table[:, last], async_op=True).wait()
    same(table[-1].tolist(), [*(r + 1.0 for r in range(last)), float(size * size)])
    ring = [dist.P2POp(dist.isend, late(rank), right), dist.P2POp(dist.irecv, table[:, 0], left)]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    same(table[:, 0], filled(left))


@check
def a_barrier_waits_for_the_gpu():
    warm_up()
    work = dist.all_reduce(late(1), async_op=True)
    dist.barrier()
    assert work.is_completed()


@check
def calls_can_be_captured_in_a_graph():
    warm_up()
    mine, graph = filled(0), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        dist.all_reduce(mine)
        dist.all_reduce(mine, async_op=True).wait()
    for value in (1, 2):
        mine.fill_(value)
        graph.replay()
        same(mine, filled(value * size * size))


@check
def a_timeout_ends_the_group():
    group = dist.new_group()
    dist.all_reduce(filled(0), group=group)
    torch.cuda.synchronize()
    if rank == 0:
        work = dist.all_reduce(filled(0), group=group, async_op=True)
        try:
            work.wait(datetime.timedelta(seconds=0.5))
        except dist.DistBackendError as error:
            assert "timed out" in str(error), error
        else:
            raise AssertionError("a call that one rank makes has succeeded")
    dist.barrier(host_group)


host_group = dist.new_group()  # it never sees a CUDA tensor, so its barriers wait for no GPU
run_checks()
