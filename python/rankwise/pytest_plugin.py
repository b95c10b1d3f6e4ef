"""The `run_ranks` fixture. Load it with `pytest -p rankwise.pytest_plugin`."""

import json
import os
import re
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
    """`run_ranks(function, ranks=2, expect=None, options=())` simulates `function` on each rank.

    It fails the test with the report unless the run is clean or, with `expect`, unless the first
    error is of that kind. `options` are those of `rankwise sim`. It returns the JSON report.
    """
    return _run_ranks


def _run_ranks(
    function: Callable[[], object],
    *,
    ranks: int = 2,
    expect: str | None = None,
    options: Sequence[str] = (),
) -> dict[str, Any]:
    __tracebackhide__ = True
    with tempfile.TemporaryDirectory(prefix="rankwise-test-") as folder:
        parcel, report_file = Path(folder, "function"), Path(folder, "report.json")
        parcel.write_bytes(_parcel.pack(function))
        command = [_find_command(), "sim", "-n", str(ranks), "--python", sys.executable]
        command += ["--report", str(report_file), *options, "-m", _parcel.__name__, str(parcel)]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
        report: dict[str, Any] = (
            json.loads(report_file.read_bytes()) if report_file.exists() else {}
        )

    sys.stdout.write(done.stdout)
    text = ""
    for line in done.stderr.splitlines(keepends=True):
        if re.match(r"\[\d+\] ", line):
            sys.stderr.write(line)
        elif not line.startswith("replay: "):  # The test is the way to run it again.
            text += line
    outcome = report["findings"][0]["kind"] if done.returncode == 1 else report.get("verdict")
    if outcome != (expect or "clean"):
        pytest.fail(f"expected {expect}, but:\n{text}" if expect else text, pytrace=False)
    return report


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
