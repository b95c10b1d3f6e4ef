"""The parts of a training script: precision, optimizers, data, checkpoints and compilers."""

import io
import pickle
import subprocess
import sys
import warnings

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

from rankwise._sim.cuda import HOST, device_of


def check_autocast_has_the_dtypes_of_cuda():
    layer, x = nn.Linear(2, 2).cuda(), torch.ones(1, 2).cuda()
    with torch.autocast("cuda"):
        assert torch.is_autocast_enabled()
        y = layer(x)
        assert y.dtype == y.mean().dtype == torch.float16
        assert y.sum().dtype == y.softmax(-1).dtype == (y**2).dtype == torch.float32
        assert nn.LayerNorm(2).cuda()(y).dtype == torch.float32
        assert nn.LSTM(2, 2).cuda()(x)[0].dtype == x.mv(y[0]).dtype == torch.float16
        assert x[0].dot(y[0]).dtype == torch.float32
        with torch.autocast(x.device.type, enabled=False):
            assert layer(x).dtype == torch.float32
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        with torch.cuda.amp.autocast(dtype=torch.bfloat16):
            assert layer(x).dtype == torch.bfloat16
    assert layer(x).dtype == torch.float32


def check_dtypes_that_only_cuda_kernels_take():
    counts = torch.tensor([0, 2, 2], device=1).histc(bins=3, min=0, max=2)
    assert (counts.tolist(), counts.dtype, device_of(counts)) == ([1, 0, 2], torch.int64, 1)
    half = torch.ones(1, 1, 2, 2, 2, device=1, dtype=torch.half)
    pooled = nn.functional.avg_pool3d(half, 2)
    assert (pooled.item(), pooled.dtype, device_of(pooled)) == (1, torch.half, 1)
    assert torch.mm(half[0, 0, 0], half[0, 0, 0], out_dtype=torch.float32).dtype == torch.float32


def check_grad_scaler_skips_an_overflow():
    layer = nn.Linear(2, 1).cuda()
    optimizer, scaler = torch.optim.SGD(layer.parameters(), 0.1), torch.amp.GradScaler("cuda")
    before = layer.weight.clone()
    with torch.autocast("cuda"):
        loss = layer(torch.ones(1, 2).cuda()).sum()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    assert scaler.get_scale() == 2**15
    assert torch.equal(layer.weight, before)


def check_optimizers_match_the_cpu():
    def train(device, **options):
        torch.manual_seed(0)
        layer = nn.Linear(2, 2).to(device)
        optimizer = torch.optim.AdamW(layer.parameters(), 0.1, **options)
        for _ in range(2):
            layer(torch.randn(3, 2, device=device)).square().sum().backward()
            assert nn.utils.clip_grad_norm_(layer.parameters(), 1.0).device == layer.weight.device
            optimizer.step()
            optimizer.load_state_dict(optimizer.state_dict())
        assert optimizer.state[layer.weight]["exp_avg"].device == layer.weight.device
        return layer.weight.cpu()

    warnings.filterwarnings("ignore", "This instance was constructed with capturable")
    for options in ({}, {"foreach": False}, {"fused": True}, {"capturable": True}):
        torch.testing.assert_close(train("cuda:1", **options), train("cpu"))


def check_activation_checkpointing_replays_dropout_and_autocast():
    block = nn.Sequential(nn.Linear(8, 8), nn.Dropout(), nn.Softmax(-1), nn.Linear(8, 8)).cuda()

    def gradient(forward):
        torch.cuda.manual_seed(1)
        x = torch.ones(4, 8, device="cuda", requires_grad=True)
        with torch.autocast("cuda", torch.bfloat16):
            loss = forward(x).square().sum()
        loss.backward()
        return x.grad

    for reentrant in (False, True):
        recomputed = gradient(lambda x, r=reentrant: checkpoint(block, x, use_reentrant=r))
        assert torch.equal(recomputed, gradient(block))


def check_data_loader():
    torch.cuda.set_device(1)
    data = TensorDataset(torch.arange(4.0).cuda().cpu())
    for workers in (0, 1):
        for pin in (False, True):
            for (batch,) in DataLoader(data, 2, True, num_workers=workers, pin_memory=pin):
                assert (device_of(batch), batch.is_pinned()) == (HOST, pin)
    untagged = [torch.from_dlpack(torch.ones(1).numpy())]
    assert device_of(next(iter(DataLoader(untagged, num_workers=1)))) == HOST


def check_save_and_load():
    gpu = torch.ones(2, device=1)
    state = {"a": gpu, "view": gpu[1:], "b": torch.ones(2), "c": torch.ones(2, device=2)}
    for zipped in (True, False):
        saved = io.BytesIO()
        torch.save(state, saved, _use_new_zipfile_serialization=zipped)
        for map_location, expected in (
            (None, [1, 1, HOST, 2]),
            ("cpu", [HOST] * 4),
            (torch.device("cuda:3"), [3] * 4),
            ({"cuda:1": "cuda:0"}, [0, 0, HOST, 2]),
            (lambda storage, location: storage, [HOST] * 4),
            (lambda storage, location: storage.cuda(3), [3] * 4),
        ):
            loaded = torch.load(io.BytesIO(saved.getvalue()), map_location, weights_only=zipped)
            assert list(map(device_of, loaded.values())) == expected
            assert loaded["c"].tolist() == [1, 1]
    assert device_of(pickle.loads(pickle.dumps(gpu))) == 1


def check_a_saved_file_loads_outside_the_simulator():
    torch.save([torch.ones(2, device=1)], "weights.pt")
    assert device_of(torch.load("weights.pt", mmap=True)[0]) == 1
    load = "import torch; assert torch.load('weights.pt')[0].tolist() == [1, 1]"
    subprocess.run([sys.executable, "-c", load], check=True)


def check_compile_runs_eagerly():
    layer, x = nn.Linear(2, 2).cuda(), torch.ones(2).cuda()
    for options in ({}, {"fullgraph": True}, {"mode": "reduce-overhead"}):
        assert torch.equal(torch.compile(layer, **options)(x), layer(x))


def check_torchscript():
    def shifted(x: torch.Tensor, device: torch.device):
        return x + torch.ones(2, device=x.device) + torch.zeros(2, device=device)

    # Newer releases keep these two only in their private modules.
    script, trace = torch.jit._script.script, torch.jit._trace.trace
    x = torch.ones(2, device=1)
    assert device_of(script(shifted)(x, x.device)) == 1
    layer = nn.Linear(2, 2).cuda(1)
    assert device_of(script(layer)(x)) == device_of(trace(layer, x)(x)) == 1


def check_sequence_models():
    x = torch.ones(3, 2, 4, device="cuda")
    packed = nn.utils.rnn.pack_padded_sequence(x, [3, 2])
    output, lengths = nn.utils.rnn.pad_packed_sequence(nn.LSTM(4, 4).cuda()(packed)[0])
    assert (device_of(output), device_of(lengths)) == (0, HOST)
    assert device_of(nn.TransformerEncoderLayer(4, 2, 8).cuda().eval()(x)) == 0
    backend = torch.nn.attention.SDPBackend
    for only in (backend.FLASH_ATTENTION, backend.EFFICIENT_ATTENTION, backend.CUDNN_ATTENTION):
        with torch.nn.attention.sdpa_kernel(only):
            heads = x.unsqueeze(0).half()
            attended = nn.functional.scaled_dot_product_attention(
                heads, heads, heads, dropout_p=0.1
            )
            assert device_of(attended) == 0


def check_data_parallel():
    layer, batch, seen = nn.Linear(2, 2).cuda(), torch.randn(8, 2), []
    expected = torch.autograd.grad(layer(batch.cuda()).square().sum(), layer.weight)[0]
    layer.register_forward_hook(lambda replica, inputs, output: seen.append(device_of(output)))
    output = nn.DataParallel(layer, output_device=1)(batch)
    output.square().sum().backward()
    assert (sorted(seen), device_of(output)) == ([0, 1, 2, 3], 1)
    torch.testing.assert_close(layer.weight.grad, expected)


def check_offloaded_activations():
    x = torch.full((2,), 3.0, device=1, requires_grad=True)
    to_neighbour = torch.autograd.graph.saved_tensors_hooks(lambda t: t.to(2), lambda t: t.to(1))
    for offloading in (to_neighbour, torch.autograd.graph.save_on_cpu(pin_memory=True)):
        with offloading:
            loss = (x * x).sum()
        assert torch.autograd.grad(loss, x)[0].tolist() == [6, 6]


def check_custom_operator_written_in_python():
    @torch.library.custom_op("mine::successor", mutates_args=(), device_types="cuda")
    def successor(x: torch.Tensor) -> torch.Tensor:
        return x + torch.ones(1, device="cuda") * x.is_cuda

    assert successor(torch.ones(1).cuda()).item() == 2


def check_profiler():
    warnings.simplefilter("ignore")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        torch.ones(2, 2).cuda().exp()
    assert "aten::exp" in profile.key_averages().table()


def check_a_real_mistake_still_raises():
    with pytest.raises(NotImplementedError, match="meta tensor"):
        nn.Linear(1, 1, device="meta").cuda()
