"""dist.init_process_group("rankwise") under torchrun, on CPU tensors."""

import json
import re
import sys
from pathlib import Path

import pytest

PYTHON_TESTS = Path(__file__).parents[1]
CLEAN = json.loads((PYTHON_TESTS / "cases/clean/cases.json").read_text())
slow = pytest.mark.slow


@pytest.mark.parametrize("plugin", ["ucx", pytest.param("gloo", marks=slow)])
def test_every_call_gives_its_values(torchrun, plugin):
    script = PYTHON_TESTS / "programs/collectives.py"
    output = torchrun(script, "rankwise", "cpu", ranks=3, plugin=plugin, forks=True)
    assert output.count("all checked") == 3


@pytest.mark.parametrize("plugin", [pytest.param("ucx", marks=slow), "gloo"])
def test_errors_and_waits(torchrun, plugin):
    output = torchrun("host.py", "rankwise", "cpu", ranks=3, plugin=plugin, forks=True)
    assert output.count("all checked") == 3


@slow
def test_ddp_gives_the_weights_that_stock_gloo_gives(torchrun, tmp_path):
    import torch

    weights = {}
    for backend, plugin in (("gloo", None), ("rankwise", "ucx"), ("rankwise", "gloo")):
        script, saved = PYTHON_TESTS / "programs/training.py", tmp_path / f"{plugin}.pt"
        torchrun(script, saved, backend, ranks=2, plugin=plugin)
        weights[plugin] = torch.load(saved)
        torch.testing.assert_close(weights[plugin], weights[None], rtol=1e-5, atol=1e-6)


@slow
@pytest.mark.parametrize("plugin", ["ucx", "gloo"])
@pytest.mark.parametrize("case", CLEAN, ids=lambda case: case["file"].removesuffix(".py"))
def test_a_correct_program_passes(launch, torchrun, tmp_path, case, plugin):
    text = (PYTHON_TESTS / "cases/clean" / case["file"]).read_text()
    text, replaced = re.subn(r'"(nccl|gloo)"', '"rankwise"', text)
    assert replaced > 0
    (script := tmp_path / case["file"]).write_text(text)
    if "spawns" in case:
        launch(sys.executable, script, plugin=plugin, env={"CUDA_VISIBLE_DEVICES": ""})
    else:
        torchrun(script, ranks=case["ranks"], plugin=plugin)


ALONE = """
import sys, torch, torch.distributed as dist
assert "rankwise._core" not in sys.modules, "every import of torch would pay for it"
try:
    dist.init_process_group("rankwise", store=dist.HashStore(), rank=0, world_size=1)
except dist.DistBackendError as error:
    print(error)
else:
    dist.all_reduce(torch.ones(1))
    print(open("/proc/self/maps").read())
"""


@slow
def test_the_plugin_is_ucx_unless_another_is_named_or_it_does_not_load(launch, tmp_path):
    assert "librankwise-ucx" in launch(sys.executable, "-c", ALONE)
    (tmp_path / "librankwise-ucx.so").write_text("not a library")
    broken = {"RANKWISE_PLUGIN_PATH": str(tmp_path)}
    assert "librankwise-gloo" in launch(sys.executable, "-c", ALONE, env=broken)
    output = launch(sys.executable, "-c", ALONE, plugin="glue")
    assert "glue" in output and "librankwise.so" not in output


ENDINGS = """
import torch, torch.distributed as dist
dist.init_process_group("rankwise")
loader = torch.utils.data.DataLoader([1.0, 2.0], num_workers=1, multiprocessing_context="fork")
for batch in loader:
    dist.all_reduce(batch, async_op=True).get_future().wait()
doomed = dist.new_group()
if dist.get_rank() == 0:
    dist.destroy_process_group(doomed)
else:
    try:
        dist.all_reduce(batch, group=doomed)
    except dist.DistBackendError as error:
        print("lost:", error)
dist.all_reduce(large := torch.ones(1 << 22), async_op=dist.get_rank() == 0)
print("last:", large[-1].item() if dist.get_rank() == 1 else "pending")
"""


@slow
@pytest.mark.parametrize("plugin", ["ucx", "gloo"])
def test_forks_a_rank_that_leaves_and_an_exit_with_work_pending(torchrun, tmp_path, plugin):
    (tmp_path / "script.py").write_text(ENDINGS)
    output = torchrun(tmp_path / "script.py", ranks=2, plugin=plugin)
    assert re.search(r"lost: all_reduce at .*script.py:\d+.*rank 0", output), output
    assert "error[missing-rank]: rank 0 never reaches all_reduce #1" in output
    assert "last: 2.0" in output


@slow
def test_calls_work_under_torch_compile(torchrun):
    output = torchrun("compiled.py", "rankwise", "cpu", ranks=2, forks=True)
    assert output.count("all checked") == 2
    assert "python/rankwise/_" not in output  # a warning from tracing the package itself
