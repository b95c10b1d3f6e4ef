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
# Gloo's times on 2 ranks vary most from run to run, and are the quickest to take.
ROUNDS = {"mpi": 3, "crowded": 3, "gloo": 9}
PAGE = Path(__file__).parents[2] / "docs/speed.md"
PAGE_START, PAGE_END = "<!-- Start of the measured figures -->", "<!-- End of them -->"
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
    add("--rounds", type=int, help="runs of each program; default: 3, and 9 for `gloo`")
    add("--time", type=float, default=0.1, help="seconds a size and run; default: %(default)s")
    add("--docs", action="store_true", help="rewrite the tables and the plot of docs/speed.md")
    arguments = parser.parse_args()
    numbers = [arguments.rounds, arguments.time, *arguments.sizes, *(arguments.ranks or [])]
    if any(number is not None and number <= 0 for number in numbers):
        parser.error("--rounds, --time, --sizes and --ranks must be positive")
    if arguments.docs and (arguments.only != COMPARISONS or arguments.op or arguments.ranks):
        parser.error("--docs needs every comparison; leave out --only, --op and --ranks")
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


def markdown(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    table = ""
    for first, *rest in [rows[0], rule, *rows[1:]]:
        cells = [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
        table += f"| {' | '.join(cells)} |\n"
    return table


def table_of(panel: Panel) -> str:
    rows = [[f"{panel.title}, µs", *map(size_name, panel.sizes)]]
    rows += [[name, *map(figure, times)] for name, times in panel.times.items()]
    rows.append(["Times as fast as the best rival", *(f"{x:.2f}" for x in panel.speedups())])
    return markdown(rows)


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
        yield row("ucx's speed over the faster Gloo's, worst size", least, "over 1", least > 1)
    else:
        cost = 1 / min(panel.speedups("bare Gloo"))
        yield row("gloo's time over bare Gloo's, worst size", cost, "1.1 or less", cost <= 1.1)
        cost = 1 / min(panel.speedups("tuned Gloo"))
        yield [f"{panel.title}: the same over tuned Gloo's", f"{cost:.2f}", "none", ""]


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
            times = race(job, field, arguments.rounds or ROUNDS[name])
            yield job, Panel(f"{operation}, {ranks} ranks", job.sizes, times)


def rewrite_page(panels: list[Panel], summary: str) -> None:
    PAGE.with_suffix(".svg").write_text(draw(panels), encoding="utf-8")
    page = PAGE.read_text(encoding="utf-8")
    before, after = page[: page.index(PAGE_START)], page[page.index(PAGE_END) :]
    plot = "![Each library's speed, as a multiple of the best rival's](speed.svg)\n"
    blocks = [PAGE_START + "\n", plot, summary, *map(table_of, panels), after]
    PAGE.write_text(before + "\n".join(blocks), encoding="utf-8")
    print(f"{PAGE} has these figures now")


def main() -> int:
    arguments = parse_arguments()
    panels: list[Panel] = []
    summary = [["Measure", "Figure", "Target", "Result"]]
    status = 0
    for name in arguments.only:
        try:
            for job, panel in compare(name, arguments):
                print(table_of(panel), flush=True)
                panels.append(panel)
                summary += verdicts(name, job, panel)
        except CannotRunError as error:
            print(f"The comparison `{name}` is missing: {error}", file=sys.stderr)
            status = 1
    if panels:
        plot = arguments.build / "speed.svg"
        plot.write_text(draw(panels), encoding="utf-8")
        print(f"{markdown(summary)}\nThe plot is {plot}")
    if arguments.docs and status == 0:
        rewrite_page(panels, markdown(summary))
    return status


if __name__ == "__main__":
    sys.exit(main())
