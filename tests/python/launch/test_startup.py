"""What a Python process finds when the user's code begins."""

import json
import re
import subprocess
import sys

import pytest


def printed(run):
    """By rank, what each printed as JSON."""
    lines = re.findall(r"^\[(\d+)\] (\{.*)$", run.output, re.MULTILINE)
    return [json.loads(text) for _, text in sorted(lines)]


def test_forked_ranks_are_like_torchruns(simulate, tmp_path):
    (tmp_path / "own site").mkdir()
    (tmp_path / "own site/sitecustomize.py").write_text("whose = 'the user'")
    run = simulate(
        """
        import json, os, sys
        import bare, rankwise

        bare.join()
        names = "RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE GROUP_RANK OMP_NUM_THREADS".split()
        print(json.dumps({
            "place": " ".join(os.environ[name] for name in names),
            "master": [os.environ["MASTER_ADDR"], os.environ["MASTER_PORT"]],
            "rest": [sys.argv[1:], __name__, sys.modules["sitecustomize"].whose],
            "has_tracker": "librankwise_heap" in open("/proc/self/maps").read(),
        }))
        """,
        "two words",
        ranks=5,
        options=["--devices", "3,2"],
        env={"PYTHONPATH": str(tmp_path / "own site"), "OMP_NUM_THREADS": ""},
    )
    run.assert_clean()
    assert run.report["notes"] == []
    ranks = printed(run)
    assert [rank["place"] for rank in ranks] == [
        "0 5 0 3 0 1",
        "1 5 1 3 0 1",
        "2 5 2 3 0 1",
        "3 5 0 2 1 1",
        "4 5 1 2 1 1",
    ]
    for rank in ranks:
        assert rank["master"] == ["127.0.0.1", ranks[0]["master"][1]]
        assert rank["rest"] == [["two words"], "__main__", "the user"]
        assert not rank["has_tracker"]


def test_random_state_differs_by_rank_and_repeats_by_seed(simulate):
    script = """
        import json, random
        import bare

        bare.join()
        print(json.dumps({"random": random.random(), "hash": hash("text")}))
        """
    first, again, other = (
        printed(simulate(script, ranks=4, options=["--seed", seed], env={"PYTHONHASHSEED": ""}))
        for seed in "112"
    )
    assert first == again
    assert len({rank["random"] for rank in first + other}) == 8
    assert first[0]["hash"] != first[1]["hash"] != other[1]["hash"]


def test_ranks_forked_after_pytorch_loaded_have_their_own_generators(simulate):
    run = simulate(
        """
        import json, sys
        was_loaded = "torch" in sys.modules
        import numpy, torch

        torch.distributed.init_process_group("gloo")
        drawn = [torch.rand(1).item(), numpy.random.rand()]
        print(json.dumps({"warm": was_loaded, "drawn": drawn}))
        """,
        ranks=4,
    )
    run.assert_clean()
    assert [rank["warm"] for rank in printed(run)] == [True] * 4
    assert len({value for rank in printed(run) for value in rank["drawn"]}) == 8


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("import os, numpy", []),
        ("import torch.nn as nn", ["torch", "torch.nn"]),
        ("import torch\ntorch.optim.SGD", ["torch", "torch._dynamo"]),
        ("from transformers import Trainer", ["torch", "torch._dynamo"]),
        ("import model", ["torch"]),
        ("import os\nos.environ['TORCH_LOGS'] = 'x'\nimport torch", []),
        ("import torch, os\nos.environ['TORCH_LOGS'] = 'x'", ["torch"]),
        ("import settings\nimport model", []),
    ],
)
def test_pytorch_is_preloaded_unless_the_script_must_run_first(
    rankwise, tmp_path, script, expected
):
    (tmp_path / "main.py").write_text(script)
    (tmp_path / "model.py").write_text("import main, torch")
    (tmp_path / "settings.py").write_text("import os\nos.environ['OMP_NUM_THREADS'] = '2'")
    ask = "from rankwise._sim.startup import warm; print(*warm.modules_to_preload('main.py'))"
    answer = subprocess.check_output(
        [sys.executable, "-c", ask],
        cwd=tmp_path,
        env={"PYTHONPATH": rankwise.parents[1] / "lib/rankwise/python"},
        text=True,
    )
    assert answer.split() == expected


def test_a_shell_script_may_start_python(simulate, tmp_path):
    (tmp_path / "a rank.py").write_text("import bare\nif bare.join() == 1:\n    raise KeyError(7)")
    wrapper = tmp_path / "start it.sh"
    wrapper.write_text(f'#!/bin/sh\n"{sys.executable}" "a rank.py"\necho done\n')
    wrapper.chmod(0o755)
    run = simulate(wrapper)
    assert run.errors[0]["message"] == "rank 1 failed: uncaught exception: KeyError: 7"
    assert run.errors[0]["calls"][0]["file"] == "a rank.py"
    assert run.report["notes"] == []


def test_a_note_is_given_once(simulate):
    run = simulate(
        """
        import bare
        from rankwise._sim import link

        link.note("the check is off")
        bare.join()
        """,
        ranks=3,
    )
    assert run.report["notes"] == ["the check is off"]
