"""Jobs of 2, 1 and 1 ranks on three hosts."""

import os
import re
import sys
import time

import pytest

BACKENDS = ["gloo", "ucx"]


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_conformance_suite_passes(cluster, rankwise, backend):
    ranks = cluster.start_ranks(
        rankwise, "conform-rank", cluster.folder, RANKWISE_BACKEND=backend, RANKWISE_TOKEN="t"
    )
    for rank, job in enumerate(ranks):
        job.finish()
        # A line for each case that it began, others for failures, and "f" at the end.
        *cases, last = (cluster.folder / str(rank)).read_text().splitlines()
        assert cases == [f"c{index}" for index in range(len(cases))]
        assert len(cases) > 1000
        assert last == "f"


def bytes_sent_by_each_process(cluster, host):
    sent = {}
    sockets = cluster.run(host, "ss", "--tcp", "--info", "--processes", "--numeric", "--oneline")
    for pid, count in re.findall(r"pid=(\d+).* bytes_sent:(\d+)", sockets):
        sent[pid] = sent.get(pid, 0) + int(count)
    return sorted(sent.values())


def test_on_ucx_only_a_hosts_leader_uses_the_network(cluster, scripted):
    count = 1 << 20
    steps = ["open", f"long-sum={count}", "tell=summed", "await=/dev/stdin"]
    ranks = cluster.start_ranks(scripted, *steps, RANKWISE_BACKEND="ucx")
    for job in ranks:
        job.await_output("summed")
    follower, leader = bytes_sent_by_each_process(cluster, cluster.hosts[0])
    for job in ranks:
        job.process.stdin.close()
    for job in ranks:
        assert f"{count} sums are right" in job.finish()
    assert follower < 4 * count / 100
    assert leader > 4 * count


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_chosen_interface_is_the_only_one_listened_on(cluster, scripted, backend):
    steps = ["open", "sum", "tell=summed", "await=/dev/stdin"]
    ranks = cluster.start_ranks(
        scripted, *steps, RANKWISE_BACKEND=backend, RANKWISE_INTERFACE="job0"
    )
    for job in ranks:
        job.await_output("summed")
    for host in cluster.hosts:
        sockets = cluster.run(host, "ss", "--tcp", "--all", "--numeric", "--no-header")
        own_ends = {line.split()[3].rpartition(":")[0] for line in sockets.splitlines()}
        assert own_ends == {cluster.address(host)}, sockets


def test_shared_memory_is_private(cluster, scripted):
    steps = ["open", "long-sum=1000000", "tell=summed", "await=/dev/stdin"]
    for job in cluster.start_ranks(scripted, *steps, RANKWISE_BACKEND="ucx"):
        job.await_output("summed")
    segments = cluster.run(cluster.hosts[0], "cat", "/proc/sysvipc/shm").splitlines()[1:]
    assert {line.split()[2][-3:] for line in segments} == {"600"}
    assert cluster.run(cluster.hosts[0], "ls", "/dev/shm") == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "unplugged", "lost_to_each"),
    [
        ("gloo", "node09", ["rank 3 is"] * 3 + ["ranks 0-2 are"]),
        ("ucx", "node07", ["ranks 2-3 are"] * 2 + ["ranks 0-1 are"] * 2),
    ],
)
def test_a_partition_ends_in_an_error_that_names_the_other_side(
    cluster, scripted, backend, unplugged, lost_to_each
):
    timeout, slack = 5, 10
    steps = ["open", "sum", "tell=summed", "keep-summing"]
    settings = {"RANKWISE_BACKEND": backend, "RANKWISE_TIMEOUT": timeout}
    ranks = cluster.start_ranks(scripted, *steps, **settings)
    for job in ranks:
        job.await_output("summed")
    cluster.unplug(unplugged)
    start = time.monotonic()
    outputs = [job.finish(1) for job in ranks]
    assert time.monotonic() - start < timeout + slack
    for output, lost in zip(outputs, lost_to_each, strict=True):
        assert f"{lost} not answering" in output.partition("status ")[2], output


STRANGER = """
import contextlib, socket, sys
def call(port): return socket.create_connection(("127.0.0.1", int(port)))
idle = [call(port) for port in sys.argv[1:] for _ in range(300)]
for port in sys.argv[1:]:
    for stray in (b"GET / HTTP/1.1\\r\\n\\r\\n" * 9, b"rankwise ", bytes(32 << 20)):
        with contextlib.suppress(ConnectionError), call(port) as connection:
            connection.sendall(stray)
for connection in idle:
    with contextlib.suppress(ConnectionError):
        while connection.recv(100): pass
"""


@pytest.mark.slow
def test_strangers_on_every_port_are_dropped_and_the_job_goes_on(cluster, rankwise, scripted):
    host, gate = cluster.hosts[0], cluster.folder / "gate"
    os.mkfifo(gate)
    steps = ["open", "sum", "0:tell=ready", f"0:await={gate}", "split=0", "open", "long-sum=7"]
    job = cluster.start(host, rankwise, "run", "-n", 2, "--backend", "gloo", scripted, *steps)
    job.await_output("ready")
    sockets = cluster.run(host, "ss", "--tcp", "--listening", "--numeric", "--no-header")
    ports = re.findall(r"127\.0\.0\.1:(\d+)", sockets)
    assert len(ports) >= 3, sockets  # the store, and each process's control links
    cluster.run(host, sys.executable, "-c", STRANGER, *ports)
    gate.write_text("")
    assert job.finish().count("7 sums are right") == 2
