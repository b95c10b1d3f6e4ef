"""Programs written after public bug reports get their verdicts."""

import json
import re
import shutil
from pathlib import Path

import pytest

CASES = Path(__file__).parent / "cases"
ROOT = Path(__file__).parents[2]
FINDING_PAGES = sorted((ROOT / "docs/findings").glob("*.md"))


def cases(*, faulty):
    return [
        pytest.param(
            listing.parent / case["file"],
            case,
            id=case["file"].removesuffix(".py"),
            # The second run of a faulty program, with --fixed.
            marks=[pytest.mark.slow] if case["expect"] and not faulty else [],
        )
        for listing in sorted(CASES.glob("*/cases.json"))
        for case in json.loads(listing.read_text())
        if case["expect"] or not faulty
    ]


def ranks_of(case):
    return None if "spawns" in case else case["ranks"]


@pytest.mark.parametrize(("script", "case"), cases(faulty=True))
def test_a_bug_is_found_at_its_line(simulate, script, case):
    run = simulate(script, ranks=ranks_of(case))
    assert run.errors, run.output
    assert run.errors[0]["kind"] in case["expect"], run.output
    run.assert_finds(run.errors[0]["kind"])
    assert run.report["repeatable"]


@pytest.mark.parametrize(("script", "case"), cases(faulty=False))
def test_a_correct_program_is_clean(simulate, script, case):
    arguments = ["--fixed"] if case["expect"] else []
    simulate(script, *arguments, ranks=ranks_of(case)).assert_clean()


def test_keeping_going_reproduces_the_bits_that_the_user_saw(simulate):
    run = simulate(CASES / "founding/broadcast_into_empty.py", options=["--keep-going"])
    run.assert_finds("dtype-mismatch")
    assert "rank 1 holds tensor([1.4013e-45, 0.0000e+00, 2.8026e-45]" in run.output


def test_the_readme_shows_the_real_report(simulate, tmp_path):
    shown = re.search(r"```console\n.*?\n(.*?)replay:", (ROOT / "README.md").read_text(), re.DOTALL)
    script = shutil.copy(ROOT / "examples/pytorch/train.py", tmp_path)
    assert shown.group(1) in simulate(Path(script), ranks=4).output
    simulate(Path(script), "--fixed", ranks=4).assert_clean()


@pytest.mark.slow
def test_the_pictured_example_deadlocks_until_it_is_fixed(simulate):
    script = ROOT / "examples/pytorch/pipeline.py"
    simulate(script, ranks=4).assert_finds("deadlock", marker="dist.recv")
    simulate(script, "--fixed", ranks=4).assert_clean()


@pytest.mark.slow
@pytest.mark.parametrize("page", FINDING_PAGES, ids=lambda page: page.stem)
def test_the_example_on_a_findings_page_gives_that_finding_until_it_is_fixed(simulate, page):
    blocks = dict(re.findall(r"```(python|diff)\n(.*?)```", page.read_text(), re.DOTALL))
    options = ["--run-twice"] if page.stem == "nondeterminism" else []
    run = simulate(blocks["python"], options=options)
    assert [error["kind"] for error in run.errors[:1]] == [page.stem], run.output

    def side_without(sign):
        return "".join(line[1:] for line in blocks["diff"].splitlines(True) if line[0] != sign)

    fixed = blocks["python"].replace(side_without("+"), side_without("-"))
    simulate(fixed, options=options).assert_clean()
