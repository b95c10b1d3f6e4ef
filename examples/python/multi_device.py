"""One process drives all the GPUs of its node, and the scheduler gave the nodes 4, 1, 1, 1 and 1.

A rank is a device, not a process: open_all gives a process one for each of its devices, however
many the others have. Calls block and release the GIL, so each rank gets a thread. This needs NumPy,
and no PyTorch.

    rankwise run --devices 4,1,1,1,1 --backend gloo python3 multi_device.py
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import rankwise


def gradient_of(rank: int) -> np.ndarray:
    return np.random.default_rng(rank).normal(size=1000)


def step(group: rankwise.Communicator) -> None:
    with group:
        mean = rankwise.all_reduce(gradient_of(group.rank), "avg", group=group)
    np.testing.assert_allclose(mean, np.mean([gradient_of(r) for r in range(group.size)], axis=0))
    print(f"ok on rank {group.rank}: the mean of {group.size} gradients, on device {group.device}")


groups = rankwise.open_all()
with ThreadPoolExecutor(len(groups)) as threads:
    list(threads.map(step, groups))
