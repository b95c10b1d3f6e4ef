"""The backend and the Python API on real GPUs. With too few of them, the ranks share."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PYTHON_TESTS = Path(__file__).parents[1]
STREAM_CHECKS = [
    "calls_follow_the_current_stream",
    "pending_work_leaves_the_current_stream_free",
    "futures_hold_back_the_stream_that_uses_them",
    "freed_inputs_are_not_reused_while_in_flight",
    "memory_is_reusable_right_after_a_wait",
    "copies_are_ordered_too",
    "a_barrier_waits_for_the_gpu",
    "calls_can_be_captured_in_a_graph",
    "a_timeout_ends_the_group",
]


@pytest.fixture(scope="module")
def sharing(rankwise):
    """The environment for a number of ranks."""
    if not (rankwise.parents[1] / "lib/rankwise/librankwise-nccl.so").exists():
        pytest.skip("the NCCL plugin was not built")
    if shutil.which("nvidia-smi") is None:
        pytest.skip("there is no GPU: nvidia-smi is not installed")
    count = [sys.executable, "-c", "import torch; print(torch.cuda.device_count())"]
    gpus = int(subprocess.run(count, capture_output=True, check=True).stdout)
    if gpus == 0:
        pytest.skip("PyTorch finds no GPU")
    return lambda ranks: {"RANKWISE_NCCL_SHARE_GPU": str(int(gpus < ranks))}


@pytest.fixture
def on_gpus(torchrun, sharing):
    def run(script, *arguments, ranks, plugin=None, env=None):
        env = {**sharing(ranks), **(env or {})}
        return torchrun(script, *arguments, ranks=ranks, plugin=plugin, on_gpu=True, env=env)

    return run


@pytest.mark.parametrize("check", STREAM_CHECKS)
def test_streams_and_the_allocator(on_gpus, check):
    assert on_gpus("streams.py", "rankwise", "cuda", check, ranks=2).count("all checked") == 2


def test_every_call_gives_its_values(on_gpus):
    script = PYTHON_TESTS / "programs/collectives.py"
    assert on_gpus(script, "rankwise", "cuda", ranks=3).count("all checked") == 3


def test_ddp_gives_the_weights_that_stock_gloo_gives(on_gpus, torchrun, tmp_path):
    import torch

    script = PYTHON_TESTS / "programs/training.py"
    on_gpus(script, tmp_path / "ours.pt", "rankwise", ranks=2)
    torchrun(script, tmp_path / "stock.pt", "gloo", ranks=2)
    ours, stock = (torch.load(tmp_path / name) for name in ("ours.pt", "stock.pt"))
    torch.testing.assert_close(ours, stock, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["fsdp2_meta_init_uneven_shards", "pipelining_1f1b_schedule"])
def test_a_correct_program_passes(on_gpus, tmp_path, name):
    text = (PYTHON_TESTS / f"cases/clean/{name}.py").read_text().replace('"nccl"', '"rankwise"')
    own_gpu = 'str(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())'
    prelude = f'import os, torch\nos.environ["LOCAL_RANK"] = {own_gpu}\n'
    (tmp_path / "case.py").write_text(prelude + text)
    on_gpus(tmp_path / "case.py", ranks=2)


@pytest.mark.parametrize(("plugin", "ranks"), [(None, 4), ("nccl", 2)])
def test_the_api_on_the_backend(on_gpus, plugin, ranks):
    output = on_gpus("api.py", "rankwise", "cuda", ranks=ranks, plugin=plugin)
    assert output.count("all checked") == ranks


def test_the_api_on_stock_nccl(on_gpus):
    assert on_gpus("api.py", "nccl", "cuda", ranks=2).count("all checked") == 2


def test_arrays_pass_through_the_gpu(launch, rankwise, sharing):
    command = [rankwise, "run", "-n", 3, "--backend", "nccl", sys.executable]
    script = Path(__file__).parent / "programs/arrays.py"
    assert launch(*command, script, env=sharing(3)).count("all checked") == 3
