"""Measures `rankwise sim` on PyTorch scripts, beside torchrun with Gloo, and prints a table.

`./dev bench` builds what it needs and runs it, with a Python that has PyTorch. A run that gives the
wrong verdict ends it; a missed target is only marked.
"""

import argparse
import contextlib
import importlib.metadata
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

SCRIPTS = Path(__file__).with_name("pytorch_scripts")
# torchrun must take the CPU on a machine with GPUs too.
ENVIRONMENT = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
# The width of the model's four layers, and the batch. Their steps take about 10 ms and about 100.
MODELS = ((256, 256), (1024, 128))

Command = list[str]


class Bench:
    def __init__(self, build: Path, repeats: int) -> None:
        self.rankwise = str(build / "bin/rankwise")
        self.repeats = repeats

    def simulated(self, ranks: int, script: str, *arguments: object) -> Command:
        launcher = ["env", "-u", "CUDA_VISIBLE_DEVICES", self.rankwise, "sim", "-n", str(ranks)]
        return [*launcher, "--python", sys.executable, str(SCRIPTS / script), *map(str, arguments)]

    def stock(self, ranks: int, script: str, *arguments: object) -> Command:
        launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
        return [*launcher, f"--nproc-per-node={ranks}", str(SCRIPTS / script), *map(str, arguments)]

    def in_turn(
        self, ours: Callable[[], float], theirs: Callable[[], float]
    ) -> tuple[float, float]:
        """The medians of alternating runs, so that a change of load falls on both."""
        pairs = [(ours(), theirs()) for _ in range(self.repeats)]
        return statistics.median(a for a, _ in pairs), statistics.median(b for _, b in pairs)

    def verdict(self) -> None:
        script = "short_last_batch.py"
        ours, theirs = self.in_turn(
            lambda: wall_seconds(self.simulated(4, script), 1, "error[count-mismatch]"),
            lambda: wall_seconds(self.stock(4, script, "--fixed"), 0, ""),
        )
        compare("verdict, 4 ranks", f"{ours:.2f} s", f"{theirs:.2f} s", ours / theirs, 0.7)

    def schedule(self) -> None:
        """One schedule of a search, one at a time, beside a plain run of the same script."""
        plain = self.simulated(4, "polling.py")
        before, after = plain[: plain.index("-n")], plain[plain.index("-n") :]

        def searching(schedules: int) -> float:
            command = [*before, "--explore", str(schedules), "--parallel", "1", *after]
            return wall_seconds(command, 0, f"{schedules} schedule")

        ours, whole = self.in_turn(
            lambda: (searching(41) - searching(1)) / 40, lambda: wall_seconds(plain, 0, "clean")
        )
        ratio = ours / whole
        name = "a schedule, beside a plain run"
        row(name, f"{ours:.3f} s", f"(sim) {whole:.2f} s", f"{ratio:.2f}", mark(ratio, 0.2))

    def step(self) -> None:
        for width, batch in MODELS:
            self._step_of(width, batch)

    def _step_of(self, width: int, batch: int) -> None:
        job = 2, "ddp_steps.py", width, batch, 60
        ours, theirs = self.in_turn(
            lambda: step_seconds(self.simulated(*job)), lambda: step_seconds(self.stock(*job))
        )
        name = f"DDP step, 2 ranks, width {width}"
        compare(name, f"{ours * 1e3:.1f} ms", f"{theirs * 1e3:.1f} ms", ours / theirs, 1.3)

    def memory(self) -> None:
        command = self.simulated(64, "ddp_steps.py", 64, 16, 3, "--pause")
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT, text=True
        ) as process:
            if process.stdout is None or "step" not in process.stdout.readline():
                sys.exit("the run of 64 ranks ended before its last step")
            gibibytes = sum(map(proportional_kibibytes, family_of(process.pid))) / 2**20
            process.communicate()
        if process.returncode != 0:
            sys.exit("the run of 64 ranks was not clean")
        row("memory (PSS), 64 ranks", f"{gibibytes:.2f} GiB", "", "", mark(gibibytes, 2, " GiB"))


def run(command: Command, status: int, expected: str) -> str:
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    if done.returncode != status or expected not in done.stderr:
        sys.exit(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr}")
    return done.stdout


def wall_seconds(command: Command, status: int, expected: str) -> float:
    start = time.perf_counter()
    run(command, status, expected)
    return time.perf_counter() - start


def step_seconds(command: Command) -> float:
    return float(re.findall(r"step (\S+)", run(command, 0, ""))[0])


def family_of(pid: int) -> Iterator[int]:
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    family = [pid]
    for member in family:
        yield member
        family.extend(child for child, parent in parents.items() if parent == member)


def proportional_kibibytes(pid: int) -> int:
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.findall(r"^Pss: +(\d+)", rollup, re.MULTILINE)[0])


def mark(value: float, target: float, unit: str = "") -> str:
    return f"at most {target}{unit}" + ("" if value <= target else "  MISSED")


def compare(name: str, ours: str, theirs: str, ratio: float, target: float) -> None:
    row(name, ours, theirs, f"{ratio:.2f}", mark(ratio, target))


def row(name: str, ours: str, theirs: str, ratio: str, target: str) -> None:
    print(f"{name:<32}{ours:>14}{theirs:>16}{ratio:>8}  {target}", flush=True)


def main() -> None:
    parts = {
        "verdict": Bench.verdict,
        "schedule": Bench.schedule,
        "step": Bench.step,
        "memory": Bench.memory,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=parts, action="append")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be 1 or more")
    bench = Bench(options.build, options.repeats)
    version, cores = importlib.metadata.version("torch"), len(os.sched_getaffinity(0))
    print(f"PyTorch {version}, {cores} cores, medians of {options.repeats} runs")
    row("", "rankwise sim", "torchrun, Gloo", "ratio", "target")
    for name in options.only or parts:
        parts[name](bench)


if __name__ == "__main__":
    main()
