"""Python programs that are run many times, each time forked from the same interpreters."""

import os
import signal
import subprocess
import sys
import time

import pytest

RECORDS_ITSELF = """
import os, random, sys
import bare
rank = bare.join(*([] if "RANK" in os.environ else [0, 1]))
with open(f"seen{rank}", "a") as file:
    print(random.random(), hash("text"), sys.argv[1:], __name__, os.getcwd(), file=file)
with open("interpreters", "a") as file:
    print(id(None), id(sys), file=file)
bare.barrier()
"""


@pytest.mark.parametrize("ranks", [None, 1, 5])
def test_every_run_starts_as_a_plain_one_does(simulate, tmp_path, ranks):
    simulate(RECORDS_ITSELF, "word", ranks=ranks, options=["--run-twice"]).assert_clean()
    # Those that were started afresh would have addresses of their own.
    assert len(set((tmp_path / "interpreters").read_text().splitlines())) <= 2
    simulate(RECORDS_ITSELF, "word", ranks=ranks).assert_clean()
    for rank in range(ranks or 1):
        lines = (tmp_path / f"seen{rank}").read_text().splitlines()
        assert len(lines) == 5 and len(set(lines)) == 1


def test_a_forked_rank_that_dies_is_reported(simulate):
    script = "import os, bare\nif bare.join() == 2: os.kill(os.getpid(), 9)\nbare.barrier()"
    run = simulate(script, ranks=3, options=["--explore", "5"])
    assert "rank 2 failed" in run.errors[0]["message"] and "SIGKILL" in run.output


def test_a_program_that_cannot_be_simulated_is_refused_once(simulate):
    run = simulate("import bare\nbare.join(\n", options=["--explore", "5"])
    assert run.status == 2 and run.output.count("not valid Python") == 1, run.output


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_command(rankwise, tmp_path, monkeypatch, ending):
    (tmp_path / "script.py").write_text(
        "import os, subprocess, time, bare\n"
        "bare.join()\n"
        "child = subprocess.Popen(['sleep', '1000'], start_new_session=True)\n"
        "print(os.getpid(), os.getppid(), child.pid, file=open('pids', 'a'))\n"
        "time.sleep(1000)\n"
    )
    if ending == signal.SIGKILL:  # which leaves the sockets' folders
        monkeypatch.setenv("TMPDIR", os.path.join(os.environ["TMPDIR"], "torch"))
        os.mkdir(os.environ["TMPDIR"])
    command = [rankwise, "sim", "-n", "3", "--explore", "5", "--python", sys.executable]
    pids = tmp_path / "pids"
    with subprocess.Popen([*command, "script.py"], cwd=tmp_path, stderr=subprocess.PIPE) as process:
        wait_until(lambda: pids.exists() and len(pids.read_text().split()) == 9)
        process.send_signal(ending)
        errors = process.communicate()[1].decode()
    assert ("interrupted by SIGINT" in errors) == (ending == signal.SIGINT), errors
    wait_until(lambda: not any(map(is_running, pids.read_text().split())))


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as file:
            return file.read().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
