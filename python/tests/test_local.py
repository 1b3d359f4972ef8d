import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import muster
from muster import _native


@pytest.fixture
def remains():
    """Returns the processes and files that clusters started from here on still have."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("TMPDIR", folder)

        def find():
            found = os.listdir(folder)
            for process in Path("/proc").glob("[0-9]*"):
                try:
                    command = (process / "cmdline").read_bytes()
                    if folder.encode() in command + (process / "environ").read_bytes():
                        found.append(command)
                except OSError:  # It has ended, or is another user's.
                    pass
            return found

        yield find
    _native.share_environment()  # Go must not go on using the folder.


def test_close_leaves_nothing(remains):
    with muster.local(nodes=2, cpus=1) as cluster:
        job = cluster.submit({"roles": {"a": {"command": ["sh", "-c", "echo up; sleep 600; exit"]}}})
        next(job.logs(follow=True))
        assert b"sh\0-c\0echo up; sleep 600; exit\0" in remains()
        assert os.stat(cluster.token_file).st_mode & 0o077 == 0
    assert remains() == []
    with pytest.raises(muster.ClosedError):
        cluster.nodes()


DRIVER = """
import os, signal, sys, threading, muster
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell has its background jobs ignore it.
made = []
thread = threading.Thread(target=lambda: made.append(muster.local(cpus=1)))  # The cluster must outlive the thread.
thread.start()
thread.join()
job = muster.submit({"roles": {"a": {"command": ["sh", "-c", "echo up; exec sleep 600"]}}})
next(job.logs(follow=True))
if sys.argv[1] == "SIGKILL" and os.fork() == 0:  # As a DataLoader's worker, it holds all of the driver's files.
    sys.stdin.read()
    os._exit(0)
try:
    print("ready", flush=True)
    if sys.argv[1] != "exit":
        job.wait()
except KeyboardInterrupt:
    print(job.info(timeout=30).state, made[0].nodes(timeout=30)[0].state)
"""


@pytest.mark.parametrize("end", ["exit", "SIGINT", "SIGKILL"])
def test_the_cluster_ends_with_its_driver(remains, end):
    command = [sys.executable, "-c", DRIVER, end]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True) as driver:
        assert driver.stdout.readline() == "ready\n"
        if end == "SIGKILL":
            driver.kill()
            while [left for left in remains() if DRIVER.encode() not in os.fsencode(left)]:
                time.sleep(0.02)
            return
        if end == "SIGINT":
            os.killpg(driver.pid, signal.SIGINT)  # As the terminal does.
            assert driver.stdout.readline() == "RUNNING ALIVE\n"
        assert driver.wait() == 0
    assert remains() == []


def test_nodes_can_differ_and_the_command_reaches_them(monkeypatch):
    monkeypatch.setenv("MUSTER_TOKEN", "0" * 64)  # Of some other cluster.
    nodes = [{"name": "big", "simulated_gpus": 2, "labels": {"rack": "r1"}, "memory": "2Gi"}, {"cpus": 1.5, "resources": {"nvme": 2}}]
    with muster.local(nodes=nodes, cpus=3, memory=1024, simulated_gpus=0, env={"GREETING": "hello"}) as cluster:
        big, small = cluster.nodes()
        assert (big.name, big.resources, big.labels["rack"]) == ("big", {"CPU": 3, "GPU": 2, "memory": 2 << 30}, "r1")
        assert [gpu.simulated for gpu in big.gpus] == [True, True]
        assert (small.name, small.resources) == ("node-1", {"CPU": 1.5, "nvme": 2, "memory": 1024})

        env = {"MUSTER_ADDRESS": cluster.address, "MUSTER_TOKEN_FILE": cluster.token_file}
        listed = json.loads(subprocess.check_output([_native.FOLDER / "muster", "nodes", "--json"], env=env))
        assert [node["name"] for node in listed] == ["big", "node-1"]
        assert b"hello" in subprocess.check_output([_native.FOLDER / "muster", "run", "--", "/usr/bin/printenv", "GREETING"], env=env)


def test_real_gpus_are_offered_by_one_node_only(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")

    def visible(*nodes):
        with muster.local(nodes=nodes) as cluster:
            variables = [Path(f"/proc/{pid}/environ").read_text().split("\0") for pid in cluster._pids.values()]
        return [next(entry for entry in each if entry.startswith("CUDA_VISIBLE_DEVICES=")).partition("=")[2] for each in variables]

    assert visible({"simulated_gpus": 1}, {}, {})[1:] == ["0,1", ""]
    assert visible({}, {"env": {"CUDA_VISIBLE_DEVICES": "1"}}) == ["", "1"]


def test_a_bundle_moves_when_its_node_dies():
    with muster.local(nodes=2, cpus=1) as cluster:
        group = cluster.reserve({"bundles": [{"CPU": 1}]})
        lost = group.bundles[0].node
        cluster._kill_node(lost)
        next(info for info in group.watch() if info.state == "CREATED" and info.bundles[0].node != lost)
        assert [node["NodeID"] for node in muster.nodes() if not node["Alive"]] == [lost]
        assert muster.cluster_resources()["CPU"] == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"nodes": 0}, "nodes must be"),
        ({"nodes": [{"gpus": 1}]}, "no setting 'gpus'"),
        ({"nodes": [{"name": "a"}, {"name": "a"}]}, 'two nodes are named "a"'),
        ({"cpus": "many"}, "cpus must be a number"),
        ({"simulated_gpus": -1}, "node node-0 .*: simulated_gpus is -1"),
        ({"simulated_machine": "abacus"}, ': simulated_machine: "abacus"'),
        ({"simulated_machine": "pcie", "simulated_gpus": 3}, ": simulated_gpus is 3, .* leave that out"),
        ({"resources": {"GPU": 1}}, ": resources is for custom resources; use simulated_gpus for"),
        ({"nodes": [{"name": "a b"}]}, 'cluster: the name "a b"'),
        ({"memory": "plenty"}, 'cluster: memory is "plenty"'),
        ({"namespace": "two words"}, "namespace"),
    ],
)
def test_a_failed_start_gives_the_cause_and_leaves_nothing(remains, settings, message):
    with pytest.raises(muster.InvalidError, match=message):
        muster.local(**settings)
    assert remains() == []


def test_connect_follows_the_environment(cluster, monkeypatch):
    monkeypatch.setenv("MUSTER_ADDRESS", cluster.address)
    monkeypatch.setenv("MUSTER_TOKEN", Path(cluster.token_file).read_text().strip())
    monkeypatch.setenv("MUSTER_NAMESPACE", "team")
    with muster.connect() as client:
        assert (client.namespace, len(client.nodes())) == ("team", 2)


def test_variables_set_before_the_first_call_count(cluster):
    variables = {"MUSTER_ADDRESS": cluster.address, "MUSTER_TOKEN_FILE": cluster.token_file}
    program = f"""if True:
        import os, muster
        os.environ.update({variables})
        print(len(muster.nodes()), flush=True)
        os.system("printenv LATIN")
    """
    assert subprocess.check_output([sys.executable, "-c", program], env={**os.environb, b"LATIN": b"\xe9"}) == b"2\n\xe9\n"


def test_connect_says_what_is_wrong(cluster):
    with pytest.raises(muster.UnreachableError) as raised:
        muster.connect(cluster.address, token="1" * 64)
    assert raised.value.code == "wrong_token"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises((muster.TimeoutError, muster.UnreachableError), match=address):
            muster.connect(address, token="1" * 64, timeout=0.3)
