"""torch.distributed gives the right values under the simulator, and follows NCCL's rules."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"

START = """
import os, torch, torch.distributed as dist
rank = int(os.environ["RANK"])
torch.cuda.set_device(rank)
x = torch.ones(4, device="cuda")
"""


@pytest.mark.parametrize("backend", ["nccl", "gloo", "cpu:gloo,cuda:nccl", "rankwise"])
def test_every_call_gives_its_values(simulate, backend):
    run = simulate(PROGRAMS / "collectives.py", backend, ranks=3)
    run.assert_clean()
    assert run.output.count("all checked") == 3


def test_ddp_gives_the_weights_that_stock_gloo_gives(simulate, tmp_path):
    import torch

    script = PROGRAMS / "training.py"
    for backend in ("nccl", "gloo"):
        simulate(script, f"{backend}.pt", backend).assert_clean()
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    loopback = ["env", "GLOO_SOCKET_IFNAME=lo"]
    subprocess.run(
        [*loopback, *torchrun, *meeting, script, "stock.pt", "gloo"], cwd=tmp_path, check=True
    )
    stock = torch.load(tmp_path / "stock.pt")
    for name in ("nccl.pt", "gloo.pt"):
        torch.testing.assert_close(torch.load(tmp_path / name), stock, rtol=1e-5, atol=1e-6)


# Rank 0 sends before the all_reduce, and rank 1 receives after it.
CROSSING = """
dist.init_process_group("nccl", {options})
dist.send(x, 1) if rank == 0 else dist.recv(x, 0)
dist.all_reduce(x)
work = dist.isend(x.clone(), 1) if rank == 0 else None
dist.all_reduce(x)  # culprit
work.wait() if rank == 0 else dist.recv(x, 0)
"""


def test_a_lone_send_has_its_pairs_communicator(simulate):
    simulate(START + CROSSING.format(options="")).assert_clean()


def test_with_a_device_id_a_lone_send_holds_up_the_group(simulate):
    simulate(START + CROSSING.format(options="device_id=rank")).assert_finds("deadlock")


FAULTS = {
    "a batch does not meet a lone recv": (
        "deadlock",
        """
        dist.all_reduce(x)
        if rank == 0:
            dist.batch_isend_irecv([dist.P2POp(dist.isend, x, 1)])[0].wait()  # culprit
        else:
            dist.recv(x, 0)
        """,
    ),
    "an object collective meets a tensor one": (
        "op-mismatch",
        "dist.all_gather_object([0, 0], 1) if rank else dist.all_gather([x, x + 1], x)  # culprit",
    ),
    "one rank makes a group alone": (
        "missing-rank",
        "rank == 0 and dist.new_group([0])  # culprit",
    ),
    "inputs differ, and one does not fit its output": (
        "count-mismatch",
        "dist.all_gather_into_tensor(x.repeat(2), x[rank:])  # culprit",
    ),
    "no rank's output fits": (
        "invalid-argument",
        "dist.all_gather_into_tensor(x.repeat(3), x)  # culprit",
    ),
    "a host tensor": ("device-mismatch", "dist.all_reduce(torch.tensor([1.0]) * 2)  # culprit"),
    "DDP on one GPU": (
        "device-mismatch",
        "torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2).to(0))  # culprit",
    ),
    "one GPU, after a barrier": (
        "device-mismatch",
        "dist.barrier()\ndist.all_reduce(x.to(0))  # culprit",
    ),
    "an extra call that fits the next": (
        "missing-rank",
        "rank == 0 and dist.all_reduce(x)  # culprit\ndist.all_reduce(x)",
    ),
    "a second GPU later": (
        "device-mismatch",
        "dist.all_reduce(x)\ndist.all_reduce(x.to(0))  # culprit",
    ),
}


@pytest.mark.parametrize(("kind", "body"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_found_at_its_line(simulate, kind, body):
    lines = [line.removeprefix(" " * 8) for line in body.splitlines()]
    script = "\n".join([START, 'dist.init_process_group("nccl")', *lines])
    simulate(script).assert_finds(kind)


def test_what_nccl_refuses_is_reported_and_then_raises(simulate):
    script = """
dist.init_process_group("nccl")
for call in (
    lambda: dist.all_reduce(x[::2]),  # culprit
    lambda: dist.all_reduce(x.short()),  # culprit
    lambda: dist.all_reduce(x.int(), dist.ReduceOp.BOR),  # culprit
    lambda: dist.all_gather([x], x),  # culprit
    lambda: dist.all_to_all_single(x, x + 1, [1, 2], [2, 2]),  # culprit
    lambda: dist.recv(x),  # culprit
):
    try:
        call()
    except ValueError:
        continue
    raise AssertionError
"""
    run = simulate(START + script, options=["--keep-going"])
    assert {error["kind"] for error in run.errors} == {"invalid-argument"}, run.output
    assert set().union(*map(run.lines_of, run.errors)) == run.lines_marked("# culprit")
