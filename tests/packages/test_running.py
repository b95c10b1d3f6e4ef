"""The command and the Python package work from an install."""

import re
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

from .installing import Install, run


def check_diagnoses_the_readmes_script(install: Install) -> None:
    simulate = [install.command, "sim", "-n", "4", "--python", install.python, "train.py"]
    report = run(*simulate, status=1)
    assert "error[op-mismatch]" in report
    assert "train.py:24" in report
    assert "clean" in run(*simulate, "--fixed")


def require_plugin(install: Install, name: str) -> None:
    if not (install.libraries / f"rankwise/librankwise-{name}.so").exists():
        pytest.skip(f"this machine lacks the library for the {name} plugin")


def plugins_of(install: Install) -> list[Path]:
    listing = run(install.command, "info")
    return [Path(path) for path in re.findall(r"^ +(/.*/librankwise-.*\.so)$", listing, re.M)]


def test_the_simulator_diagnoses_a_pytorch_script(install: Install) -> None:
    check_diagnoses_the_readmes_script(install)


def test_the_plugins_are_the_installs_own(install: Install) -> None:
    found = {plugin.resolve() for plugin in plugins_of(install)}
    assert found == set(install.libraries.glob("rankwise/librankwise-*.so"))


@pytest.mark.parametrize("backend", ["gloo", "ucx"])
def test_a_plugin_conforms(install: Install, backend: str) -> None:
    require_plugin(install, backend)
    run(install.command, "conform", backend, "-n", "2")


def test_the_nccl_plugin_conforms_on_the_stand_ins(install: Install) -> None:
    require_plugin(install, "nccl")
    run(install.command, "conform", "nccl", "--standin", "-n", "2")


@pytest.mark.parametrize("backend", ["gloo", "ucx"])
def test_pytorch_finds_the_backend(install: Install, backend: str) -> None:
    require_plugin(install, backend)
    torchrun = [install.python, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    variables = install.variables | {"RANKWISE_BACKEND": backend, "CUDA_VISIBLE_DEVICES": ""}
    output = run(*torchrun, *meeting, "real_job.py", **variables)
    assert output.count(f"total [2.0, 2.0, 2.0], gathered 3, with {install.prefix}") == 2


def test_a_wheel_simulates_another_python_and_lends_it_no_packages(
    installed: Callable[[str], Install],
) -> None:
    wheel = installed("wheel")
    (wheel.prefix.parent / "neighbour.py").touch()
    script = Path("train.py")
    check = "import importlib.util\nassert importlib.util.find_spec('neighbour') is None\n"
    script.write_text(check + script.read_text())
    run(wheel.command, "sim", "-n", "2", "--python", sys.executable, script, "--fixed")


def test_pytest_finds_its_plugin(install: Install) -> None:
    listing = run(install.python, "-m", "pytest", "--fixtures", **install.variables)
    assert "run_ranks" in listing


def test_the_simulator_needs_no_backends_library(installed: Callable[[str], Install]) -> None:
    install = installed("no_backends")
    assert [plugin.name for plugin in plugins_of(install)] == ["librankwise-sim.so"]
    check_diagnoses_the_readmes_script(install)
