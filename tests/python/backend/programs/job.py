"""What the programs here share. Their arguments are BACKEND DEVICE [CHECK...]."""

import contextlib
import datetime
import os
import sys

import torch
import torch.distributed as dist

backend, device = sys.argv[1:3]
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
if backend == "nccl" and os.environ.get("RANKWISE_NCCL_SHARE_GPU") == "1":
    # What that variable does for the plugin: NCCL lets ranks on different hosts have equal GPUs.
    os.environ.update(NCCL_HOSTID=str(os.getpid()), NCCL_SOCKET_IFNAME="=lo", NCCL_NET="Socket")
dist.init_process_group(backend, timeout=datetime.timedelta(minutes=3))
rank, size = dist.get_rank(), dist.get_world_size()
ranks = range(size)
last = size - 1
right, left = (rank + 1) % size, (rank - 1) % size

_checks = {}


def check(function):
    _checks[function.__name__] = function
    return function


def run_checks():
    for name in sys.argv[3:] or _checks:
        _checks[name]()
        dist.barrier()
    dist.destroy_process_group()
    print("all checked", flush=True)


def same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@contextlib.contextmanager
def everyone_raises(kind, *phrases):
    """Every rank gets the same error, with a finding of that kind if any, and the group goes on."""
    import rankwise

    try:
        yield
    except rankwise.UsageError as error:
        caught = error
    else:
        raise AssertionError("the call was accepted")
    assert all(phrase in str(caught) for phrase in phrases), caught
    assert (caught.finding and caught.finding["kind"]) == kind, caught
    dist.all_gather_object(errors := [None] * size, (str(caught), caught.finding))
    assert errors == [errors[0]] * size, errors
