"""Faults injected into PyTorch scripts."""

import re
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
MANUAL = Path(__file__).parents[2] / "docs/faults.md"


def faults(*specs):
    return [word for spec in specs for word in ("--fault", spec)]


def test_the_manuals_script_outlives_a_crash(simulate):
    (script,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    run = simulate(script, ranks=3, options=faults("crash:1@1"))
    run.assert_clean()
    assert "ranks 0, 2 got peer_lost from all_reduce" in run.output


@pytest.mark.slow
def test_each_timeout_of_pytorchs_passes_in_virtual_time(simulate):
    delays = [f"delay:1@{operation},for=2h" for operation in range(1, 6)]
    run = simulate(PROGRAMS / "timeouts.py", options=faults(*delays))
    run.assert_clean()
    assert re.findall(r"timed out after (\d+) s", run.output) == ["1800", "600", "70", "5", "9"]


@pytest.mark.slow
def test_ddp_goes_on_in_a_shrunk_default_group(simulate):
    run = simulate(PROGRAMS / "elastic.py", ranks=3, options=faults("crash:0@7,midway"))
    if "no shrink_group" in run.output:
        pytest.skip("this PyTorch has no shrink_group")
    run.assert_clean()
    assert run.output.count("finished on 2 ranks") == 2


@pytest.mark.slow
def test_an_error_that_escapes_backward_is_a_finding(simulate):
    run = simulate(PROGRAMS / "elastic.py", "--fragile", options=faults("crash:0@7"))
    assert "rank 0 is gone" in run.assert_finds("rank-failed")["message"]


@pytest.mark.slow
def test_a_sweep_finds_the_step_that_survivors_disagree_on(simulate):
    script = """
        import sys, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        step = torch.zeros(1)
        try:
            while step < 2:
                dist.barrier()
                step += 1
        except dist.DistBackendError:
            pass
        if dist.get_rank() < 2:
            survivors = dist.new_group([0, 1], use_local_synchronization=True)
            if "--agree" in sys.argv:
                dist.all_reduce(step, dist.ReduceOp.MIN, survivors)
            for _ in range(int(step), 2):
                dist.barrier(survivors)  # culprit
        dist.destroy_process_group()
    """
    run = simulate(script, ranks=3, options=faults("crash:2@*"))
    run.assert_finds("missing-rank")
    assert "--fault crash:2@1,midway" in run.report["replay"]
    run = simulate(script, "--agree", ranks=3, options=faults("crash:2@*"))
    run.assert_clean()
    assert run.report["faults_tried"] == 4


@pytest.mark.slow
def test_a_scripts_own_launcher_leaves_the_survivors_alone(simulate):
    script = """
        import torch, torch.distributed as dist, torch.multiprocessing as mp
        def work(rank):
            dist.init_process_group("gloo", "tcp://localhost:29500", rank=rank, world_size=2)
            try:
                dist.barrier()
            except dist.DistBackendError as error:
                print("survived", error.lost_ranks, flush=True)
            dist.destroy_process_group()
        if __name__ == "__main__":
            mp.spawn(work, nprocs=2)
    """
    run = simulate(script, ranks=None, options=faults("crash:1@1"))
    run.assert_clean()
    assert "survived [1]" in run.output
