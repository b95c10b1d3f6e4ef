"""Ranks that die, as Python programs see them."""

import re
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def with_one_failure(rankwise, script):
    return [
        rankwise,
        "run",
        "-n",
        3,
        "--max-failures",
        1,
        "--backend",
        "gloo",
        sys.executable,
        script,
    ]


def test_the_manuals_program_shrinks(launch, rankwise, tmp_path):
    page = (HERE.parents[2] / "docs/recovery.md").read_text()
    script = tmp_path / "program.py"
    script.write_text(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0])
    output = launch(*with_one_failure(rankwise, script))
    assert "[2.] ranks; I was 1" in output
    assert "[2.] ranks; I was 2" in output


@pytest.mark.slow
def test_a_death_is_named_in_a_process_group_that_lacks_the_rank(launch, rankwise):
    output = launch(*with_one_failure(rankwise, HERE / "programs/cascade.py"))
    assert re.search(r"rank 1 lost \[2\]: .*lost the connection to rank 2", output)
    assert re.search(r"rank 0 lost \[2\]: .*rank 2 died", output)


@pytest.mark.parametrize("api", ["numpy", pytest.param("torch", marks=pytest.mark.slow)])
def test_an_uncaught_exception_is_a_death(launch, rankwise, api):
    output = launch(*with_one_failure(rankwise, HERE / "programs/uncaught.py"), api)
    for rank in (0, 1):
        assert re.search(rf"rank {rank} lost \[2\]: .*exited with status 1", output), output
