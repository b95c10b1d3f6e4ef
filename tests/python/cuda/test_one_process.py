"""CUDA idioms that need no other rank. Each `check_*` in one_process/ is one test."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
FILES = sorted((HERE / "one_process").glob("*.py"))
CHECKS = [
    f"{file.stem}.{name}"
    for file in FILES
    for name in re.findall(r"^def (check_\w+)", file.read_text(), re.MULTILINE)
]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    env = {**os.environ, "PYTHONPATH": str(HERE.parents[2] / "python"), "OMP_NUM_THREADS": "1"}
    for name in ("CUDA_VISIBLE_DEVICES", "RANKWISE_DEVICES"):
        env.pop(name, None)
    command = [sys.executable, HERE / "run_checks.py", "results.json", *FILES]
    subprocess.run(command, cwd=folder, env=env, check=True)
    return json.loads((folder / "results.json").read_text())


@pytest.mark.parametrize("check", CHECKS)
def test_idiom(results, check):
    if failure := results["failures"][check]:
        pytest.fail(failure, pytrace=False)


def test_every_shim_found_its_hook(results):
    assert results["notes"] == []
