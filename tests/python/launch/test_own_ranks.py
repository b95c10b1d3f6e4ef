"""Programs that start their own ranks."""

import sys
from pathlib import Path

import pytest

# Like `mp.spawn`, it kills the other ranks as soon as one fails.
LAUNCHER = """
    import multiprocessing.connection, os, random, signal, sys
    import bare

    def work(rank):
        bare.join(rank, {size})
        print("drew", rank, random.random(), hash("text"))
        bare.barrier()
        if rank == 1:
            {statement}  # culprit
        bare.barrier()

    def run_job():
        context = multiprocessing.get_context("{method}")
        lock = context.Lock()
        ranks = [context.Process(target=work, args=[rank]) for rank in range(2)]
        for rank in ranks:
            rank.start()
        for rank in reversed(ranks):
            rank.join()
            if rank.exitcode != 0:
                ranks[0].terminate()
                sys.exit(1)

    if __name__ == "__main__":
        {main}
    """


def launcher(method="fork", statement="pass", size=2, main="run_job()"):
    return LAUNCHER.format(method=method, statement=statement, size=size, main=main)


def draws(run):
    return sorted(line.split()[1:] for line in run.output.splitlines() if line.startswith("drew"))


def test_jobs_follow_each_other_and_their_ranks_differ_yet_repeat(simulate):
    script = launcher("spawn", main="run_job(); run_job()")
    first, again = (simulate(script, ranks=None, env={"PYTHONHASHSEED": ""}) for _ in range(2))
    first.assert_clean()
    assert first.report["ranks"] == 2
    assert draws(first) == draws(again)
    assert len({value for _, *values in draws(first) for value in values}) == 8


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("raise ValueError('bad')", "uncaught exception: ValueError: bad"),
        ("sys.exit(5)", "the process exited with status 5"),
        ("os.kill(os.getpid(), signal.SIGTERM)", "the process was killed by SIGTERM"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "the process was killed by SIGKILL"),
    ],
)
def test_only_the_rank_that_failed_is_blamed(simulate, method, statement, cause):
    run = simulate(launcher(method, statement), ranks=None)
    failures = [error["message"] for error in run.errors if error["kind"] == "rank-failed"]
    assert (run.status, failures) == (1, [f"rank 1 failed: {cause}"])


def test_a_rank_that_is_never_started_is_missing(simulate):
    run = simulate(launcher(size=3), ranks=None)
    assert run.errors[0]["message"] == "rank 2 never joined the job of 3 ranks"


def test_a_launchers_own_failure_is_not_clean(simulate):
    run = simulate(launcher(main="run_job(); assert 1 == 2, 'wrong result'"), ranks=None)
    assert (run.status, run.report["findings"]) == (3, [])
    assert "AssertionError: wrong result" in run.report["notes"][0]


def test_n_is_refused(simulate):
    run = simulate(launcher(), ranks=2)
    assert run.status == 2
    assert "leave out -n if the program starts its own ranks" in run.output


def test_a_script_that_needs_n_is_told_so(simulate):
    run = simulate("import bare\nbare.join()", ranks=None)
    assert run.status == 2
    assert run.output.endswith("give -n N to start N ranks\n")


def test_the_launcher_may_be_rank_0_of_job_after_job(simulate):
    run = simulate(
        """
        import subprocess, sys
        import bare

        if len(sys.argv) == 1:
            for step in ("barrier", "skip"):
                child = subprocess.Popen([sys.executable, __file__, step])
                bare.join(0, 2)
                bare.barrier()  # culprit
                child.wait()
        else:
            bare.join(1, 2)
            if sys.argv[1] == "barrier":
                bare.barrier()
        """,
        ranks=None,
    )
    assert "rank 1 never reaches barrier #1" in run.assert_finds("missing-rank")["message"]


def test_each_node_starts_its_own(simulate):
    run = simulate(
        """
        import multiprocessing, os
        import bare
        from rankwise._sim import link

        def work(rank):
            bare.join(rank, 3)
            print("rank", rank, "of", link.node_processes(), "here")

        for rank in [[0, 2], [1]][int(os.environ["NODE_RANK"])]:
            multiprocessing.get_context("fork").Process(target=work, args=[rank]).start()
        """,
        ranks=None,
        options=["--devices", "2,1"],
    )
    run.assert_clean()
    assert {"[0] rank 0 of 2 here", "[1] rank 1 of 1 here", "[0] rank 2 of 2 here"} < set(
        run.output.splitlines()
    )


WITH_PYTORCH = """
import os
import torch, torch.distributed as dist

def work(rank):
    dist.init_process_group("nccl", rank=rank, world_size=2)
    torch.cuda.set_device(rank)
    loader = torch.utils.data.DataLoader(range(4), num_workers=1, multiprocessing_context="fork")
    for batch in loader:
        dist.all_reduce(batch.cuda())
        if rank == 1:
            raise ValueError("bad batch")  # culprit

if __name__ == "__main__":
    if "RANK" in os.environ:
        work(int(os.environ["RANK"]))
    else:
        torch.multiprocessing.spawn(work, nprocs=2)
"""


@pytest.mark.parametrize("by_torchrun", [False, True], ids=["mp.spawn", "torchrun"])
def test_pytorchs_launchers(simulate, tmp_path, by_torchrun):
    script = tmp_path / "train.py"
    script.write_text(WITH_PYTORCH)
    torchrun = [Path(sys.executable).with_name("torchrun"), "--standalone", "--nproc-per-node=2"]
    run = simulate(*(torchrun if by_torchrun else []), script, ranks=None)
    run.script = script
    run.assert_finds("rank-failed")
    assert [error["kind"] for error in run.errors] == ["rank-failed", "missing-rank"]
    assert run.output.count("Traceback") == 1
