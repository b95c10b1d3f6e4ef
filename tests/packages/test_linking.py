"""Other projects build against an install, or with a copy of the sources."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path

import pytest

from .installing import CMAKE_AS_DEV_BUILDS, ROOT, Install, copy_checkout, run


@pytest.fixture(scope="session", params=["wheel", "cmake"])
def install(request: pytest.FixtureRequest, installed: Callable[[str], Install]) -> Install:
    return installed(request.param)


def build(project: str, install: Install) -> None:
    run("cmake", "-GNinja", "-S", project, "-B", "build", f"-DCMAKE_PREFIX_PATH={install.prefix}")
    run("cmake", "--build", "build")


def pkg_config(install: Install, *query: str) -> list[str]:
    folder = install.libraries / "pkgconfig"
    return shlex.split(run("pkg-config", *query, PKG_CONFIG_PATH=str(folder)))


def launchers(install: Install) -> list[list[str]]:
    real = [
        ["run", "--backend", name]
        for name in ("gloo", "ucx")
        if (install.libraries / f"rankwise/librankwise-{name}.so").exists()
    ]
    return [["sim"], *real]


def test_a_c_project_finds_the_package(install: Install) -> None:
    build("c", install)
    for launcher in launchers(install):
        assert "[2] ok" in run(install.command, *launcher, "-n", "3", "build/c_program")


def test_the_manuals_lines_of_cmake_work(installed: Callable[[str], Install]) -> None:
    (lines,) = re.findall(r"```cmake\n(.*?)```", (ROOT / "docs/install.md").read_text(), re.DOTALL)
    Path("cpp/CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(trainer CXX)\nenable_testing()\n"
        f"add_executable(trainer global_loss.cpp)\n{lines}"
    )
    build("cpp", installed("cmake"))
    run("ctest", "--test-dir", "build", "--no-tests=error", "--output-on-failure")


def test_a_cpp_project_finds_the_package(install: Install) -> None:
    build("cpp", install)
    run("ctest", "--test-dir", "build", "--no-tests=error", "--output-on-failure")
    assert "error[missing-rank]" in run("build/fibers")
    report = run(install.command, "sim", "-n", "4", "build/global_loss", "--bug", status=1)
    assert "error[count-mismatch]" in report
    for launcher in launchers(install):
        assert "[3] ok on 4" in run(install.command, *launcher, "-n", "4", "build/global_loss")


def test_a_later_version_than_the_installed_is_refused(install: Install) -> None:
    project = Path("c/CMakeLists.txt")
    project.write_text(project.read_text().replace("rankwise 0.1", "rankwise 99"))
    with pytest.raises(AssertionError, match=r'requested version "99"'):
        build("c", install)


def test_pkg_config_gives_the_flags(install: Install) -> None:
    run_path = f"-Wl,-rpath,{install.libraries}"
    flags = pkg_config(install, "--cflags", "--libs", "rankwise")
    run("cc", "c/c_program.c", "-o", "c_program", *flags, run_path)
    assert "[1] ok" in run(install.command, "sim", "-n", "2", "./c_program")

    flags = pkg_config(install, "--cflags", "--libs", "rankwise-sim")
    run("c++", "-std=c++20", "cpp/fibers.cpp", "-o", "fibers", *flags, run_path)
    assert "error[missing-rank]" in run("./fibers")


def test_the_example_plugin_builds_outside_and_conforms(install: Install) -> None:
    build("plugin", install)
    assert "librankwise" not in run("ldd", "build/librankwise-minimal.so")
    run("ctest", "--test-dir", "build", "--no-tests=error", "--output-on-failure")
    listing = run(install.command, "info", RANKWISE_PLUGIN_PATH="build")
    assert "\n  minimal  1\n" in listing


def test_a_project_adds_the_sources_as_a_subdirectory(tmp_path: Path) -> None:
    copy = copy_checkout(tmp_path / "copy")
    folder = copy / "build"
    run("cmake", "-S", "vendoring", "-B", folder, f"-DRANKWISE_COPY={copy}", *CMAKE_AS_DEV_BUILDS)
    run("cmake", "--build", folder)
    assert "error[missing-rank]" in run(folder / "cpp/fibers")
    # Rankwise's own tests stay out.
    assert "0 tests failed out of 1\n" in run("ctest", "--test-dir", folder, "--output-on-failure")
