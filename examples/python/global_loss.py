"""A contrastive loss over the global batch, where the last rank's batch is short.

Summing zero-padded slots with dist.all_reduce hangs here, as each rank sizes them by its own batch.
rankwise.all_gather takes unequal lengths and has a gradient. Every rank computes the whole loss, so
the average that DDP takes is the gradient of one process on the whole batch.

    torchrun --nproc-per-node 4 global_loss.py
"""

import copy
import os

import torch
import torch.distributed as dist
from torch import nn

import rankwise

device = "cuda" if torch.cuda.is_available() else "cpu"
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("rankwise")  # or "nccl" or "gloo": the calls below work on any group
rank, world = dist.get_rank(), dist.get_world_size()


def contrastive_loss(features: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    features = nn.functional.normalize(features, dim=1)
    closeness = (features @ features.T / 0.5).log_softmax(dim=1)
    return -closeness[labels[:, None] == labels].mean()


torch.manual_seed(0)
samples = torch.randn(6 * world - 1, 4).to(device)
labels = torch.randint(3, [len(samples)]).to(device)
own = slice(6 * rank, 6 * rank + 6)
reference = nn.Linear(4, 8).to(device)
encoder = nn.parallel.DistributedDataParallel(copy.deepcopy(reference))

features = rankwise.all_gather(encoder(samples[own]))
loss = contrastive_loss(features, rankwise.all_gather(labels[own]))
loss.backward()

contrastive_loss(reference(samples), labels).backward()
torch.testing.assert_close(encoder.module.weight.grad, reference.weight.grad)
print(f"ok on rank {rank}: loss {loss.item():.4f}, with the gradients of a single process")
dist.destroy_process_group()
