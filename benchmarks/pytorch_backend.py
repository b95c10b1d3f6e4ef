"""Times the rankwise backend and API beside PyTorch's Gloo backend, on 2 ranks, and prints a table.

Both groups live in one job and take turns, so that a change of load falls on both. Each figure is
the median of its rounds, each round timed on its slower rank. A missed target is only marked.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

Action = Callable[[], object]


def launch(build: Path, plugins: list[str]) -> None:
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    for plugin in plugins:
        environment = {
            **os.environ,
            "PYTHONPATH": str(build.resolve() / "lib/rankwise/python"),
            "RANKWISE_BACKEND": plugin,
            "CUDA_VISIBLE_DEVICES": "",
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
        }
        subprocess.run([*torchrun, *meeting, __file__], env=environment, check=True)


def measure() -> None:
    import torch
    import torch.distributed as dist

    import rankwise

    dist.init_process_group("gloo")
    stock, ours = dist.group.WORLD, dist.new_group(backend="rankwise")
    rank, size = dist.get_rank(), dist.get_world_size()

    def compare(
        name: str, target: float, calls: int, mine: Action, theirs: Action, turns: int = 8
    ) -> None:
        rounds = torch.zeros(turns, 2, dtype=torch.float64)
        for row in rounds:
            for side, action in enumerate((mine, theirs)):
                dist.barrier()
                start = time.perf_counter()
                for _ in range(calls):
                    action()
                row[side] = (time.perf_counter() - start) / calls * 1e6
        dist.all_reduce(rounds, dist.ReduceOp.MAX)
        a, b = map(statistics.median, rounds[1:].T.tolist())  # the first round warms up
        verdict = "" if b / a >= target else "  MISSED"
        if rank == 0:
            print(f"{name:<50}{a:>10.1f}{b:>10.1f}{b / a:>8.3f}{target:>8}{verdict}", flush=True)

    def all_reduce(byte_count: int, group: dist.ProcessGroup) -> Action:
        tensor = torch.zeros(byte_count // 4)
        return lambda: dist.all_reduce(tensor, group=group)

    def ddp_step(group: dist.ProcessGroup) -> Action:
        # 16 MiB of gradients from a single sample, which stay in DDP's buckets.
        layers = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(16)))
        model = torch.nn.parallel.DistributedDataParallel(
            layers, process_group=group, gradient_as_bucket_view=True
        )
        optimizer, sample = torch.optim.SGD(model.parameters(), lr=1e-3), torch.randn(1, 512)

        def step() -> None:
            optimizer.zero_grad()
            model(sample).square().mean().backward()
            optimizer.step()

        return step

    torch.manual_seed(rank)
    items = [torch.randn(length, 16) for length in torch.randint(1, 65, [100]).tolist()]

    def as_objects() -> list[torch.Tensor]:
        lists: list[list[torch.Tensor]] = [[]] * size
        dist.all_gather_object(lists, items)
        return [item for each in lists for item in each]

    def padded_in_a_loop() -> list[torch.Tensor]:
        lengths = torch.empty(size, len(items), dtype=torch.int64)
        dist.all_gather(list(lengths), torch.tensor([len(item) for item in items]))
        lists: list[list[torch.Tensor]] = [[] for _ in range(size)]
        for item, each in zip(items, lengths.T.tolist(), strict=True):
            padded = torch.nn.functional.pad(item, (0, 0, 0, max(each) - len(item)))
            dist.all_gather(parts := [torch.empty_like(padded) for _ in each], padded)
            for gathered, part, length in zip(lists, parts, each, strict=True):
                gathered.append(part[:length])
        return [item for each in lists for item in each]

    def ragged(group: dist.ProcessGroup) -> Action:
        return lambda: rankwise.all_gather_ragged(items, group=group)

    for other in (ragged(stock), as_objects, padded_in_a_loop):
        torch.testing.assert_close(ragged(ours)(), other(), rtol=0, atol=0)
    if rank == 0:
        title = f"over {os.environ['RANKWISE_BACKEND']}, PyTorch {torch.__version__}"
        print(f"\n{title:<50}{'ours, us':>10}{'stock, us':>10}{'ratio':>8}{'target':>8}")
    for name, count, target, calls in (("1 KiB", 1 << 10, 10, 300), ("64 MiB", 64 << 20, 2, 3)):
        compare(
            f"all_reduce, {name}", target, calls, all_reduce(count, ours), all_reduce(count, stock)
        )
    compare("DDP step", 1.5, 5, ddp_step(ours), ddp_step(stock))
    for where, group in (("", ours), (" on stock Gloo", stock)):
        compare(f"all_gather_ragged{where}, beside objects", 5, 3, ragged(group), as_objects)
        compare(f"all_gather_ragged{where}, beside a loop", 5, 2, ragged(group), padded_in_a_loop)
    # A small difference needs many short rounds, and two groups that differ in nothing else.
    os.environ["RANKWISE_RECORD_CALLS"] = "0"
    unrecorded = ddp_step(dist.new_group(backend="rankwise"))
    del os.environ["RANKWISE_RECORD_CALLS"]
    recorded = ddp_step(dist.new_group(backend="rankwise"))
    compare("DDP step, beside no recorder and watchdog", 0.99, 1, recorded, unrecorded, 1000)
    dist.destroy_process_group()


if __name__ == "__main__":
    if "TORCHELASTIC_RUN_ID" in os.environ:
        measure()
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("plugins", nargs="*", default=["ucx"], help="to run the backend over")
        parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
        arguments = parser.parse_args()
        launch(arguments.build, arguments.plugins)
