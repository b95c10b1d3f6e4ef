"""Starts real jobs, on loopback, with the built package on the path as if it were installed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(scope="session")
def launch(rankwise, tmp_path_factory):
    """Gives the output of a command that has to succeed."""

    def run(*command, plugin=None, env=None):
        environment = {
            **os.environ,
            "PYTHONPATH": f"{rankwise.parents[1] / 'lib/rankwise/python'}:{PROGRAMS}",
            "RANKWISE_BACKEND": plugin or "",
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
            **(env or {}),
        }
        with subprocess.Popen(
            list(map(str, command)),
            cwd=tmp_path_factory.mktemp("job"),
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as job:
            try:
                output = job.communicate(timeout=float(os.getenv("RANKWISE_TEST_SECONDS", 600)))[0]
            except subprocess.TimeoutExpired:
                job.terminate()  # the launcher ends its ranks
                pytest.fail(f"the job hangs:\n{job.communicate()[0]}")
        assert job.returncode == 0, output
        return output

    return run


@pytest.fixture(scope="session")
def torchrun(launch):
    """Takes a script's path, or its name in programs/. GPUs are hidden unless `on_gpu`.

    With `forks`, ranks share the launcher's import of PyTorch, which is most of a short job.
    """

    def run(script, *arguments, ranks, plugin=None, on_gpu=False, forks=False, env=None):
        launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
        meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        launcher += ["--start-method=fork", "--run-path"] if forks else []
        env = {**({} if on_gpu else {"CUDA_VISIBLE_DEVICES": ""}), **(env or {})}
        return launch(*launcher, *meeting, PROGRAMS / script, *arguments, plugin=plugin, env=env)

    return run
