"""Three hosts on a switch, made of namespaces that have no names and end with the test."""

import os
import shlex
import shutil
import subprocess
import threading
import time
from pathlib import Path

import pytest

HOSTS = ("node07", "node08", "node09")
PATIENCE = float(os.getenv("RANKWISE_TEST_SECONDS", 600))
OWN_SETTINGS = ("RANKWISE_", "SLURM_", "OMPI_", "PMI", "MASTER_", "TORCHELASTIC_", "UCX_")


class Job:
    """A running command and what it has printed."""

    def __init__(self, words, env):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(OWN_SETTINGS)}
        self.process = subprocess.Popen(
            list(map(str, words)),
            env={**inherited, **{name: str(value) for name, value in env.items()}},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        self.output = ""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.output += line

    def await_output(self, text):
        deadline = time.monotonic() + PATIENCE
        while (is_running := self._reader.is_alive()) and text not in self.output:
            assert time.monotonic() < deadline, self.output
            time.sleep(0.02)
        assert text in self.output, (is_running, self.output)

    def finish(self, status=0):
        self.process.stdin.close()
        self._reader.join(PATIENCE)
        assert not self._reader.is_alive(), f"it hangs:\n{self.output}"
        assert self.process.wait() == status, self.output
        return self.output


class Cluster:
    """Each host also has an interface that leads nowhere, though it has the default route, and
    takes its own name to mean 127.0.1.1, as Debian does."""

    hosts = HOSTS

    def __init__(self, folder):
        self.folder = folder
        self._jobs = []
        self._entries = {}

    def address(self, host):
        return f"10.7.0.{HOSTS.index(host) + 1}"

    def entry(self, host):
        """The words that run a command there."""
        return self._entries[host]

    def start(self, host, *words, **env):
        self._jobs.append(Job([*self._entries.get(host, ()), *words], env))
        return self._jobs[-1]

    def run(self, host, *words, **env):
        return self.start(host, *words, **env).finish()

    def start_ranks(self, *words, **env):
        """Two ranks on the first host and one on each of the others, numbered as by hand."""
        meeting = {"WORLD_SIZE": 4, "MASTER_ADDR": HOSTS[0], "MASTER_PORT": 29500}
        return [
            self.start(host, *words, **{"RANK": rank, **meeting, **env})
            for rank, host in enumerate([HOSTS[0], *HOSTS])
        ]

    def unplug(self, host):
        self.run("switch", "ip", "link", "set", host, "nomaster")

    def build(self):
        self._hold("switch", None, "--net")
        self.run("switch", "sh", "-ec", "ip link add switch type bridge; ip link set switch up")
        for host in HOSTS:
            self._add(host)

    def end(self):
        for job in self._jobs:
            job.process.kill()
        for job in self._jobs:
            job.process.wait()

    def _hold(self, name, parent, *kinds):
        """The holder ends when its input does, and takes a host's processes with it."""
        unshare = ["unshare", *kinds]
        if "--pid" in kinds:
            unshare += ["--fork", "--kill-child", "--mount-proc"]
        holder = self.start(parent, *unshare, "sh", "-c", "echo ready; read _")
        holder.await_output("ready")
        pid = holder.process.pid
        spaces = [f"--pid=/proc/{pid}/ns/pid_for_children" if k == "--pid" else k for k in kinds]
        self._entries[name] = ["nsenter", f"--target={pid}", *spaces, f"--wd={self.folder}"]
        return pid

    def _add(self, host):
        pid = self._hold(host, "switch", "--net", "--uts", "--ipc", "--mount", "--pid")
        cable = f"ip link add {host} type veth peer job0 netns {pid}"
        self.run("switch", "sh", "-ec", f"{cable}; ip link set {host} master switch up")
        names = self.folder / f"{host}.hosts"
        lines = [f"{'127.0.1.1' if one == host else self.address(one)} {one}\n" for one in HOSTS]
        names.write_text("127.0.0.1 localhost\n" + "".join(lines))
        script = f"""
            hostname {host}
            mount -t sysfs sysfs /sys
            mount -t tmpfs tmpfs /dev/shm
            mount --bind {shlex.quote(str(names))} /etc/hosts
            ip link add decoy0 type veth peer decoy1
            ip address add 10.8.0.1/24 dev decoy0
            ip address add {self.address(host)}/24 dev job0
            for link in lo decoy0 decoy1 job0; do ip link set $link up; done
            ip route add default dev decoy0
        """
        self.run(host, "sh", "-ec", script)


@pytest.fixture(scope="session")
def can_make_hosts():
    for program in ("ip", "ss", "unshare", "nsenter"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    script = "mount -t sysfs sysfs /sys; ip link add x0 type bridge; ip link add x1 type veth"
    kinds = ["--net", "--uts", "--ipc", "--mount", "--pid", "--fork", "--mount-proc"]
    trial = subprocess.run(["unshare", *kinds, "sh", "-ec", script], capture_output=True, text=True)
    if trial.returncode != 0:
        pytest.skip(
            f"namespaces with veth need root and a kernel's support: {trial.stderr.strip()}"
        )


@pytest.fixture
def cluster(can_make_hosts, tmp_path):
    made = Cluster(tmp_path)
    try:
        made.build()
        yield made
    finally:
        made.end()


@pytest.fixture
def start():
    """Starts a command on this machine."""
    jobs = []

    def start_job(*words, **env):
        jobs.append(Job(words, env))
        return jobs[-1]

    yield start_job
    for job in jobs:
        job.process.terminate()  # a launcher ends its ranks


@pytest.fixture(scope="session")
def scripted(rankwise):
    """tests/launch/scripted_rank.cpp lists its steps."""
    return Path(rankwise).parent / "tests/scripted_rank"
