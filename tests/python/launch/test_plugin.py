"""The pytest plugin, as a user's test suite sees it."""

import os
import subprocess
import sys

import pytest

USERS_TESTS = """
import os, threading
import pytest
import bare

def helper():
    return int(os.environ["RANK"])

@pytest.mark.parametrize("factor", [2, 3])
def test_closure(run_ranks, tmp_path, factor):
    class Base:
        def __init__(self):
            self.rank = bare.join()

    class Model(Base):
        def __init__(self):
            super().__init__()

        @property
        def value(self):
            return power(self.rank)

    def power(n):
        return 1 if n == 0 else factor * power(n - 1)

    def step():
        (tmp_path / str(helper())).write_text(str(Model().value))
        bare.barrier()

    assert run_ranks(step)["operations"] == 1
    assert [(tmp_path / name).read_text() for name in "01"] == ["1", str(factor)]

def skips_barrier():
    if bare.join() == 0:
        bare.barrier()  # the user's line

def test_expected(run_ranks):
    run_ranks(skips_barrier, expect="missing-rank")

def test_waived(run_ranks):
    run_ranks(lambda: 1 / bare.join(), options=["--allow", "rank-failed"])

def test_bug(run_ranks):
    run_ranks(skips_barrier)

def test_other_kind(run_ranks):
    run_ranks(skips_barrier, expect="deadlock")

def test_assertion(run_ranks):
    def step():
        assert bare.join() + 40 < 41

    run_ranks(step)

def test_unsendable(run_ranks):
    lock = threading.Lock()
    run_ranks(lambda: lock)
"""


def run_suite(rankwise, tmp_path, tests, import_mode):
    (tmp_path / "my tests").mkdir()
    (tmp_path / "my tests/test_user.py").write_text(tests)
    command = [sys.executable, "-m", "pytest", "-p", "rankwise.pytest_plugin", "-v"]
    command += ["--import-mode", import_mode, "--basetemp", tmp_path / "temp", "my tests"]
    package = str(rankwise.parents[1] / "lib/rankwise/python")
    env = {**os.environ, "PYTHONPATH": package, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout


@pytest.mark.parametrize("import_mode", ["prepend", "importlib"])
def test_a_users_suite(rankwise, tmp_path, import_mode):
    output = run_suite(rankwise, tmp_path, USERS_TESTS, import_mode)
    for name in ("closure[2]", "closure[3]", "expected", "waived"):
        assert f"::test_{name} PASSED" in output, output
    for name in ("bug", "other_kind", "assertion", "unsendable"):
        assert f"::test_{name} FAILED" in output, output
    for text in (
        "error[missing-rank]: rank 1 never reaches barrier #1",
        "| bare.barrier()  # the user's line",
        "expected deadlock, but:",
        "rank 1 failed: uncaught exception: AssertionError: assert (1 + 40) < 41",
        "cannot be sent to the ranks",
    ):
        assert text in output, output


SEARCHING_TESTS = """
import json
import bare

def trusts_a_poll():
    bare.join()
    assert not all([bare.barrier_is_late() for _ in range(3)])

def test_explored(run_ranks):
    run_ranks(trusts_a_poll, explore=100, options=["-n", 1, "--report", "report.json"])

def test_replayed(run_ranks):
    with open("report.json") as report:
        schedule = json.load(report)["schedule"]
    run_ranks(trusts_a_poll, ranks=1, schedule=schedule, expect="rank-failed")

def test_twice(run_ranks, tmp_path):
    def step():
        marker = tmp_path / str(bare.join())
        if marker.exists():
            bare.barrier()
        marker.touch()

    run_ranks(step, ranks=1, run_twice=True, expect="nondeterminism")

def test_malformed(run_ranks):
    run_ranks(trusts_a_poll, schedule="nonsense")
"""


@pytest.mark.slow
def test_a_users_suite_searches_schedules(rankwise, tmp_path):
    output = run_suite(rankwise, tmp_path, SEARCHING_TESTS, "prepend")
    for name in ("replayed", "twice"):
        assert f"::test_{name} PASSED" in output, output
    for text in ("::test_explored FAILED", 'replay: run_ranks(..., schedule="v1-', "is malformed"):
        assert text in output, output
