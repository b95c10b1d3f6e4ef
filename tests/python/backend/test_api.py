"""The Python API, on tensors over several backends and on NumPy arrays, and its examples."""

import re
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
ROOT = Path(__file__).parents[3]
EXAMPLES = ROOT / "examples/python"
TENSOR_EXAMPLES = ["broadcast_into_empty", "cross_correlation", "global_loss", "ragged_gather"]
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("backend", "plugin"),
    [
        ("rankwise", "ucx"),
        pytest.param("rankwise", "gloo", marks=slow),
        pytest.param("gloo", None, marks=slow),
    ],
)
def test_tensors_match_a_serial_reference(torchrun, backend, plugin):
    output = torchrun("api.py", backend, "cpu", ranks=4, plugin=plugin, forks=True)
    assert output.count("all checked") == 4


@slow
def test_a_group_of_one_rank(torchrun):
    checks = ["gradients", "gradients_of_ranks_without_data", "awkward_tensors", "dtypes"]
    assert "all checked" in torchrun("api.py", "rankwise", "cpu", *checks, ranks=1)


@slow
def test_tensors_on_simulated_nccl(simulate):
    run = simulate(PROGRAMS / "api.py", "nccl", "cuda", ranks=4)
    run.assert_finds("op-mismatch", "# culprit")  # in the last check, which makes it on purpose
    assert len(run.report["findings"]) == 1


@pytest.mark.parametrize("plugin", ["ucx", "gloo"])
def test_arrays_need_no_pytorch(launch, rankwise, plugin):
    command = [rankwise, "run", "-n", 3, "--backend", plugin, sys.executable]
    assert launch(*command, PROGRAMS / "arrays.py").count("all checked") == 3


def test_arrays_are_copied_to_a_device_and_back(launch, rankwise):
    if not (rankwise.parents[1] / "lib/rankwise/librankwise-nccl.so").exists():
        pytest.skip("the NCCL plugin was not built")
    command = [rankwise, "run", "-n", 3, "--standin", "--backend", "nccl", sys.executable]
    assert launch(*command, PROGRAMS / "arrays.py").count("all checked") == 3


def test_arrays_on_the_simulator(simulate):
    run = simulate(PROGRAMS / "arrays.py", ranks=3, options=["--model", "ucx"])
    run.assert_clean()
    assert run.output.count("all checked") == 3


def test_a_hang_on_arrays_is_found_at_its_line(simulate):
    script = """
        import numpy, rankwise
        group = rankwise.open()
        rankwise.all_gather(numpy.ones(group.rank), group=group)
        if group.rank == 0:
            rankwise.all_reduce(numpy.ones(2), group=group)  # culprit
    """
    finding = simulate(script).assert_finds("missing-rank")
    assert "rankwise.all_reduce" in [call["op"] for call in finding["calls"]]


def test_a_call_with_no_group_says_how_to_get_one(launch):
    script = (
        "import rankwise\ntry: rankwise.all_gather(1)\nexcept rankwise.UsageError as e: print(e)"
    )
    assert "group=rankwise.open()" in launch(sys.executable, "-c", script)


@slow
@pytest.mark.parametrize("name", TENSOR_EXAMPLES)
def test_an_example_is_right_and_clean(torchrun, simulate, name):
    assert torchrun(EXAMPLES / f"{name}.py", ranks=3).count("ok on rank") == 3
    simulate(EXAMPLES / f"{name}.py", ranks=4).assert_clean()


def test_one_process_drives_several_devices(launch, rankwise, simulate):
    run = simulate(EXAMPLES / "multi_device.py", ranks=None, options=["--devices", "4,1,1,1,1"])
    run.assert_clean()
    assert run.output.count("mean of 8 gradients") == 8
    command = [rankwise, "run", "--devices", "4,1,1,1,1", "--backend", "gloo", sys.executable]
    assert launch(*command, EXAMPLES / "multi_device.py").count("mean of 8 gradients") == 8


@slow
def test_the_manuals_programs_run(launch, rankwise, torchrun, tmp_path):
    text = "".join(
        (ROOT / "docs" / page).read_text() for page in ("python.md", "pytorch-backend.md")
    )
    programs, script = re.findall(r"```python\n(.*?)```", text, re.DOTALL), tmp_path / "program.py"
    assert programs
    for program in programs:
        script.write_text(program)
        if "import torch" in program:
            torchrun(script, ranks=3, forks=True)
        else:
            launch(rankwise, "run", "-n", 3, "--backend", "gloo", sys.executable, script)
