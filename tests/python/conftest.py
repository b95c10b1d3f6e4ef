"""Runs the built `rankwise` command on scripts, with the interpreter that runs the tests."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("RANKWISE_TEST_BUILD", Path(__file__).parents[2] / "build")).resolve()
sys.path.insert(0, str(BUILD / "lib/rankwise/python"))


@dataclass
class Run:
    script: Path
    status: int
    output: str  # both streams
    report: dict | None

    @property
    def errors(self):
        assert self.report is not None, self.output
        return [finding for finding in self.report["findings"] if finding["severity"] == "error"]

    def lines_marked(self, marker):
        lines = enumerate(self.script.read_text().splitlines(), 1)
        return {number for number, text in lines if marker in text}

    def lines_of(self, finding):
        places = [*finding["calls"], finding.get("origin", {})]
        return {p["line"] for p in places if Path(p.get("file", "")).name == self.script.name}

    def assert_clean(self):
        assert self.status == 0, self.output
        assert self.report["findings"] == [], self.output

    def assert_finds(self, kind, marker="# culprit"):
        """The first error is of this kind, and points at a line that has the marker."""
        assert self.status == 1, self.output
        first = self.errors[0]
        assert first["kind"] == kind, self.output
        assert self.lines_of(first) & self.lines_marked(marker), self.output
        return first


@pytest.fixture(scope="session")
def rankwise():
    return BUILD / "bin/rankwise"


@pytest.fixture
def simulate(rankwise, tmp_path):
    """Takes a script's path or its text. With `ranks=None` the script starts its own."""

    def run(script, *arguments, ranks=2, options=(), env=None):
        if isinstance(script, str):
            (tmp_path / "script.py").write_text(textwrap.dedent(script))
            script = tmp_path / "script.py"
        report = tmp_path / "report.json"
        report.unlink(missing_ok=True)
        command = [rankwise, "sim", "--python", sys.executable, "--report", report, *options]
        if "--timeout" not in options:
            command += ["--timeout", "5m"]
        if ranks is not None:
            command += ["-n", str(ranks)]
        done = subprocess.run(
            [*command, script, *arguments],
            cwd=tmp_path,
            env={**os.environ, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        parsed = json.loads(report.read_text()) if report.exists() else None
        return Run(script, done.returncode, done.stdout, parsed)

    return run
