"""Times `rankwise replay` on large jobs that end in a mismatch, beside PyTorch's analyser."""

import argparse
import copy
import functools
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

BUILD = Path(__file__).parents[1] / "build"
Dump = dict[str, Any]
Writer = Callable[[Path, int, int], None]


@functools.cache
def real_dump() -> Dump:
    """Of one all_reduce on Gloo, which shows what an entry holds in this version of PyTorch."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    dist.all_reduce(torch.ones(32, 32))
    dump: Dump = pickle.loads(torch._C._distributed_c10d._dump_fr_trace())  # type: ignore[attr-defined]
    dist.destroy_process_group()
    return dump


def nccl_dump(ranks: int, calls: int, last_rows: int, has_frames: bool) -> Dump:
    dump = copy.deepcopy(real_dump())
    dump["pg_config"] = {"0": {"name": "0", "desc": "default_pg", "ranks": str(list(range(ranks)))}}
    model = dump["entries"].pop()
    frames = model.pop("frames")
    model["thread_id"] = ""  # or replay would know the ranks' files for copies of one
    for index in range(calls):
        is_last = index == calls - 1
        entry = copy.deepcopy(model)
        entry.update(record_id=index, collective_seq_id=index + 1, op_id=index + 1)
        entry.update(profiling_name="nccl:all_reduce", retired=not is_last)
        entry.update(state="scheduled" if is_last else "completed")
        if is_last:
            entry.update(input_sizes=[[last_rows, 32]], output_sizes=[[last_rows, 32]])
        if has_frames:
            entry["frames"] = list(frames)
        dump["entries"].append(entry)
    return dump


def write_dumps(folder: Path, ranks: int, calls: int, as_json: bool) -> None:
    for rank, last_rows in ((0, 32), (ranks - 1, 24)):
        dump = nccl_dump(ranks, calls, last_rows, has_frames=not as_json)
        text = (
            json.dumps(dump, separators=(",", ":")).encode() if as_json else pickle.dumps(dump, 2)
        )
        (folder / f"rank_{rank}").write_bytes(text)
    for rank in range(1, ranks - 1):
        os.link(folder / "rank_0", folder / f"rank_{rank}")


def write_records(folder: Path, ranks: int, calls: int) -> None:
    writer = BUILD / "bin/benchmarks/write_records"
    subprocess.run([writer, folder, str(ranks), str(calls)], check=True)


def measure(command: Sequence[str | Path], expected: str) -> tuple[float, float]:
    """Gives the wall and processor seconds."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as child:
        assert child.stdout is not None
        output = child.stdout.read().decode()
        usage = os.wait4(child.pid, 0)[2]
    wall = time.perf_counter() - start
    if expected not in output:
        sys.exit(f"{command[0]} did not find the mismatch:\n{output[-2000:]}")
    return wall, usage.ru_utime + usage.ru_stime


def time_replay(name: str, write: Writer, ranks: int, calls: int, with_peer: bool = False) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), ranks, calls)
        ours = measure([BUILD / "bin/rankwise", "replay", folder], "count-mismatch")
        print(f"{name:8} {ranks:5} x {calls:6}: {ours[0]:6.2f} s, {ours[1]:6.2f} s of processor")
        if with_peer:
            analyser = [sys.executable, "-m", "torch.distributed.flight_recorder.fr_trace"]
            theirs = measure([*analyser, folder, "--prefix", "rank_"], "SIZE_OR_SYNTAX_MISMATCH")
            print(f"PyTorch's analyser: {theirs[0]:.2f} s, {theirs[0] / ours[0]:.0f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=1024)
    parser.add_argument("--calls", type=int, nargs="+", default=[200, 2000])
    arguments = parser.parse_args()
    pickles = functools.partial(write_dumps, as_json=False)
    writers: dict[str, Writer] = {
        "records": write_records,
        "pickle": pickles,
        "JSON": functools.partial(write_dumps, as_json=True),
    }
    for name, write in writers.items():
        for calls in arguments.calls:
            time_replay(name, write, arguments.ranks, calls)
    time_replay("pickle", pickles, 128, 2000, with_peer=True)


if __name__ == "__main__":
    main()
