"""Never-written memory, and tensors that are used while an operation has them."""

import re
from pathlib import Path

PROGRAMS = Path(__file__).parent / "programs"


def test_each_planted_fault_is_found_and_nothing_else(simulate):
    run = simulate(PROGRAMS / "memory_faults.py", options=["--keep-going"])
    planted = {
        (number, kind)
        for number, text in enumerate(run.script.read_text().splitlines(), 1)
        for kind in text.partition("# finds ")[2].split()
    }
    found = set()
    for error in run.errors:
        explained = {(line, error["kind"]) for line in run.lines_of(error)} & planted
        assert explained, error
        found |= explained
    assert found == planted
    warnings = [finding for finding in run.report["findings"] if finding["severity"] == "warning"]
    assert {warning["calls"][0]["line"] for warning in warnings} == run.lines_marked("# warns of")


def test_correct_idioms_are_clean(simulate):
    simulate(PROGRAMS / "memory_idioms.py").assert_clean()


def test_marks_follow_random_programs_exactly(simulate):
    run = simulate(PROGRAMS / "random_marks.py", "1", ranks=1, options=["--keep-going"])
    expected = {int(number) for number in re.findall(r"bad (\d+)", run.output)}
    assert 40 < len(expected) < 160
    assert {error["calls"][0]["line"] for error in run.errors} == expected


def test_the_allocation_is_named_on_the_rank_that_made_it(simulate):
    run = simulate("""
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        ids = torch.zeros(4, dtype=torch.int64)
        if dist.get_rank() == 1:
            ids = torch.empty(4, dtype=torch.int64)  # allocation
        dist.broadcast(ids, src=1)
        if dist.get_rank() == 0:
            torch.ones(9)[ids]  # culprit
    """)
    origin = run.assert_finds("uninitialized-data")["origin"]
    assert (origin["rank"], {origin["line"]}) == (1, run.lines_marked("# allocation"))
    assert "torch.empty" in origin["source"]
