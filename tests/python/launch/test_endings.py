"""How ranks that `rankwise sim -n` started end, and how a run that cannot go on does."""

import signal
import subprocess
import sys
import venv

import pytest


def on_last_rank(statement):
    return f"""
        import os, sys, threading, time
        import bare

        def act():
            {statement}  # culprit

        rank = bare.join()
        print("unfinished line", end="")
        bare.barrier()
        if rank == 2:
            act()
        bare.barrier()  # waits
        """


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("import json; json.loads('')", "uncaught exception: JSONDecodeError: Expecting value"),
        ("sys.excepthook = print; 1 / 0", "uncaught exception: ZeroDivisionError"),
        ("threading.Timer(1e6, print).start(); [][0]", "uncaught exception: IndexError"),
        ("raise KeyError(object())", "KeyError: <object object at 0x...>"),
        ("sys.exit(3)", "the process exited with status 3"),
        ("sys.exit('no data')", "sys.exit: no data"),
        ("os._exit(4)", "the process exited with status 4"),
    ],
)
def test_a_failure_is_shown_at_its_line_ahead_of_the_hang(simulate, statement, cause):
    run = simulate(on_last_rank(statement), ranks=3)
    failure = run.assert_finds("rank-failed")
    assert cause in failure["message"]
    assert failure["calls"][0]["source"] == statement + "  # culprit"
    assert [error["kind"] for error in run.errors] == ["rank-failed", "missing-rank"]
    assert "if rank == 0" in run.errors[1]["help"]
    assert all(f"[{rank}] unfinished line" in run.output for rank in (0, 1))


def test_a_signal_is_named_and_the_report_repeats(simulate):
    script = on_last_rank("os.kill(os.getpid(), 9)")
    first, again = simulate(script, ranks=3), simulate(script, ranks=3)
    assert first.errors[0]["message"] == "rank 2 failed: the process was killed by SIGKILL"
    assert first.report == again.report


def test_an_exception_that_a_finally_block_hides_comes_first(simulate):
    run = simulate(
        """
        import bare

        if bare.join() == 1:
            try:
                raise ValueError("bad batch")  # culprit
            finally:
                bare.barrier()
        """
    )
    assert run.assert_finds("rank-failed")["message"] == "rank 1 failed: ValueError: bad batch"
    assert run.errors[1]["kind"] == "missing-rank"


def test_an_exception_that_was_caught_is_only_noted(simulate):
    run = simulate(
        """
        import bare

        if bare.join() == 1:
            try:
                raise ValueError("bad batch")
            except ValueError:
                bare.barrier()  # culprit
        """
    )
    notes = run.assert_finds("missing-rank")["notes"]
    assert notes[0] == "rank 1 got here while handling ValueError: bad batch, raised at script.py:6"


def test_an_interrupt_shows_the_line_of_a_running_rank(rankwise, tmp_path):
    (tmp_path / "script.py").write_text(
        "import bare, time\n"
        "if bare.join() == 1:\n"
        "    print('asleep'); time.sleep(1e6)\n"
        "bare.barrier()\n"
    )
    command = [rankwise, "sim", "-n", "2", "--python", sys.executable, "script.py"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as process:
        assert process.stdout.readline() == "[1] asleep\n"
        process.send_signal(signal.SIGINT)
        report = process.communicate()[1]
    assert process.returncode == 3
    assert "script.py:3  running\n      | print('asleep'); time.sleep(1e6)" in report
    assert "interrupted by SIGINT" in report


def test_a_daemon_thread_does_not_keep_a_hang_from_being_reported(simulate):
    run = simulate(
        """
        import threading, time
        import bare

        threading.Thread(target=time.sleep, args=[1e6], daemon=True).start()
        if bare.join() == 0:
            bare.barrier()  # culprit
        """
    )
    run.assert_finds("missing-rank")
    assert "daemon or native threads" in run.report["notes"][0]


def test_a_thread_that_keeps_its_process_alive_is_late_and_not_missing(simulate):
    script = """
        import threading, time
        import torch, torch.distributed as dist

        dist.init_process_group("gloo")
        rank, reply = dist.get_rank(), dist.new_group(backend="gloo")

        def send_late():
            time.sleep(2)
            dist.send(torch.ones(1), 1)

        if rank == 0:
            threading.Thread(target=send_late).start()
            dist.recv(torch.zeros(1), 1, group=reply)
        else:
            dist.recv(torch.zeros(1), 0)
            dist.send(torch.ones(1), 0, group=reply)
        """
    simulate(script).assert_clean()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("print(", "the program is not valid Python: '(' was never closed (at script.py:1)"),
        ("import bare\nbare.join(0, 3)", "the program asks for other ranks than those that -n 3"),
        ("import bare\nbare.join(0, 1)", "the program asks for a world size of 1, but -n 3"),
        (
            "import ctypes\nctypes.CDLL('libcudnn_absent.so.1')",
            "the program uses code that needs a real GPU",
        ),
        (
            "import os\nfrom rankwise import _patching\n_patching.require(os, 'gone')",
            "has no os.gone, which Rankwise hooks",
        ),
    ],
)
def test_a_fault_in_the_setup_is_named_once(simulate, script, cause):
    run = simulate(script, ranks=3)
    assert run.status == 2
    assert cause in run.output
    assert run.output.count("\n") == 1


def test_a_missing_module_is_named_once(rankwise):
    command = [rankwise, "sim", "-n", "2", "--python", sys.executable, "-m", "absent_trainer"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert done.stderr.endswith("cannot run the module: No module named absent_trainer\n")
    assert done.stderr.count("\n") == 1


def test_a_python_without_pytorch_is_named(rankwise, tmp_path):
    venv.create(tmp_path / "empty env", symlinks=True)
    python = tmp_path / "empty env/bin/python"
    (tmp_path / "script.py").write_text("import torch")
    command = [rankwise, "sim", "-n", "4", "--python", python, "script.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert done.stderr.startswith(f"rankwise: {python} has no PyTorch; install it")
    assert done.stderr.count("\n") == 1


def test_an_obstacle_after_some_calls_is_inconclusive_and_no_bug(simulate):
    run = simulate(on_last_rank("__import__('flash_attn_absent')"), ranks=3)
    assert (run.status, run.report["findings"]) == (3, [])
    assert "no module named flash_attn_absent" in run.report["notes"][0]
    assert [row["op"] for row in run.report["waiting"]] == ["barrier", "stopped"]


def test_a_run_that_no_rank_reaches_is_not_clean(simulate):
    run = simulate("print('nothing distributed')", ranks=3)
    assert run.status == 3
    assert "no rank reached the simulator" in run.report["notes"][0]
