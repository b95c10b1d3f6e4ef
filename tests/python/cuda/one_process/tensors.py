"""Where tensors are, and how they move."""

import copy
import threading

import numpy as np
import pytest
import torch
from torch import nn

from rankwise._sim.cuda import HOST, device_of, place


def check_every_spelling_of_a_move():
    host = torch.arange(4.0)
    other = torch.ones(1, device="cuda:1")
    for moved in (
        host.cuda(1),
        host.cuda("cuda:1", non_blocking=True),
        host.cuda(device=torch.device("cuda", 1)),
        host.to(1),
        host.to(np.int64(1)),
        host.to("cuda:1"),
        host.to("cuda:1", torch.float32, True),
        host.to(device=torch.device(1), dtype=torch.float64),
        host.to(other),
        host.type_as(other),
        host.cuda(2).to(other.device),
        torch.as_tensor(host, device=1),
        torch.asarray(host, device="cuda:1"),
        torch.as_tensor(host.numpy(), device="cuda:1"),
        other.new_tensor(host.tolist()),
    ):
        assert moved.device == torch.device("cuda:1")
        assert (moved.is_cuda, moved.is_cpu, moved.get_device()) == (True, False, 1)
        assert device_of(moved) == 1
        moved += 1
        assert moved.tolist() == [1, 2, 3, 4]
    assert host.tolist() == [0, 1, 2, 3]
    assert device_of(host) == HOST


def check_a_move_to_the_same_device_is_no_copy():
    gpu, host = torch.ones(2, device="cuda"), torch.ones(2)
    assert gpu.cuda() is gpu.to(0) is gpu.to("cuda:0") is torch.as_tensor(gpu) is gpu
    assert host.cpu() is host.to("cpu") is host
    assert gpu.cpu().data_ptr() != gpu.data_ptr()
    assert device_of(gpu.cpu()) == device_of(gpu.to("cpu")) == HOST
    assert device_of(gpu.to(torch.half)) == 0


def check_gradients_flow_through_moves():
    leaf = torch.ones(2, requires_grad=True)
    weight = torch.ones(2, device="cuda:2", requires_grad=True)
    (leaf.cuda(2) * weight * 3).cpu().sum().backward()
    assert leaf.grad.tolist() == weight.grad.tolist() == [3, 3]
    assert (device_of(leaf.grad), device_of(weight.grad)) == (HOST, 2)
    (gradient,) = torch.autograd.grad((weight * 2).sum(), weight)
    assert device_of(gradient) == 2
    assert device_of(torch.autograd.grad(weight.cpu(), weight, torch.ones(2))[0]) == 2


def check_host_tensors_are_known():
    torch.ones(1).cuda()
    for tensor in (
        torch.tensor([1]),
        torch.tensor([1]) * 2 + torch.ones(1),
        torch.cat([torch.zeros(1), torch.rand(1)]).sort().indices,
        torch.tensor([torch.tensor(1.0).cuda()]),
        torch.normal(0.0, 1.0, (2,)),
        torch.Tensor([1, 2]),
        torch.LongTensor([1]),
        torch.from_numpy(np.ones(2)),
        torch.zeros_like(torch.ones(1).cuda(), device="cpu"),
        torch.get_rng_state(),
        nn.Linear(1, 1).weight,
    ):
        assert device_of(tensor) == HOST
        assert tensor.device == torch.device("cpu")


def check_results_follow_their_inputs():
    x = torch.ones(2, 2, device="cuda:3")
    for result in (
        x @ x,
        torch.tensor(2.0) * x,
        x[torch.tensor([0])],
        x.t()[0],
        x.data,
        torch.stack([x, x]),
        torch.add(input=x, other=x),
        x.max(0).indices,
        torch._foreach_add([x, x], 1)[1],
        torch.empty_like(x),
        torch.randn_like(x),
        x.new_zeros(1),
        x.new(3),
        x.to_sparse().to_dense(),
        torch.vmap(torch.sin)(x),
        copy.deepcopy(x),
        nn.Parameter(x),
        torch.ops.aten.add.Tensor(x, x),
    ):
        assert device_of(result) == 3


def check_what_comes_from_an_unknown_tensor_is_never_host():
    torch.ones(1).cuda(1)
    unknown = torch.ones(2)
    place(unknown, None)
    for tensor in (
        unknown + torch.ones(2),
        torch.zeros(2, device=unknown.device),
        torch.zeros(2).to(unknown.device),
        torch.zeros(2).type_as(unknown),
    ):
        assert device_of(tensor) is None
    assert device_of(unknown.cuda(1)) == 1
    assert device_of(unknown.cpu()) == HOST


def check_default_device():
    with torch.device("cuda:2"):
        assert device_of(nn.Linear(1, 1).weight) == 2
        assert device_of(torch.ones(1, device="cpu")) == HOST
        with torch.device("meta"):
            assert torch.ones(1).is_meta
    assert device_of(torch.ones(1)) == HOST
    torch.cuda.set_device(1)
    torch.set_default_device("cuda")
    assert device_of(torch.tensor([1])) == device_of(torch.randn(1)) == 1
    assert torch.get_default_device() == torch.device("cuda:1")
    torch.set_default_device(None)
    assert device_of(torch.ones(1)) == HOST


def check_modules():
    with torch.device("meta"):
        model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    assert model[0].weight.device.type == "meta"
    for move, expected in (
        (lambda: model.to_empty(device="cuda:1"), 1),
        (lambda: model.to(2), 2),
        (lambda: model.half(), 2),
        (lambda: model.cpu(), HOST),
        (lambda: model.cuda(), 0),
        (lambda: model.to(torch.ones(1, device=3)), 3),
        (lambda: copy.deepcopy(model), 3),
    ):
        assert set(map(device_of, move().state_dict().values())) == {expected}
    lazy = nn.LazyLinear(2).cuda(1)
    assert device_of(lazy(torch.ones(3, device=1))) == device_of(lazy.weight) == 1


def check_legacy_types():
    torch.cuda.set_device(1)
    ones = torch.cuda.FloatTensor(2, 3).fill_(1)
    assert (device_of(ones), ones.shape, ones.type()) == (1, (2, 3), "torch.cuda.FloatTensor")
    assert isinstance(ones, torch.cuda.FloatTensor)
    assert not isinstance(ones, (torch.FloatTensor, torch.cuda.LongTensor))
    assert torch.cuda.LongTensor([4]).dtype == torch.int64
    for kind in (torch.cuda.HalfTensor, "torch.cuda.HalfTensor"):
        half = torch.ones(1).type(kind)
        assert (device_of(half), half.dtype) == (1, torch.half)
    assert device_of(ones.type(torch.FloatTensor)) == HOST
    assert device_of(ones.type(torch.int32)) == 1
    with pytest.warns(UserWarning, match="deprecated"):
        torch.set_default_tensor_type("torch.cuda.DoubleTensor")
    assert (device_of(torch.ones(1)), torch.ones(1).dtype) == (1, torch.double)


def check_pinned_memory():
    pinned = torch.ones(2).pin_memory()
    assert pinned.is_pinned()
    assert device_of(pinned) == HOST
    assert torch.empty(2, pin_memory=True).is_pinned()
    assert not torch.empty(2).is_pinned()


def check_printing():
    assert str(torch.ones(1, device="cuda:1")) == "tensor([1.], device='cuda:1')"
    assert f"{torch.ones(1).cuda().half()}" == "tensor([1.], device='cuda:0', dtype=torch.float16)"
    assert repr(torch.ones(1)) == "tensor([1.])"
    assert f"{torch.tensor(0.5).cuda():.2f}" == "0.50"


def check_threads_and_hooks_see_devices():
    seen = []
    thread = threading.Thread(target=lambda: seen.append(torch.ones(1).cuda().device))
    torch.cuda.set_device(1)
    thread.start()
    thread.join()
    x = torch.ones(1, device="cuda:2", requires_grad=True)
    x.register_hook(lambda grad: seen.extend([grad.device, torch.ones(1).cuda().device]))
    (x * 2).sum().backward()
    assert [device.index for device in seen] == [0, 2, 2]
    assert torch.cuda.current_device() == 1
