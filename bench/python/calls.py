"""Python actor calls through Muster and through Ray, in alternating samples. Run it with `make bench-python-calls`.

Each has a cluster on this machine, with its defaults, and one actor in a placement group. A call takes an int and
returns the next, and every result is checked after the clock has stopped.
"""

from __future__ import annotations

import socket
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import muster

SAMPLES = 15
CALLS = 2000


class Counter:
    def after(self, n: int) -> int:
        return n + 1


@dataclass
class Runtime:
    call: Callable[[int], int]
    start: Callable[[int], Any]
    get: Callable[[list[Any]], list[int]]


def on_muster() -> Runtime:
    (actor,) = muster.local(cpus=2).placement_group([{"CPU": 1}]).spawn(Counter)
    return Runtime(lambda n: actor.after(n), lambda n: actor.after.remote(n), muster.get)


def on_ray() -> Runtime:
    import ray

    ray.init(address="local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1", logging_level="ERROR")
    strategy = ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(ray.util.placement_group([{"CPU": 1}]))
    actor = ray.remote(Counter).options(num_cpus=1, scheduling_strategy=strategy).remote()
    print(f"Ray {ray.__version__}, Muster {muster.__version__}, Python {sys.version.split()[0]}")
    return Runtime(lambda n: ray.get(actor.after.remote(n)), lambda n: actor.after.remote(n), ray.get)


def one_at_a_time(runtime: Runtime) -> list[int]:
    return [runtime.call(n) for n in range(CALLS)]


def pipelined(runtime: Runtime) -> list[int]:
    return runtime.get([runtime.start(n) for n in range(CALLS)])


def rate(work: Callable[[Runtime], list[int]], runtime: Runtime) -> float:
    began = time.perf_counter()
    results = work(runtime)
    seconds = time.perf_counter() - began
    if results != list(range(1, CALLS + 1)):
        sys.exit(f"{work.__name__} gave wrong results")
    return CALLS / seconds


def main() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Ray is started only under bench/python/isolated")
    ours, theirs = on_muster(), on_ray()
    print(f"{'calls a second':16}{'Muster':>9}{'Ray':>9}{'ratio':>8}   least and greatest ratio")
    for work in (one_at_a_time, pipelined):
        pairs = [(rate(work, ours), rate(work, theirs)) for _ in range(1 + SAMPLES)][1:]  # The first warms up.
        ratios = [mine / other for mine, other in pairs]
        mine, other = (statistics.median(rates) for rates in zip(*pairs, strict=True))
        name = work.__name__.replace("_", " ")
        print(f"{name:16}{mine:9,.0f}{other:9,.0f}{statistics.median(ratios):8.1f}   {min(ratios):.1f} to {max(ratios):.1f}")


if __name__ == "__main__":
    main()
