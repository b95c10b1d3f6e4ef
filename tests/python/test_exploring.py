"""Searching the schedules of PyTorch programs, and running them twice."""

import shlex
import subprocess
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples/pytorch/schedules"

START = """
import torch, torch.distributed as dist
dist.init_process_group("nccl")
rank = dist.get_rank()
torch.cuda.set_device(rank)
data = torch.ones(4, device="cuda")
"""


@pytest.mark.parametrize(
    ("name", "ranks", "kind"),
    [
        ("poll_and_log", 2, "missing-rank"),
        pytest.param("first_come", 4, "rank-failed", marks=pytest.mark.slow),
        pytest.param("crossed_groups", 2, "deadlock", marks=pytest.mark.slow),
    ],
)
def test_a_bug_of_some_schedules_is_found_and_replayed(simulate, rankwise, name, ranks, kind):
    found = simulate(EXAMPLES / f"{name}.py", ranks=ranks, options=["--explore", "100"])
    finding = found.assert_finds(kind, "# bug")
    assert found.report["repeatable"]
    assert found.report["search"]["schedules"] > 1  # the first is that of a plain run
    replay = [rankwise, *shlex.split(found.report["replay"])[1:]]
    assert "--schedule" in replay
    again = subprocess.run(replay, capture_output=True, text=True, check=False)
    assert again.returncode == 1 and finding["message"] in again.stderr, again.stderr


@pytest.mark.slow
@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_a_fixed_twin_stays_clean(simulate, script):
    simulate(script, "--fixed", ranks=3, options=["--explore", "8"]).assert_clean()


@pytest.mark.slow
def test_what_users_poll_goes_both_ways_and_the_random_numbers_do_not(simulate, tmp_path):
    script = """
        def poll(name, is_done):
            if rank == 0:
                print(name, is_done(), file=open("seen", "a"))
        print("random", rank, torch.rand(1).item(), hash("text"), file=open("seen", "a"))
        work = dist.all_reduce(data, async_op=True)
        poll("is_completed", work.is_completed)
        work.wait()
        future = dist.all_reduce(data, async_op=True).get_future().then(lambda done: 0)
        poll("future", future.done)
        future.wait()
        (dist.recv if rank else dist.send)(data, 1 - rank)
        if rank == 0:
            # The recv comes later, so only a buffered send can be done.
            work = dist.isend(data, 1)
            poll("isend", work.is_completed)
        dist.monitored_barrier(dist.new_group(backend="gloo"))
        work.wait() if rank == 0 else dist.recv(data, 0)
    """
    text = START + "if True:" + script
    simulate(text, options=["--explore", "16"]).assert_clean()
    simulate(text).assert_clean()
    seen = set((tmp_path / "seen").read_text().splitlines())
    drawn = {line for line in seen if line.startswith("random")}
    assert len(drawn) == 2
    names = ("is_completed", "future", "isend")
    assert seen - drawn == {f"{name} {answer}" for name in names for answer in (True, False)}


@pytest.mark.slow
def test_running_twice_finds_a_value_that_left_pytorch_and_came_back(simulate):
    script = """
        padded = torch.empty(8, dtype=torch.bfloat16, device="cuda")
        padded[: 3 + rank] = 1
        dist.all_gather([torch.empty_like(padded) for _ in range(2)], padded)
        dist.all_gather_object([None, None], torch.zeros(2))
        flags = torch.empty(4, dtype=torch.uint8).numpy()  # allocates
        count = torch.tensor([int((flags != 0).sum())], device="cuda")
        dist.all_reduce(count)  # culprit
    """
    run = simulate(START + "if True:" + script, options=["--run-twice"])
    finding = run.assert_finds("uninitialized-data")
    assert "depends on never-written memory" in finding["message"]
    assert {finding["origin"]["line"]} == run.lines_marked("# allocates")
    assert len(run.report["findings"]) == 1


@pytest.mark.slow
def test_training_is_clean_when_it_is_run_twice(simulate):
    run = simulate(EXAMPLES.parent / "train.py", "--fixed", options=["--run-twice"])
    run.assert_clean()
    assert [note.split(",")[0] for note in run.report["notes"]] == ["run again"]
    assert run.output.count("step 0") == 1


def test_a_query_that_is_never_false_is_noted_once(simulate):
    script = """
        import torch
        import torch.distributed as dist

        dist.init_process_group("nccl")
        torch.cuda.set_device(dist.get_rank())
        for _ in range(2):
            dist.all_reduce(torch.ones(1, device="cuda"))
            assert torch.cuda.current_stream().query()  # culprit
        dist.destroy_process_group()
    """
    run = simulate(script, options=["--explore", "5"])
    run.assert_clean()
    (line,) = run.lines_marked("# culprit")
    (note,) = run.report["notes"]
    assert f"script.py:{line} is always true" in note
