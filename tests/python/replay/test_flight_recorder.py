"""`rankwise replay` on the dumps that PyTorch writes for the jobs in jobs.py."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

JOBS = Path(__file__).with_name("jobs.py")
STATUS = {"clean": 0, "bug": 1, "inconclusive": 3}


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dumps")
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, JOBS, folder], env=environment, check=True, timeout=900)
    return folder


@pytest.fixture
def replay(rankwise, tmp_path):
    def run(folder):
        path = tmp_path / "report.json"
        command = [rankwise, "replay", folder, "--report", path]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        print(done.stderr)
        report = json.loads(path.read_text())
        assert done.returncode == STATUS[report["verdict"]]
        del report["replay"]
        return report

    return run


@pytest.fixture
def copy(dumps, tmp_path):
    return lambda job, form: shutil.copytree(dumps / job / form, tmp_path / "copy")


@pytest.mark.parametrize("form", ["pickle", "json"])
@pytest.mark.parametrize("job", ["healthy", "wrapped_healthy"])
def test_a_healthy_job_is_clean(dumps, replay, job, form):
    report = replay(dumps / job / form)
    assert (report["verdict"], report["ranks"], report["findings"]) == ("clean", 3, [])
    assert any("only the latest calls" in note for note in report["notes"]) == ("wrapped" in job)


@pytest.mark.parametrize("form", ["pickle", "json"])
@pytest.mark.parametrize(
    ("job", "kind", "message", "sides"),
    [
        ("skipped_last", "missing-rank", "rank 1 never reaches all_reduce #5", [[0, 2], [1]]),
        ("uneven_ddp", "missing-rank", "rank 0 never reaches all_reduce", [[1, 2], [0]]),
        ("skipped_before_barrier", "op-mismatch", "collective #2", [[0, 2], [1]]),
        ("short_batch", "count-mismatch", 'broadcast #1 in group "world"', [[0], [1, 2]]),
        ("wrong_dtype", "dtype-mismatch", "all_reduce #1", [[0, 1], [2]]),
        ("subgroup_mismatch", "shape-mismatch", 'in group "2 (tensor)"', [[1], [2]]),
        ("opposite_orders", "deadlock", "ranks 0-1 wait for each other", [[0], [1]]),
        ("wrapped_mismatch", "count-mismatch", "broadcast #31", [[0], [1, 2]]),
        ("late", "missing-rank", "rank 2 had not reached all_reduce #2", [[0, 1], [2]]),
    ],
)
def test_a_fault_is_found_at_the_users_line(dumps, replay, form, job, kind, message, sides):
    report = replay(dumps / job / form)
    assert report["verdict"] == ("inconclusive" if job == "late" else "bug")
    (finding,) = report["findings"]
    assert finding["kind"] == kind
    assert message in finding["message"]
    assert [call["ranks"] for call in finding["calls"]] == sides
    if form == "pickle":  # JSON has no stacks
        for call in finding["calls"]:
            assert call["file"] == str(JOBS)
            assert JOBS.read_text().splitlines()[call["line"] - 1].endswith(f"# {job}")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: (
            json.dumps(json.loads(text), indent=4).replace("\n", "\r\n").encode() + b"\r\n"
        ),
        lambda text: b"\n " + json.dumps(dict(reversed(json.loads(text).items()))).encode(),
    ],
    ids=["with a BOM", "indented with CRLF", "reordered"],
)
def test_json_that_was_saved_again_reads_the_same(replay, copy, save):
    folder = copy("wrapped_mismatch", "json")
    before = replay(folder)
    for file in folder.iterdir():
        file.write_bytes(save(file.read_bytes()))
    assert replay(folder) == before


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_pickle_that_python_saved_again_reads_the_same(replay, copy, protocol):
    folder = copy("wrapped_mismatch", "pickle")
    before = replay(folder)
    for file in folder.iterdir():
        file.write_bytes(pickle.dumps(pickle.loads(file.read_bytes()), protocol))
    assert replay(folder) == before


def test_both_forms_in_one_folder_read_as_the_pickles(dumps, replay, copy):
    folder = copy("short_batch", "pickle")
    before = replay(folder)
    shutil.copytree(dumps / "short_batch/json", folder, dirs_exist_ok=True)
    assert replay(folder) == before


@pytest.mark.parametrize("protocol", [2, 5])
def test_code_in_a_pickle_is_refused_and_not_run(replay, copy, tmp_path, protocol):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    folder = copy("healthy", "pickle")
    (folder / "trace_rank_1").write_bytes(pickle.dumps({"entries": [MakesFolder()]}, protocol))
    report = replay(folder)
    assert report["verdict"] == "inconclusive"
    assert any("trace_rank_1 is refused" in note for note in report["notes"])
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("form", ["pickle", "json"])
@pytest.mark.parametrize(("job", "verdict"), [("healthy", "inconclusive"), ("short_batch", "bug")])
def test_a_truncated_dump_is_named_and_the_rest_diagnosed(replay, copy, form, job, verdict):
    last = max(copy(job, form).iterdir())
    last.write_bytes(last.read_bytes()[:-20])
    report = replay(last.parent)
    assert (report["verdict"], report["ranks"]) == (verdict, 3)
    assert any(f"{last.name} is truncated" in note for note in report["notes"])


def test_without_its_dump_the_absent_rank_is_only_a_suspect(replay, copy):
    folder = copy("skipped_last", "pickle")
    (folder / "trace_rank_1").unlink()
    report = replay(folder)
    assert report["verdict"] == "inconclusive"
    assert "there is no usable dump of rank 1" in report["notes"]
