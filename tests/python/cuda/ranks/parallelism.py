"""PyTorch's own kinds of parallelism, given "cuda", against the same training on one device."""

import copy
import os
import warnings

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed import fsdp, pipelining, tensor
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.checkpoint import state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import parallel
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

RANK, WORLD = int(os.environ["LOCAL_RANK"]), int(os.environ["WORLD_SIZE"])
DEVICE = torch.device("cuda", RANK)


def build():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 4))


def batches():
    return torch.randn(2, WORLD, 4, 4, generator=torch.Generator().manual_seed(1))


def train(model, optimizer=None, pick=lambda batch: batch[RANK].to(DEVICE)):
    optimizer = optimizer or torch.optim.Adam(model.parameters(), 0.01)
    for batch in batches():
        optimizer.zero_grad()
        model(pick(batch)).square().mean().backward()
        optimizer.step()
    return optimizer


def assert_trained(weights):
    reference = build()
    train(reference, pick=lambda batch: batch)
    assert_close(dict(weights), dict(reference.state_dict()), check_device=False)


def full_state(model, **options):
    options = state_dict.StateDictOptions(full_state_dict=True, **options)
    return state_dict.get_model_state_dict(model, options=options)


def check_mesh_picks_the_device():
    mesh = init_device_mesh("cuda", (WORLD,))
    assert (mesh.device_type, torch.cuda.current_device()) == ("cuda", RANK)


def check_ddp_moves_inputs():
    model = DistributedDataParallel(build().cuda(), device_ids=[RANK], output_device=RANK)
    assert model(torch.ones(4)).device == model.device == DEVICE
    train(model, pick=lambda batch: batch[RANK])
    assert_trained(model.module.state_dict())


def check_ddp_refuses_device_ids_for_a_host_model():
    with pytest.raises(ValueError, match="device_ids and output_device"):
        DistributedDataParallel(build(), device_ids=[RANK])


def check_ddp_hooks_and_join():
    low_rank = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2, min_compression_rate=0.5)
    for state, hook in (
        (None, default_hooks.fp16_compress_hook),
        (low_rank, powerSGD_hook.powerSGD_hook),
    ):
        model = DistributedDataParallel(build().cuda(), device_ids=[DEVICE])
        model.register_comm_hook(state, hook)
        with model.join():
            for _ in range(2 + RANK):
                train(model)
        weights = [None] * WORLD
        dist.all_gather_object(weights, model.module[0].weight.tolist())
        assert weights[0] == weights[-1]


def check_sync_batch_norm_matches_the_whole_batch():
    torch.manual_seed(0)
    parts = [torch.randn(2 + rank, 3, 4, 4) * 3 + rank for rank in range(WORLD)]
    slopes = [torch.randn_like(part) for part in parts]
    plain = nn.BatchNorm2d(3)
    nn.init.normal_(plain.weight)
    synced = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(plain)).cuda()
    mine = parts[RANK].cuda().requires_grad_()
    output = DistributedDataParallel(synced, device_ids=[RANK]).module(mine)
    (output * slopes[RANK].cuda()).sum().backward()
    whole = plain(torch.cat([part.requires_grad_() for part in parts]))
    (whole * torch.cat(slopes)).sum().backward()

    assert_close(output.cpu(), whole.split([len(part) for part in parts])[RANK])
    assert_close(mine.grad.cpu(), parts[RANK].grad)
    assert_close(synced.state_dict(), plain.state_dict(), check_device=False)
    for ours, theirs in zip(synced.parameters(), plain.parameters(), strict=True):
        dist.all_reduce(ours.grad)
        assert_close(ours.grad.cpu(), theirs.grad)


def check_sync_batch_norm_issues_the_collectives_of_a_gpu():
    """Rank 1 makes them by hand, so any difference would be a finding."""
    channels = 3
    if RANK == 0:
        batch = torch.randn(4, channels, device="cuda", requires_grad=True)
        nn.SyncBatchNorm(channels).cuda()(batch).sum().backward()
    else:
        statistics = torch.ones(2 * channels + 1, device="cuda")
        gathered = statistics.new_zeros(1, WORLD * len(statistics))
        dist.all_gather_into_tensor(gathered, statistics)
        assert gathered[0, 2 * channels] == 4  # Rank 0's count of elements.
        dist.all_reduce(torch.zeros(2 * channels, device="cuda"))


def check_zero():
    model = DistributedDataParallel(build().cuda())
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, lr=0.01)
    train(model, optimizer).consolidate_state_dict()
    assert_trained(model.module.state_dict())


def check_fsdp1():
    policy = fsdp.wrap.ModuleWrapPolicy({nn.Linear})
    for options in (
        {"device_id": RANK, "sync_module_states": True},
        {"device_id": DEVICE, "use_orig_params": True},
        {"device_id": RANK, "cpu_offload": fsdp.CPUOffload(offload_params=True)},
    ):
        model = fsdp.FullyShardedDataParallel(build(), auto_wrap_policy=policy, **options)
        optimizer = train(model)
        assert model.clip_grad_norm_(1.0).is_cpu == ("cpu_offload" in options)
        assert_trained(model.state_dict())
        fsdp.FullyShardedDataParallel.optim_state_dict(model, optimizer)


def check_fsdp1_mixed_precision_and_sharded_checkpoint():
    half = fsdp.MixedPrecision(param_dtype=torch.half, reduce_dtype=torch.half)
    model = fsdp.FullyShardedDataParallel(build().cuda(), mixed_precision=half)
    optimizer, scaler = torch.optim.Adam(model.parameters()), ShardedGradScaler(init_scale=2.0)
    scaler.scale(model(torch.ones(4, device="cuda")).sum()).backward()
    scaler.step(optimizer)
    scaler.update()
    assert_checkpoint_restores(model, optimizer, "fsdp1")


def assert_checkpoint_restores(model, optimizer, name):
    def sharded():
        weights, moments = state_dict.get_state_dict(model, optimizer)
        return {"weights": weights, "moments": moments}

    saved = copy.deepcopy(full_state(model))
    dcp.save(sharded(), checkpoint_id=name)
    train(model, optimizer)
    loaded = sharded()
    dcp.load(loaded, checkpoint_id=name)
    state_dict.set_state_dict(
        model, optimizer, model_state_dict=loaded["weights"], optim_state_dict=loaded["moments"]
    )
    assert_close(full_state(model), saved)


def check_fsdp2():
    for options in ({}, {"offload_policy": fsdp.CPUOffloadPolicy()}):
        model = build()
        for module in (model[0], model[2], model):
            fsdp.fully_shard(module, **options)
        assert model[0].weight.device.type == ("cpu" if options else "cuda")
        train(model)
        assert_trained({k: v.cuda().full_tensor() for k, v in model.state_dict().items()})


def check_fsdp2_from_meta_with_recomputation_and_checkpoint():
    with torch.device("meta"):
        model = build()
    policy = fsdp.MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
    for module in (model[0], model):
        fsdp.fully_shard(module, mesh=init_device_mesh("cuda", (WORLD,)), mp_policy=policy)
    model.to_empty(device="cuda")
    model[0].reset_parameters()
    options = state_dict.StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
    state_dict.set_model_state_dict(model, {} if RANK else build().state_dict(), options=options)
    assert_close(full_state(model), build().state_dict(), check_device=False)
    optimizer = torch.optim.Adam(model.parameters())
    train(lambda x: checkpoint(model, x, use_reentrant=False), optimizer)
    assert nn.utils.clip_grad_norm_(model.parameters(), 1.0).full_tensor().device == DEVICE
    assert all(weight.is_cpu for weight in full_state(model, cpu_offload=True).values())
    assert_checkpoint_restores(model, optimizer, "fsdp2")


def check_dtensor():
    mesh, whole = init_device_mesh("cuda", (WORLD,)), torch.arange(16.0).view(4, 4)
    rows = tensor.distribute_tensor(whole, mesh, [tensor.Shard(0)])
    assert rows.device == rows.to_local().device == DEVICE
    assert_close(rows.redistribute(mesh, [tensor.Shard(1)]).full_tensor(), whole.cuda())
    assert_close((rows @ rows).full_tensor(), (whole @ whole).cuda())
    noise = tensor.randn(4, 4, device_mesh=mesh, placements=[tensor.Shard(0)])
    assert noise.full_tensor().device == DEVICE


def check_tensor_parallel():
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    model = parallel.parallelize_module(build(), init_device_mesh("cuda", (WORLD,)), plan)
    train(model, pick=lambda batch: batch.cuda())
    assert_trained(full_state(model))


def check_pipeline():
    whole = nn.Sequential(*[build() for _ in range(WORLD)]).cuda()
    part, (x, target) = copy.deepcopy(whole[RANK]), batches()[:, 0].cuda()
    stage = pipelining.PipelineStage(part, RANK, WORLD, DEVICE)
    schedule = pipelining.Schedule1F1B(stage, WORLD, loss_fn=nn.functional.mse_loss)
    schedule.step(*[x][RANK:], target=target if stage.is_last else None)
    nn.functional.mse_loss(whole(x), target).backward()
    assert_close(part[0].weight.grad, whole[RANK][0].weight.grad)


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    dist.init_process_group("nccl")
    for name in [name for name in globals() if name.startswith("check_")]:
        globals()[name]()
        if RANK == 0:
            print("passed", name, flush=True)
    dist.destroy_process_group()
