"""Times Rankwise's CPU collectives against Open MPI and bare Gloo, in turn on this machine.

Comparisons:
  mpi       five operations on 2 ranks: the ucx plugin against the faster Open MPI at each size
  crowded   all_reduce on 4 and 8 ranks: the ucx plugin against the faster bare Gloo
  gloo      all_reduce on 2 ranks: the gloo plugin against the faster bare Gloo
"""

from __future__ import annotations

import argparse
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

import contenders
from contenders import CannotRunError, Contender, Job
from plot import Panel, draw, size_name

OPERATIONS = ["all_reduce", "all_gather", "broadcast", "reduce_scatter", "all_to_all"]
COMPARISONS = ["mpi", "crowded", "gloo"]
UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


def sizes_in(text: str) -> tuple[int, ...]:
    return tuple(
        int(item[:-1]) * UNITS[item[-1]] if item[-1:] in UNITS else int(item)
        for item in text.upper().split(",")
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--build", type=Path, default=Path("build"), help="the build folder")
    add("--mpi", type=Path, metavar="PREFIX", help="where Open MPI is, if not on PATH")
    add("--only", nargs="+", choices=COMPARISONS, default=COMPARISONS, help="these comparisons")
    add("--op", nargs="+", choices=OPERATIONS, help="these operations instead")
    add("--ranks", nargs="+", type=int, metavar="N", help="these numbers of ranks instead")
    add("--sizes", type=sizes_in, default="8,1K,64K,1M,64M", help="default: %(default)s")
    add("--rounds", type=int, default=3, help="runs of each program; default: %(default)s")
    add("--time", type=float, default=0.1, help="seconds a size and run; default: %(default)s")
    add("--plot", type=Path, metavar="F.svg", help="draw the times there")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or arguments.time <= 0 or min(arguments.sizes) < 1:
        parser.error("--rounds, --time and --sizes must be positive")
    return arguments


def race(job: Job, field: list[Contender], rounds: int) -> dict[str, list[float]]:
    """Each contender's median over the rounds, in which they take turns to go first."""
    runs: dict[str, list[list[float]]] = {contender.name: [] for contender in field}
    for number in range(rounds):
        first = number % len(field)
        for contender in field[first:] + field[:first]:
            runs[contender.name].append(contender.time(job))
    return {
        name: [statistics.median(times) for times in zip(*own, strict=True)]
        for name, own in runs.items()
    }


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def print_markdown(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    for first, *rest in [rows[0], rule, *rows[1:]]:
        cells = [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def print_times(panel: Panel) -> None:
    rows = [[f"{panel.title}, µs", *map(size_name, panel.sizes)]]
    rows += [[name, *map(figure, times)] for name, times in panel.times.items()]
    rows.append(["Times as fast as the best rival", *(f"{x:.2f}" for x in panel.speedups())])
    print_markdown(rows)


def verdicts(name: str, job: Job, panel: Panel) -> Iterator[list[str]]:
    """Rows of what was measured, its figure, its target and whether that is met."""

    def row(measure: str, value: float, target: str, met: bool) -> list[str]:
        return [f"{panel.title}: {measure}", f"{value:.2f}", target, "met" if met else "missed"]

    mean, least = statistics.geometric_mean(panel.speedups()), min(panel.speedups())
    if name == "mpi":
        goal = 1.5 if job.operation == "all_reduce" else 1
        yield row("ucx's speed over MPI's, geometric mean", mean, f"{goal} or more", mean >= goal)
        if job.operation == "all_reduce":
            yield row("the same at the worst size", least, "0.95 or more", least >= 0.95)
    elif name == "crowded":
        yield row("ucx's speed over Gloo's, worst size", least, "over 1", least > 1)
    else:
        for rival in list(panel.times)[1:]:
            cost = 1 / min(panel.speedups(rival))
            measure = f"gloo's time over that of {rival}, worst size"
            yield row(measure, cost, "1.1 or less", cost <= 1.1)


def compare(name: str, arguments: argparse.Namespace) -> Iterator[tuple[Job, Panel]]:
    build = arguments.build
    field = [contenders.rankwise(build, "gloo" if name == "gloo" else "ucx")]
    if name == "mpi":
        field += contenders.open_mpi(build, arguments.mpi)
        operations = arguments.op or OPERATIONS
    else:
        field += contenders.bare_gloo(build)
        operations = [op for op in arguments.op or ["all_reduce"] if op != "reduce_scatter"]
    for operation in operations:
        for ranks in arguments.ranks or ([4, 8] if name == "crowded" else [2]):
            job = Job(operation, ranks, arguments.sizes, arguments.time)
            times = race(job, field, arguments.rounds)
            yield job, Panel(f"{operation}, {ranks} ranks", job.sizes, times)


def main() -> int:
    arguments = parse_arguments()
    panels: list[Panel] = []
    summary = [["Measure", "Figure", "Target", ""]]
    status = 0
    for name in arguments.only:
        try:
            for job, panel in compare(name, arguments):
                print_times(panel)
                panels.append(panel)
                summary += verdicts(name, job, panel)
        except CannotRunError as error:
            print(f"The comparison `{name}` is missing: {error}", file=sys.stderr)
            status = 1
    if panels:
        print_markdown(summary)
    if arguments.plot and panels:
        arguments.plot.write_text(draw(panels), encoding="utf-8")
    return status


if __name__ == "__main__":
    sys.exit(main())
