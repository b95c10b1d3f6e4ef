"""The programs that are timed against each other."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
LIMIT_SECONDS = 600


class CannotRunError(Exception):
    """A program is missing, or has failed."""


@dataclass(frozen=True)
class Job:
    operation: str
    ranks: int
    sizes: tuple[int, ...]
    seconds: float

    def words(self) -> list[str]:
        return [self.operation, str(self.seconds), *map(str, self.sizes)]


@dataclass(frozen=True)
class Contender:
    name: str
    time: Callable[[Job], list[float]]  # microseconds, for each size


def output_of(*commands: Sequence[str | Path], **variables: str) -> str:
    """Runs the commands at once, and gives what the first printed."""
    processes = [
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | variables)
        for command in commands
    ]
    try:
        outputs = [process.communicate(timeout=LIMIT_SECONDS)[0] for process in processes]
    finally:
        for process in processes:
            process.terminate()
    for command, process, output in zip(commands, processes, outputs, strict=True):
        if process.returncode != 0:
            raise CannotRunError(f"{output}`{' '.join(map(str, command))}` failed")
    return outputs[0]


def medians_in(output: str) -> list[float]:
    return [float(line.split()[1]) for line in output.splitlines() if line.startswith("median_us")]


def built(build: Path, relative: str) -> Path:
    if not (build / relative).exists():
        raise CannotRunError(f"there is no {build / relative}; `./dev bench` builds it")
    return build / relative


def rankwise(build: Path, backend: str) -> Contender:
    program = built(build, "bin/rankwise")

    def time(job: Job) -> list[float]:
        sizes = ",".join(map(str, job.sizes))
        options = ["-n", str(job.ranks), "--sizes", sizes, "--time", f"{job.seconds}s", "--json"]
        rows = output_of([program, "bench", job.operation, "--backend", backend, *options])
        return [row["median_us"] for row in json.loads(rows)]

    return Contender(f"Rankwise on {backend}", time)


def bare_gloo(build: Path) -> list[Contender]:
    program = str(built(build, "bin/benchmarks/bare_gloo"))

    def contender(name: str, mode: str) -> Contender:
        def time(job: Job) -> list[float]:
            with tempfile.TemporaryDirectory() as folder:
                words = [str(job.ranks), folder, mode, *job.words()]
                return medians_in(output_of(*([program, str(r), *words] for r in range(job.ranks))))

        return Contender(name, time)

    return [contender("bare Gloo", "plain"), contender("tuned Gloo", "tuned")]


def compile_for_mpi(build: Path, tools: Path) -> Path:
    program = build / "bin/benchmarks/open_mpi"
    stamp = program.with_suffix(".from")
    sources = [HERE / "open_mpi.cpp", HERE / "rival.hpp", HERE / "../../cli/bench/loop.hpp"]
    origin = repr([(str(path), path.stat().st_mtime) for path in [tools / "mpicxx", *sources]])
    if not (program.exists() and stamp.exists() and stamp.read_text() == origin):
        program.parent.mkdir(parents=True, exist_ok=True)
        command: list[str | Path] = [tools / "mpicxx", "-std=c++20", "-O2", sources[0]]
        output_of([*command, "-o", program], OMPI_CXX=os.environ.get("CXX", "c++"))
        stamp.write_text(origin)
    return program


def on_loopback() -> list[str]:
    """Words that leave a command no other interface, where that is allowed.

    mpirun refuses to keep to loopback on a host that has another.
    """
    words = [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "-",
    ]
    if shutil.which(words[0]) is None:
        return []
    trial = subprocess.run([*words, "true"], capture_output=True, check=False)
    return words if trial.returncode == 0 else []


def open_mpi(build: Path, prefix: Path | None) -> list[Contender]:
    """Open MPI on its own shared memory, and with UCC over UCX if it has them."""
    launcher = shutil.which("mpirun", path=prefix / "bin" if prefix else None)
    if launcher is None or not Path(launcher).with_name("mpicxx").exists():
        raise CannotRunError("found no Open MPI; install libopenmpi-dev, or give --mpi its prefix")
    tools = Path(launcher).parent
    program = compile_for_mpi(build, tools)
    components = output_of([tools / "ompi_info"])
    wrapper = on_loopback()

    def contender(name: str, **settings: str) -> Contender:
        # The timing loop pins the ranks, as it does everyone's.
        options = ["--allow-run-as-root", "--use-hwthread-cpus", "--bind-to", "none"]
        variables = {f"OMPI_MCA_{key}": value for key, value in settings.items()}

        def time(job: Job) -> list[float]:
            ranks = ["-n", str(job.ranks)]
            if job.ranks > len(os.sched_getaffinity(0)):
                ranks.append("--oversubscribe")
            command: list[str | Path] = [
                *wrapper,
                launcher,
                *options,
                *ranks,
                program,
                *job.words(),
            ]
            return medians_in(output_of(command, UCX_NET_DEVICES="lo", **variables))

        return Contender(name, time)

    shared_memory = "self,vader" if "btl: vader" in components else "self,sm"
    contenders = [contender("Open MPI", pml="ob1", btl=shared_memory)]
    if "coll: ucc" in components:
        over_ucx = {"pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any", "btl": "self"}
        contenders.append(
            contender("Open MPI with UCC", coll_ucc_enable="1", coll_ucc_priority="100", **over_ucx)
        )
    return contenders
