"""Hangs that the watchdog must name. Each has groups of its own, since it ends them."""

import datetime
import inspect
import time

import torch
import torch.distributed as dist
from job import check, left, rank, right, run_checks, size

import rankwise


def error_of(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except dist.DistBackendError as error:
        assert isinstance(error, rankwise.Error)
        return error
    raise AssertionError("the call has succeeded")


def line_above():
    return inspect.currentframe().f_back.f_lineno - 1


@check
def a_deadlock_may_span_groups():
    pairs = [dist.new_group([one, (one + 1) % size]) for one in range(size)]

    def reduce_with_the_next():
        dist.all_reduce(torch.ones(4), group=pairs[rank])

    finding = error_of(reduce_with_the_next).finding
    assert (finding["kind"], finding["ranks"]) == ("deadlock", list(range(size))), finding
    for call in finding["calls"]:
        assert call["line"] == reduce_with_the_next.__code__.co_firstlineno + 1, call
        assert call["detail"].endswith(f"waits for rank {(call['ranks'][0] + 1) % size}"), call


@check
def a_future_gets_the_finding_too():
    group = dist.new_group()
    if rank == 0:
        future = dist.all_reduce(torch.ones(4), group=group, async_op=True).get_future()
        error = error_of(future.wait)
    else:
        error = error_of(dist.recv, torch.ones(4), 0, group=group)
    assert "error[deadlock]" in str(error) and "batch_isend_irecv" in str(error), error


@check
def a_rank_that_leaves_is_missing():
    group = dist.new_group()
    dist.barrier(group)
    last_line = line_above()
    if rank == 1:
        dist.destroy_process_group(group)
        return
    error = error_of(dist.all_reduce, torch.ones(4), group=group)
    assert error.finding["kind"] == "missing-rank" and "rank 1 never reaches" in str(error), error
    assert f"hangs.py:{last_line}  left the group" in str(error), error


@check
def a_timeout_names_the_late_rank():
    group = dist.new_group()
    dist.barrier(group)
    last_line = line_above()
    if rank == 1:
        time.sleep(5)
        return
    work = dist.all_reduce(torch.ones(4), group=group, async_op=True)
    error = error_of(work.wait, datetime.timedelta(seconds=3))
    assert "a timeout there" in str(error) or "timed out after 3 s" in str(error), error
    assert "waits for rank 1" in str(error), error
    assert f"hangs.py:{last_line}  running" in str(error), error


@check
def polling_is_no_deadlock():
    arrival = dist.irecv(torch.ones(4), left)
    if rank == 0:
        end = time.monotonic() + 1.5
        while time.monotonic() < end:
            assert not arrival.is_completed()
    else:
        arrival.wait()
    dist.send(torch.ones(4), right)
    arrival.wait()


run_checks()
