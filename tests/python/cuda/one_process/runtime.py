"""torch.cuda and torch.accelerator."""

import os

import pytest
import torch

from rankwise._sim import cuda
from rankwise._sim.cuda import device_of


def check_current_device():
    assert (torch.cuda.is_available(), torch.cuda.device_count()) == (True, 4)
    assert not torch.cuda.is_initialized()
    torch.cuda.set_device("cuda:1")
    assert torch.cuda.is_initialized()
    with torch.cuda.device(2):
        assert device_of(torch.ones(1).cuda()) == 2
    with torch.cuda.device_of(torch.ones(1, device=3)):
        assert torch.cuda.current_device() == 3
    assert torch.cuda.current_device() == cuda.physical(None) == cuda.physical("cuda") == 1
    assert cuda.physical("cpu") is None


def check_visible_devices_are_renumbered():
    os.environ["CUDA_VISIBLE_DEVICES"] = "3,1"
    x = torch.ones(1, device="cuda:0")
    assert (torch.cuda.device_count(), device_of(x), x.device.index) == (2, 3, 0)
    assert device_of(x.to(1)) == 1
    os.environ["CUDA_VISIBLE_DEVICES"] = "2"  # Too late, as with the real driver.
    assert cuda.physical(0) == 3


def check_no_visible_device():
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    assert not torch.cuda.is_available()
    assert not torch.accelerator.is_available()
    with pytest.raises(RuntimeError, match="No CUDA GPUs are available"):
        torch.ones(1).cuda()


def check_index_out_of_range():
    os.environ["RANKWISE_DEVICES"] = "2"
    for use in (torch.cuda.set_device, torch.ones(1).to, lambda i: torch.ones(1, device=i)):
        with pytest.raises(RuntimeError, match="invalid device ordinal"):
            use(2)


def check_properties_and_statistics():
    assert torch.cuda.get_device_name(1) == torch.cuda.get_device_properties(1).name
    assert torch.cuda.get_device_capability() == (8, 0)
    assert torch.cuda.is_bf16_supported()
    assert int(torch.version.cuda.split(".")[0]) >= 11
    assert torch.cuda.nccl.version() > (2, 10)
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    assert torch.cuda.max_memory_allocated() == torch.cuda.memory_reserved(0) == 0
    assert torch.cuda.memory_stats()["active_bytes.all.peak"] == 0
    assert "Allocated memory" in torch.cuda.memory_summary()
    assert torch.cuda.mem_get_info()[1] == torch.cuda.get_device_properties(0).total_memory


def check_accelerator():
    assert torch.accelerator.current_accelerator(check_available=True) == torch.device("cuda")
    assert torch.accelerator.device_count() == 4
    torch.accelerator.set_device_index(2)
    with torch.accelerator.device_index(3):
        assert torch.cuda.current_device() == 3
    assert torch.accelerator.current_device_index() == 2
    assert torch.accelerator.current_stream() == torch.cuda.default_stream(2)
    assert torch.accelerator.max_memory_allocated() == 0
    assert torch.get_device_module() is torch.cuda
    torch.accelerator.synchronize()


def check_streams_and_events():
    side, default = torch.cuda.Stream(), torch.cuda.current_stream()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    side.wait_stream(default)
    for context in (torch.cuda.stream(side), side):
        with context, torch.cuda.nvtx.range("copy"):
            assert torch.cuda.current_stream() == side != default
            torch.ones(1).cuda().record_stream(default)
        assert torch.cuda.current_stream() == default
    default.wait_event(side.record_event(end))
    end.synchronize()
    assert start.elapsed_time(end) > 0
    assert torch.Stream().device == torch.device("cuda:0")
    assert isinstance(side, torch.Stream)
    assert isinstance(torch.Event(enable_timing=True), torch.Event)


def check_one_seed_gives_the_numbers_of_a_cpu_run():
    def draw(device):
        torch.manual_seed(1)
        torch.cuda.manual_seed_all(1)
        return [torch.rand(2, device=place).tolist() for place in ("cpu", device, "cpu")]

    assert draw("cuda") == draw("cpu")


def check_a_device_with_its_own_seed_leaves_the_host_alone():
    def draw(seed, count):
        torch.manual_seed(0)
        torch.cuda.manual_seed(seed)
        mask = torch.nn.functional.dropout(torch.ones(count, device="cuda"))
        return mask.tolist(), torch.rand(2).tolist()

    assert draw(1, 64) == draw(1, 64)
    assert draw(1, 64)[0] != draw(2, 64)[0]
    assert draw(1, 64)[1] == draw(2, 8)[1]
    assert (torch.cuda.initial_seed(), torch.initial_seed()) == (2, 0)


def check_random_state_is_restored():
    for seed in (torch.manual_seed, torch.cuda.manual_seed):
        seed(5)
        states = torch.cuda.get_rng_state_all()
        with torch.random.fork_rng(devices=[0]):
            first = torch.rand(2, device="cuda")
        assert torch.equal(first, torch.rand(2, device="cuda"))
        torch.cuda.set_rng_state_all(states)
        assert torch.equal(first, torch.rand(2, device="cuda"))


def check_generators():
    generator = torch.Generator(device="cuda:1").manual_seed(3)
    first = torch.randn(2, generator=generator, device=generator.device)
    assert device_of(first) == 1
    assert torch.equal(first, torch.randn(2, generator=generator.manual_seed(3), device=1))
    assert isinstance(generator, torch.Generator)
    assert isinstance(torch.default_generator, torch.Generator)
    assert torch.cuda.default_generators[0].manual_seed(9).initial_seed() == 9
