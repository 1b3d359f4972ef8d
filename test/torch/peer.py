"""One end of a TCPStore, for the tests of store_test.go.

peer.py client PORT   tries each operation on a server, and prints what it sees
peer.py server PORT   hosts a store for two, until its input ends
"""

import sys
import threading
from collections.abc import Callable
from datetime import timedelta

import torch.distributed as dist

PATIENCE = timedelta(minutes=1)


def show(name: str, call: Callable[[], object]) -> None:
    try:
        print(name, call())
    except dist.DistError as error:
        print(name, type(error).__name__)


def beside(store: dist.Store, call: Callable[[dist.Store], object]) -> threading.Thread:
    thread = threading.Thread(target=call, args=[store.clone()])
    thread.start()
    return thread


def client(port: int) -> None:
    store = dist.TCPStore("127.0.0.1", port, world_size=2, timeout=PATIENCE)
    store.set("a", "1")
    store.append("a", "0")
    store.append("new", "x")
    show("add", lambda: [store.add("a", -13), store.add("zero", 0), store.add("big", 2**63 - 1), store.add("big", 1)])
    show("get", lambda: [store.get("a"), store.get("new")])
    show("compare_set", lambda: [store.compare_set("b", *pair) for pair in [("x", "y"), ("", "y"), ("", "z"), ("y", "z")]])
    show("check", lambda: [store.check(keys) for keys in [["a", "b", "a"], ["a", "absent"], []]])
    store.multi_set(["m", "n"], ["", "2"])
    show("multi_get", lambda: store.multi_get(["n", "m", "n"]))
    show("delete_key", lambda: [store.delete_key("m"), store.delete_key("m")])
    store.set("k" * 8191, "v" * (8 << 20))
    show("largest", lambda: [len(store.get("k" * 8191)), store.delete_key("k" * 8191)])

    show("wait", lambda: store.wait(["a", "absent"], timedelta(milliseconds=50)))
    setter = beside(store, lambda other: other.set("late", "here"))
    show("late", lambda: store.get("late"))
    setter.join()

    show("empty", lambda: store.queue_pop("q", block=False))
    pusher = beside(store, lambda other: [other.queue_push("q", item) for item in "123"])
    show("queue_pop", lambda: store.queue_pop("q"))
    pusher.join()
    show("queue", lambda: [store.queue_pop("q"), store.queue_pop("q"), store.queue_len("q"), store.check(["q"])])

    dist.PrefixStore("cuda/", dist.PrefixStore("g", store)).set("0", "id")
    show("keys", lambda: [store.num_keys(), sorted(store.list_keys())])
    if hasattr(store, "barrier"):
        other = beside(store, lambda other: other.barrier("step", 2))
        show("barrier", lambda: [store.barrier("step", 2), store.get("step")])
        other.join()
        show("alone", lambda: store.barrier("lonely", 2, timedelta(milliseconds=50)))
        show("after", lambda: store.get("lonely"))


def server(port: int) -> None:
    store = dist.TCPStore("127.0.0.1", port, world_size=2, is_master=True, timeout=PATIENCE)  # It returns when the other has joined.
    dist.PrefixStore("cuda/", dist.PrefixStore("g", store)).set("from torch", str(hasattr(store, "barrier")))
    sys.stdin.read()


if __name__ == "__main__":
    {"client": client, "server": server}[sys.argv[1]](int(sys.argv[2]))
