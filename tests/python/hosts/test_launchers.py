"""Programs that are told nothing but what the real torchrun, mpirun and srun tell them."""

import os
import shlex
import shutil
import sys
import time

import pytest

TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
TWICE = ["open", "close", "open", "sum"]


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")


def assert_sums(output, ranks):
    for rank in range(ranks):
        assert f"rank {rank} of {ranks}: sum {ranks * (ranks + 1) // 2}\n" in output, output


def test_torchrun_starts_cpp_and_python_and_restarts_them(start, rankwise, scripted, tmp_path):
    python = "import rankwise; print(f'Python in a job of {rankwise.open().size}\\n', end='')"
    script = f"""
        if [ $TORCHELASTIC_RESTART_COUNT = 0 ]; then exec "$0" open 1:crash hang; fi
        "$0" {" ".join(TWICE)} && "$1" -c {shlex.quote(python)}
    """
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    output = start(
        *(*TORCHRUN, *meeting, "--nproc-per-node=3", "--max-restarts=1", f"--log-dir={tmp_path}"),
        *("--no-python", "sh", "-c", script, scripted, sys.executable),
        PYTHONPATH=rankwise.parents[1] / "lib/rankwise/python",
        RANKWISE_TOKEN="t",
    ).finish()
    assert_sums(output, 3)
    assert output.count("Python in a job of 3") == 3


@pytest.mark.slow
@pytest.mark.parametrize("rendezvous", ["static", "c10d"])
def test_torchrun_on_two_hosts_with_a_restart(cluster, scripted, rendezvous):
    # Only the second node's count of restarts need go up, so a file tells the attempts apart.
    script = """
        if [ -e crashed ]; then exec "$0" open sum; fi
        "$0" open sum >/dev/null; touch crashed; exit 1
    """
    first = cluster.hosts[0]
    agents = []
    for node, (host, ranks) in enumerate(zip(cluster.hosts, (2, 1), strict=False)):
        meeting = [f"--node-rank={node}", f"--master-addr={first}"]
        if rendezvous == "c10d":
            meeting = ["--rdzv-backend=c10d", f"--rdzv-endpoint={first}", "--rdzv-id=job"]
        options = ["--nnodes=2", f"--nproc-per-node={ranks}", "--max-restarts=3", "--log-dir=logs"]
        program = ["--no-python", "sh", "-c", script, scripted]
        agents.append(cluster.start(host, *TORCHRUN, *meeting, *options, *program))
    assert_sums("".join(agent.finish() for agent in agents), 3)


@needs("mpirun.openmpi")
def test_two_runs_of_mpirun_at_once_keep_apart(start, scripted, tmp_path_factory):
    jobs = {
        ranks: start(*MPIRUN, "-n", ranks, scripted, *TWICE, TMPDIR=tmp_path_factory.mktemp("mpi"))
        for ranks in (2, 3)
    }
    for ranks, job in jobs.items():
        assert_sums(job.finish(), ranks)


@pytest.fixture
def mpirun(cluster):
    """Runs 2, 1 and 1 processes on the hosts, from the switch, which can enter them all."""
    remote_shell = cluster.folder / "remote"
    entries = [f"{host}) exec {shlex.join(cluster.entry(host))}" for host in cluster.hosts]
    cases = "".join(f'{entry} sh -c "$*";;\n' for entry in entries)
    remote_shell.write_text(f"#!/bin/sh\nhost=$1; shift\ncase $host in\n{cases}esac\n")
    remote_shell.chmod(0o700)
    cluster.run("switch", "sh", "-ec", "ip link set lo up; ip address add 10.7.0.9/24 dev switch")
    return lambda *words, **env: cluster.run(
        *("switch", *MPIRUN, "--host", "node08:2,node07,node09", "-n", 4, *words),
        OMPI_MCA_plm_rsh_agent=remote_shell,
        OMPI_MCA_plm_rsh_no_tree_spawn=1,
        OMPI_MCA_oob_tcp_if_include="10.7.0.0/24",
        OMPI_MCA_if_base_do_not_resolve=1,
        TMPDIR=cluster.folder,
        **env,
    )


@needs("mpirun.openmpi")
def test_mpirun_on_hosts_other_than_its_own(mpirun, scripted):
    assert_sums(mpirun(scripted, *TWICE), 4)


@pytest.mark.slow
@needs("mpirun.openmpi")
@pytest.mark.parametrize("steps", ["init(); join()", "join(); init()"])
def test_a_program_may_also_use_mpi(mpirun, rankwise, steps):
    program = f"""if True:
        import ctypes, rankwise
        mpi = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
        def init(): assert mpi.MPI_Init(None, None) == 0
        def join(): print(f"a job of {{rankwise.open().size}}")
        {steps}
        assert mpi.MPI_Barrier(mpi.ompi_mpi_comm_world) == 0
        assert mpi.MPI_Finalize() == 0
    """
    output = mpirun(
        *(sys.executable, "-c", program),
        PYTHONPATH=rankwise.parents[1] / "lib/rankwise/python",
        OMPI_MCA_btl_tcp_if_include="job0",
        OMPI_MCA_btl="self,tcp",
        OMPI_MCA_pml="ob1",
    )
    assert output.count("a job of 4") == 4


@pytest.fixture
def slurm(cluster):
    """Runs a command on the first host of a Slurm cluster whose daemons end with the hosts."""
    folder = cluster.folder
    (folder / "key").write_bytes(os.urandom(64))
    (folder / "key").chmod(0o600)
    settings = [
        "ClusterName=test",
        f"SlurmctldHost={cluster.hosts[0]}({cluster.address(cluster.hosts[0])})",
        f"AuthInfo=socket={folder}/munge",
        f"StateSaveLocation={folder}",
        f"SlurmdSpoolDir={folder}/%n",
        f"SlurmctldPidFile={folder}/controller.pid",
        f"SlurmdPidFile={folder}/%n.pid",
        "ProctrackType=proctrack/pgid",
        "SlurmdParameters=config_overrides",
        "MailProg=/bin/true",
        *(f"NodeName={host} NodeAddr={cluster.address(host)} CPUs=2" for host in cluster.hosts),
        "PartitionName=all Nodes=ALL Default=YES",
    ]
    (folder / "slurm.conf").write_text("\n".join(settings) + "\n")
    # The hosts show no cgroups, and this plugin does not look for any until they are used.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    for host in cluster.hosts:
        (folder / host).mkdir()
    env = {"SLURM_CONF": folder / "slurm.conf"}
    files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
    first = cluster.hosts[0]
    munge = cluster.start(first, "munged", "--foreground", "--force", f"-S{folder}/munge", *files)
    munge.await_output("Created")
    daemons = [cluster.start(first, "slurmctld", "-D", **env)]
    daemons += [cluster.start(host, "slurmd", "-D", **env) for host in cluster.hosts]
    deadline = time.monotonic() + 120
    while cluster.run(first, "sinfo", "--noheader", "--format=%t %D", **env) != "idle 3\n":
        are_running = all(daemon.process.poll() is None for daemon in daemons)
        assert are_running and time.monotonic() < deadline, "\n".join(
            daemon.output for daemon in daemons
        )
        time.sleep(0.2)
    return lambda *words: cluster.run(first, *words, **env)


@pytest.mark.slow
@needs("munged", "slurmctld", "slurmd", "srun")
def test_srun(cluster, slurm, scripted):
    assert_sums(slurm("srun", "--nodes=3", "--ntasks=4", scripted, *TWICE), 4)
    assert_sums(slurm("srun", "--nodelist=node[08-09]", "--ntasks=3", scripted, *TWICE), 3)
    assert_sums(slurm("srun", "--nodes=1", "--ntasks=2", scripted, *TWICE), 2)
    batch = f"--wrap={scripted} open sum"
    slurm("sbatch", "--wait", "--ntasks=2", "--output=batch", batch)
    assert_sums((cluster.folder / "batch").read_text(), 1)


def test_a_task_that_is_shown_only_its_own_gpu_takes_it(start, rankwise, scripted):
    if not (rankwise.parents[1] / "lib/rankwise/librankwise-nccl.so").exists():
        pytest.skip("the NCCL plugin is not built")
    script = 'SLURM_PROCID=$RANK CUDA_VISIBLE_DEVICES=$RANK exec "$0" open device'
    job = [rankwise, "run", "-n", 2, "--standin", "sh", "-c", script, scripted]
    assert start(*job, SLURM_NTASKS=2, SLURM_GPUS_PER_TASK=1).finish().count("device 0") == 2
