"""Installs Rankwise as users do, from copies of the checkout that are then deleted."""

import os
import shutil
import site
import subprocess
import sys
import venv
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"

# With these and a build folder named `build`, ccache has every object from `./dev build`.
AS_DEV_BUILDS = ["-DCMAKE_PROJECT_rankwise_INCLUDE=cmake/UseCcache.cmake", "-DRANKWISE_WERROR=ON"]
CMAKE_AS_DEV_BUILDS = [
    *AS_DEV_BUILDS,
    "-GNinja",
    "-DCMAKE_BUILD_TYPE=RelWithDebInfo",
    *(f"-DCMAKE_{language}_FLAGS_RELWITHDEBINFO=-O2 -g1 -DNDEBUG" for language in ("C", "CXX")),
]
_PIP_AS_DEV_BUILDS = {
    "CC": os.environ.get("CC", "cc"),
    "CXX": os.environ.get("CXX", "c++"),
    "CMAKE_ARGS": " ".join(AS_DEV_BUILDS),
    "SKBUILD_BUILD_DIR": "build",
}


@dataclass(frozen=True)
class Install:
    prefix: Path  # has bin, include and lib
    command: Path
    python: Path  # has PyTorch
    variables: dict[str, str]  # what that Python needs to find the package

    @property
    def libraries(self) -> Path:
        return self.prefix / "lib"


def run(*command: str | Path, status: int = 0, cwd: Path | None = None, **variables: str) -> str:
    """Both streams of a command that must exit with `status`. No variable leads it to Rankwise."""
    leads = ("RANKWISE_", "PYTHONPATH", "CMAKE_PREFIX_PATH")
    inherited = {name: text for name, text in os.environ.items() if not name.startswith(leads)}
    done = subprocess.run(
        command,
        cwd=cwd,
        env=inherited | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=3600,
        check=False,
    )
    assert done.returncode == status, f"{command} exited with {done.returncode}:\n{done.stdout}"
    return done.stdout


def copy_checkout(target: Path) -> Path:
    """As it would be committed now."""
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, target / name)
    return target


def from_wheel(folder: Path) -> Install:
    source = copy_checkout(folder / "source")
    run(sys.executable, "-m", "pip", "wheel", "--wheel-dir", folder, source, **_PIP_AS_DEV_BUILDS)
    shutil.rmtree(source)
    (wheel,) = folder.glob("rankwise-*-py3-none-linux_*.whl")
    return _pip_install(folder / "environment", wheel)


def from_git_url(folder: Path) -> Install:
    source = copy_checkout(folder / "source")
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Copy"]):
        run("git", *step, cwd=source)
    install = _pip_install(folder / "environment", f"git+{source.as_uri()}")
    shutil.rmtree(source)
    return install


def from_cmake(folder: Path, *options: str) -> Install:
    """The tree is moved after it has been installed."""
    source = copy_checkout(folder / "source")
    product_only = ["-DRANKWISE_BUILD_TESTS=OFF", "-DRANKWISE_BUILD_EXAMPLES=OFF"]
    options = (*CMAKE_AS_DEV_BUILDS, *product_only, "-DCMAKE_INSTALL_LIBDIR=lib", *options)
    run("cmake", "-B", "build", *options, cwd=source)
    run("cmake", "--build", "build", cwd=source)
    run("cmake", "--install", "build", "--prefix", folder / "first", cwd=source)
    shutil.rmtree(source)
    prefix = (folder / "first").rename(folder / "moved here")
    variables = {"PYTHONPATH": str(prefix / "lib/rankwise/python")}
    return Install(prefix, prefix / "bin/rankwise", Path(sys.executable), variables)


def _pip_install(environment: Path, requirement: str | Path) -> Install:
    venv.create(environment, symlinks=True, with_pip=True)
    python = environment / "bin/python"
    run(python, "-m", "pip", "install", requirement, **_PIP_AS_DEV_BUILDS)
    (packages,) = environment.glob("lib/python*/site-packages")
    # Borrowed, as a PyTorch for each would take gigabytes.
    (packages / "pytorch.pth").write_text("\n".join(site.getsitepackages()))
    return Install(packages / "rankwise", environment / "bin/rankwise", python, {})
