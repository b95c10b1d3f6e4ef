"""The records of a job whose process groups the core opens one by one."""

import json
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parent / "programs/records.py"


@pytest.mark.parametrize("default", ["rankwise", pytest.param("gloo", marks=pytest.mark.slow)])
def test_all_groups_replay_as_one_job(torchrun, rankwise, tmp_path, default):
    live, saved = tmp_path / "live", tmp_path / "saved"
    env = {"RANKWISE_RECORD_DIR": str(live)}
    torchrun(SCRIPT, default, saved, ranks=3, plugin="gloo", forks=True, env=env)
    line = next(n for n, text in enumerate(SCRIPT.read_text().splitlines(), 1) if "# the" in text)
    for folder in (live, saved):
        assert len(list(folder.iterdir())) == 3
        report = tmp_path / "report.json"
        subprocess.run([rankwise, "replay", folder, "--report", report], check=False)
        finding = json.loads(report.read_text())["findings"][0]
        assert finding["kind"] == "count-mismatch"
        places = [
            (call["ranks"], Path(call["file"]).name, call["line"]) for call in finding["calls"]
        ]
        assert places == [([1], "records.py", line), ([2], "records.py", line)]


def test_a_restart_on_the_same_store_is_another_job(rankwise, monkeypatch):
    import torch.distributed as dist

    monkeypatch.syspath_prepend(rankwise.parents[1] / "lib/rankwise/python")
    from rankwise._backend.job import job_of_new_group

    store = dist.HashStore()
    first, second = ({job_of_new_group(store, (0, 1), rank) for rank in (1, 0)} for _ in range(2))
    assert len(first) == len(second) == 1
    assert first != second
