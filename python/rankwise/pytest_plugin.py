"""The `run_ranks` fixture. Load it with `pytest -p rankwise.pytest_plugin`."""

import itertools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest

from rankwise import _parcel

__all__ = ["run_ranks"]


@pytest.fixture(scope="session")
def run_ranks() -> Callable[..., dict[str, Any]]:
    """`run_ranks(function, ranks=2, ...)` simulates `function` on each rank.

    It fails the test with the report unless the run is clean or, with `expect=`, unless the first
    error is of that kind. `explore=`, `schedule=`, `faults=` and `run_twice=` are the options of
    `rankwise sim` by those names, and `options=` takes any others. It returns the JSON report.
    """
    return _run_ranks


def _run_ranks(
    function: Callable[[], object],
    *,
    ranks: int = 2,
    expect: str | None = None,
    explore: int | None = None,
    schedule: str | None = None,
    faults: Sequence[str] = (),
    run_twice: bool = False,
    options: Sequence[object] = (),
) -> dict[str, Any]:
    __tracebackhide__ = True
    for name, words in (("faults", faults), ("options", options)):
        if isinstance(words, str):
            raise TypeError(f"{name} is one string; give a list, such as {words.split()}")
    with tempfile.TemporaryDirectory(prefix="rankwise-test-") as folder:
        parcel = Path(folder, "function")
        parcel.write_bytes(_parcel.pack(function))
        given = [str(word) for word in options]
        defaults = {"-n": ranks, "--python": sys.executable, "--report": Path(folder, "report")}
        named = [(name, value) for name, value in defaults.items() if not _values_of(name, given)]
        named += [("--explore", explore), ("--schedule", schedule)]
        named += [("--fault", fault) for fault in faults]
        given += [str(word) for pair in named if pair[1] is not None for word in pair]
        given += ["--run-twice"] if run_twice else []
        report_file = Path(_values_of("--report", given)[0])
        command = [_find_command(), "sim", *given, "-m", _parcel.__name__, str(parcel)]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
        has_report = done.returncode in (0, 1, 3) and report_file.exists()
        report: dict[str, Any] = json.loads(report_file.read_bytes()) if has_report else {}

    sys.stdout.write(done.stdout)
    text = ""
    for line in done.stderr.splitlines(keepends=True):
        if re.match(r"\[\d+\] ", line):
            sys.stderr.write(line)
        elif line.startswith("replay: "):
            text += _describe_replay(report["replay"])
        elif not re.match(r"rankwise: .*, after \d+ s$", line):  # progress
            text += line
    outcome = report["findings"][0]["kind"] if done.returncode == 1 else report.get("verdict")
    if outcome != (expect or "clean"):
        pytest.fail(f"expected {expect}, but:\n{text}" if expect else text, pytrace=False)
    return report


def _values_of(option: str, words: Sequence[str]) -> list[str]:
    joined = [word.partition("=")[2] for word in words if word.startswith(f"{option}=")]
    return [value for name, value in itertools.pairwise(words) if name == option] + joined


def _describe_replay(command: str) -> str:
    """The test is the way to run it again, but it can be spared the search."""
    words = shlex.split(command)
    keywords = [f'schedule="{text}"' for text in _values_of("--schedule", words)]
    if faults := _values_of("--fault", words):
        keywords.append(f"faults={json.dumps(faults)}")
    return f"replay: run_ranks(..., {', '.join(keywords)})\n" if keywords else ""


def _find_command() -> str:
    """The package is in PREFIX/LIBDIR/rankwise/python, and LIBDIR has one part or two."""
    for prefix in Path(os.path.abspath(__file__)).parents[4:6]:
        if (command := prefix / "bin/rankwise").is_file():
            return str(command)
    pytest.fail(
        f"there is no rankwise command beside {__file__}; load the plugin from "
        "lib/rankwise/python of a build tree or an install",
        pytrace=False,
    )
