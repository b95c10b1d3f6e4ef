import functools
import shutil
from collections.abc import Callable
from pathlib import Path

import pytest

from . import installing
from .installing import ROOT, Install

NO_BACKENDS = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("CUDAToolkit", "Gloo", "ucx")]
WAYS: dict[str, Callable[[Path], Install]] = {
    "wheel": installing.from_wheel,
    "git_url": installing.from_git_url,
    "cmake": installing.from_cmake,
    "no_backends": lambda folder: installing.from_cmake(folder, *NO_BACKENDS),
}


@pytest.fixture(scope="session")
def installed(tmp_path_factory: pytest.TempPathFactory) -> Callable[[str], Install]:
    return functools.cache(lambda way: WAYS[way](tmp_path_factory.mktemp(way)))


@pytest.fixture(scope="session", params=["wheel", "git_url", "cmake"])
def install(request: pytest.FixtureRequest, installed: Callable[[str], Install]) -> Install:
    return installed(request.param)


@pytest.fixture(autouse=True)
def users_files(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Each test runs in a folder of its own, with a user's scripts and projects."""
    shutil.copytree(Path(__file__).with_name("users"), tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples/plugin", tmp_path / "plugin")
    shutil.copy(ROOT / "examples/pytorch/train.py", tmp_path)
    shutil.copy(ROOT / "tests/core/c_program.c", tmp_path / "c")
    for name in ("global_loss.cpp", "example.hpp"):
        shutil.copy(ROOT / "examples" / name, tmp_path / "cpp")
    monkeypatch.chdir(tmp_path)
