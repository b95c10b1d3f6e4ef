"""Simulated devices under several ranks."""

from pathlib import Path

PARALLELISM = Path(__file__).parent / "ranks/parallelism.py"


def test_every_kind_of_parallelism_trains_as_one_device_does(simulate):
    run = simulate(PARALLELISM)
    run.assert_clean()
    assert run.output.count("passed check_") == len(run.lines_marked("def check_"))


def test_visible_devices_give_each_rank_its_own_gpu(simulate):
    simulate("""
        import os
        os.environ["CUDA_VISIBLE_DEVICES"] = os.environ["LOCAL_RANK"]

        import torch
        import torch.distributed as dist

        dist.init_process_group("nccl")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1).cuda(), [0])
        total = model(torch.ones(1)).detach()
        dist.all_reduce(total)
        assert total.device == torch.device("cuda:0")
        dist.destroy_process_group()
    """).assert_clean()


def test_a_checkpoint_comes_back_on_the_device_that_saved_it(simulate):
    simulate("""
        import torch
        import torch.distributed as dist

        dist.init_process_group("nccl")
        torch.cuda.set_device(dist.get_rank())
        if dist.get_rank() == 0:
            torch.save(torch.ones(2).cuda(), "step.pt")
        dist.barrier()
        dist.all_reduce(torch.load("step.pt", map_location="cuda"))
        dist.all_reduce(torch.load("step.pt"))  # culprit
    """).assert_finds("device-mismatch")


def test_a_script_that_hides_every_gpu_is_told_so(simulate):
    run = simulate("""
        import os
        os.environ["CUDA_VISIBLE_DEVICES"] = "6,7"

        import torch
        import torch.distributed as dist

        dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
        dist.barrier()
        dist.destroy_process_group()
    """)
    assert "found no GPU, as CUDA_VISIBLE_DEVICES is '6,7'" in run.output
