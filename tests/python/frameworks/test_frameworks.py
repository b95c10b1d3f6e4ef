"""Training frameworks believe that they are on GPUs, and a mistake made through one is found."""

import importlib.util
from pathlib import Path

import pytest

SCRIPTS = {
    "accelerate_loop.py": ["accelerate", "transformers"],
    "transformers_trainer.py": ["accelerate", "transformers"],
    "lightning_fit.py": ["lightning"],
}


@pytest.fixture(params=SCRIPTS)
def script(request):
    for package in SCRIPTS[request.param]:
        if importlib.util.find_spec(package) is None:
            pytest.skip(f"{package} is not installed")
    return Path(__file__).parent / "scripts" / request.param


def test_runs_clean(simulate, script):
    simulate(script).assert_clean()


@pytest.mark.slow
def test_collective_on_rank_0_only_is_found_at_the_users_line(simulate, script):
    simulate(script, "--bug").assert_finds("op-mismatch")
