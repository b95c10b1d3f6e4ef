"""Trains with DDP in several ways, and saves the weights that each gives."""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel as DDP

on_gpu = torch.cuda.is_available() and sys.argv[2] != "gloo"
device = torch.device("cpu")
if on_gpu:
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    torch.cuda.set_device(device)
dist.init_process_group(sys.argv[2])
rank = dist.get_rank()


def train(prepare=None, *, steps=4, accumulate=1, sharded=False, **options):
    torch.manual_seed(rank)  # DDP must make the ranks agree
    net = nn.Sequential(nn.Linear(8, 64), nn.BatchNorm1d(64), nn.Tanh(), nn.Linear(64, 2))
    batches = torch.randn(steps, accumulate, 5, 8).to(device)
    model = DDP(net.to(device), bucket_cap_mb=0.001, **options)
    if prepare:
        prepare(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    if sharded:
        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.05)
    with model.join(enable=steps != 4):
        for *early, last in batches:
            optimizer.zero_grad()
            with model.no_sync():
                for batch in early:
                    model(batch).square().mean().backward()
            model(last).square().mean().backward()
            optimizer.step()
    return [weight.detach().cpu() for weight in net.parameters()]


def power_sgd(model):
    state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2, min_compression_rate=0.5)
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)


weights = {
    "plain": train(),
    "views": train(gradient_as_bucket_view=True, find_unused_parameters=True),
    "static": train(static_graph=True),
    "no_sync": train(accumulate=3),
    "join": train(steps=2 + 3 * rank),
    "zero": train(sharded=True),
    "fp16": train(lambda model: model.register_comm_hook(None, default_hooks.fp16_compress_hook)),
    "builtin": train(
        lambda model: model._register_builtin_comm_hook(dist.BuiltinCommHookType.FP16_COMPRESS)
    ),
}
if on_gpu:  # Gloo may run this hook's chained calls in any order
    assert all(weight.isfinite().all() for weight in train(power_sgd))
if rank == 0:
    torch.save(weights, sys.argv[1])
dist.destroy_process_group()
