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


@pytest.mark.parametrize("import_mode", ["prepend", "importlib"])
def test_a_users_suite(rankwise, tmp_path, import_mode):
    (tmp_path / "my tests").mkdir()
    (tmp_path / "my tests/test_user.py").write_text(USERS_TESTS)
    command = [sys.executable, "-m", "pytest", "-p", "rankwise.pytest_plugin", "-v"]
    command += ["--import-mode", import_mode, "--basetemp", tmp_path / "temp", "my tests"]
    package = str(rankwise.parents[1] / "lib/rankwise/python")
    env = {**os.environ, "PYTHONPATH": package, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    for name in ("closure[2]", "closure[3]", "expected", "waived"):
        assert f"::test_{name} PASSED" in done.stdout, done.stdout
    for name in ("bug", "other_kind", "assertion", "unsendable"):
        assert f"::test_{name} FAILED" in done.stdout, done.stdout
    for text in (
        "error[missing-rank]: rank 1 never reaches barrier #1",
        "| bare.barrier()  # the user's line",
        "expected deadlock, but:",
        "rank 1 failed: uncaught exception: AssertionError: assert (1 + 40) < 41",
        "cannot be sent to the ranks",
    ):
        assert text in done.stdout, done.stdout
