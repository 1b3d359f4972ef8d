"""Engines in processes of their own, in a cluster and outside one."""

import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import muster
from muster import kvcache

START = """
import os, sys
import muster
from muster import kvcache

endpoint = muster.Endpoint(key=b"k" * 32, listen="127.0.0.1:0")
engine = kvcache.Engine("mixed", id="child", endpoint=endpoint)
cache = engine.allocate(kvcache.Layout.mla(layers=2, latent_dim=8, block_tokens=4, dtype="float32", blocks=4), numpy=True)
parent = kvcache.Peer("parent", [muster.Address(sys.argv[1])])
engine.link(parent)
print("linked", flush=True)
"""
CHILD = kvcache.Peer("child")


@pytest.fixture
def engine():
    with muster.Endpoint(key=b"k" * 32, listen="127.0.0.1:0") as endpoint:
        yield kvcache.Engine("mixed", id="parent", endpoint=endpoint)


@pytest.fixture
def cache(engine):
    return engine.allocate(kvcache.Layout.mla(layers=2, latent_dim=8, block_tokens=4, dtype="float32", blocks=4), numpy=True)


@pytest.fixture
def start_child(engine):
    children = []

    def start(text):
        command = [sys.executable, "-W", "ignore", "-c", START + textwrap.dedent(text), engine.peer.addresses[0].host_port]
        children.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        assert children[-1].stdout.readline() == "linked\n"
        while not engine.linked(CHILD):
            assert children[-1].poll() is None
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.communicate()


def test_a_peer_that_dies_is_named_and_its_blocks_come_back(cache, start_child):
    child = start_child("input()")
    arrival = cache.expect("r", [1, 2], CHILD)
    child.kill()
    with pytest.raises(muster.PeerLostError, match="child"):
        arrival.wait()
    assert cache.held == 0


@pytest.mark.parametrize("call", ['cache.receive("r", [1], parent)', 'cache.expect("r", [1], parent).wait()'])
def test_ctrl_c_ends_a_transfer_at_both_ends(cache, start_child, call):
    child = start_child(f"""
        import signal, threading, traceback

        def report(thread=threading.get_ident()):
            while True:
                stack = traceback.extract_stack(sys._current_frames()[thread])
                if stack[1:] and stack[1].name in ("receive", "wait") and "_native" in stack[-1].filename:
                    break
            print("blocked", flush=True)

        threading.Thread(target=report).start()
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell has its background jobs ignore it.
        try:
            {call}
        except KeyboardInterrupt:
            print("held", cache.held, flush=True)
        input()
    """)
    departure = cache.push("r", [0], CHILD)
    assert child.stdout.readline() == "blocked\n"
    child.send_signal(signal.SIGINT)
    with pytest.raises(muster.TransferError, match="child") as raised:
        departure.wait()
    assert raised.value.code == "peer_cancelled"
    assert child.stdout.readline() == "held 0\n"


def test_a_fork_is_refused_and_leaves_the_engine_whole(cache, start_child):
    child = start_child("""
        arrival = cache.expect("r", [3], parent)
        if not os.fork():
            for call in (arrival.wait, arrival.cancel, arrival.done, engine.links, lambda: cache.send("s", [0], parent)):
                try:
                    call()
                except muster.ClosedError as error:
                    print("fork" in str(error), end=" ", flush=True)
            with arrival:
                engine.close()
            del arrival, cache, engine
            sys.exit()
        print(os.wait()[1], flush=True)
        arrival.wait()
        print(cache.tensors[1][3].sum())
    """)
    assert child.stdout.readline() == "True " * 5 + "0\n"
    cache.tensors[1][0] = 2
    cache.send("r", [0], CHILD)
    assert (child.communicate()[0], child.returncode) == ("64.0\n", 0)


def test_a_process_exits_cleanly_with_a_transfer_under_way(cache, start_child):
    child = start_child("""
        kept = cache.tensors[0]
        departure = cache.push("r", [0], parent)
    """)
    with pytest.raises(muster.TransferError, match="child"):
        cache.receive("r", [0], CHILD)
    assert child.wait() == 0


def test_workers_name_each_other_by_role_and_rank(run_script):
    lines = run_script(
        """
        import dataclasses
        import muster
        from muster import kvcache

        rank = muster.current_worker().rank
        whole = kvcache.Geometry(layers=2, heads=2, head_dim=1, block_tokens=1, dtype="int32")
        kvcache.Engine("mixed").close()  # That makes room for another.
        with kvcache.Engine("prefill" if rank < 2 else "decode") as engine:
            if rank < 2:
                cache = engine.allocate(kvcache.Layout(dataclasses.replace(whole, tp_size=2, tp_rank=rank), 1), numpy=True)
                cache.tensors[3][0] = 10 + rank
                cache.send("r", [0], muster.Peer("main", 2))
            else:
                cache = engine.allocate(kvcache.Layout(whole, 3), numpy=True)
                cache.receive("r", [1], [muster.Peer("main", 0), muster.Peer("main", 1)])
                print(cache.tensors[3].flatten().tolist())
                try:
                    engine.link(muster.Peer("nobody"))
                except muster.NotFoundError as error:
                    print("nobody" in str(error))
        """,
        workers=3,
        strategy="SPREAD",
    )
    assert lines == ["[0, 0, 10, 11, 0, 0]", "True"]


@pytest.mark.parametrize(("example", "workers"), [(0, 2), (1, 1)])
def test_the_manuals_examples_print_what_they_say(run_script, example, workers):
    manual = (Path(__file__).parents[2] / "docs/python/kv-cache.md").read_text()
    script = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[example]
    assert run_script(script, workers) == re.findall(r"print\(.*  # (.*)", script)
