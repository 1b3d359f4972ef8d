"""The work of party/driver.go, for any runtime that has Ray's calls. Ray and Muster's Python package run this same code."""

import contextlib
import os
import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

GROUPS_IN_FLIGHT, CALLS_IN_FLIGHT, GANG_SIZE = 100, 1000, 8
ONE_GPU = {"GPU": 1, "CPU": 1}

Timing = dict[str, float | list[float]]


def counter_class() -> type:
    """Returns a class that is pickled by value, as one in a driver's script is."""

    class Counter:
        def after(self, n: int) -> int:
            return n + 1

    return Counter


def repeat(seconds: float, operations: int, batch: Callable[[], None]) -> Timing:
    start, done, latencies = time.perf_counter(), 0, []
    while True:
        began = time.perf_counter()
        batch()
        done += operations
        if operations == 1:
            latencies.append(time.perf_counter() - began)
        if (elapsed := time.perf_counter() - start) >= seconds:
            return {"seconds": elapsed / done, "latencies": latencies}


def tree(pid: int) -> list[int]:
    children = (int(child) for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split())
    return [pid, *(each for child in children for each in tree(child))]


class Driver(ABC):
    actor: Any = None

    @abstractmethod
    def start(self, nodes: int, **_: object) -> None: ...
    @abstractmethod
    def first_reply(self) -> int:
        """Imports the runtime, starts a cluster of one node, and returns what a new actor makes of 1."""

    @abstractmethod
    def create(self, bundles: list[Any], strategy: str) -> Any: ...
    @abstractmethod
    def remove(self, group: Any) -> None: ...
    @abstractmethod
    def spawn(self, group: Any, size: int) -> list[Any]: ...
    @abstractmethod
    def get(self, futures: list[Any]) -> list[int]: ...
    @abstractmethod
    def call(self, actor: Any, n: int) -> int: ...
    @abstractmethod
    def node_of(self, group: Any) -> str | None:
        """Returns the node of a group's first bundle, if the group is CREATED."""

    @abstractmethod
    def processes_of(self, node: str) -> list[int]: ...

    def reserve(self, size: int, strategy: str) -> Any:
        group = self.create([ONE_GPU] * size, strategy)
        if not group.wait(60):
            raise TimeoutError("the group was not placed")
        return group

    def gang(self, size: int) -> tuple[Any, list[Any]]:
        group = self.reserve(size, "PACK")
        actors = self.spawn(group, size)
        if (answers := self.get([actor.after.remote(1) for actor in actors])) != [2] * size:
            raise ValueError(f"the actors answered {answers}")
        return group, actors

    def cold_start(self, **_: object) -> Timing:
        start = time.perf_counter()
        if self.first_reply() != 2:
            raise ValueError("the actor's answer is wrong")
        return {"seconds": time.perf_counter() - start}

    def gang_start(self, **_: object) -> Timing:
        start = time.perf_counter()
        group, _actors = self.gang(GANG_SIZE)
        seconds = time.perf_counter() - start
        self.remove(group)
        return {"seconds": seconds}

    def reserve_latency(self, nodes: int, seconds: float, **_: object) -> Timing:
        latencies = []

        def once() -> None:
            start = time.perf_counter()
            group = self.reserve(nodes, "STRICT_SPREAD")
            latencies.append(time.perf_counter() - start)
            self.remove(group)
            time.sleep(0.01)

        repeat(seconds, 1, once)
        return {"seconds": statistics.median(latencies), "latencies": latencies}

    def reserve_rate(self, seconds: float, **_: object) -> Timing:
        """Each call blocks, so each group has a thread, as it has a goroutine in Go."""
        groups: list[Any] = []

        def wave() -> None:
            groups[:] = threads.map(lambda _: self.create([{"custom": 0.001}], "PACK"), range(GROUPS_IN_FLIGHT))
            if not all(threads.map(lambda group: group.wait(60), groups)):
                raise TimeoutError("a group was not placed")
            list(threads.map(self.remove, groups))

        with ThreadPoolExecutor(GROUPS_IN_FLIGHT) as threads:
            timing = repeat(seconds, GROUPS_IN_FLIGHT, wave)
        if any(self.node_of(group) for group in groups):
            raise ValueError("a group was not removed")
        return timing

    def call_sync(self, seconds: float, **_: object) -> Timing:
        return self.calls(seconds, 1, lambda actor: [self.call(actor, 0)])

    def call_pipelined(self, seconds: float, **_: object) -> Timing:
        return self.calls(seconds, CALLS_IN_FLIGHT, lambda actor: self.get([actor.after.remote(n) for n in range(CALLS_IN_FLIGHT)]))

    def calls(self, seconds: float, count: int, make: Callable[[Any], list[int]]) -> Timing:
        if self.actor is None:
            self.group, (self.actor,) = self.gang(1)
        expected = list(range(1, count + 1))

        def batch() -> None:
            if make(self.actor) != expected:
                raise ValueError("the actor's answers are wrong")

        return repeat(seconds, count, batch)

    def lose_node(self, seconds: float, signal: int, **_: object) -> Timing:
        group, _actors = self.gang(1)
        time.sleep(seconds)
        if (victim := self.node_of(group)) is None:
            raise ValueError("the group has lost its place")
        pids = [pid for root in self.processes_of(victim) for pid in tree(root)]
        start = time.perf_counter()
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal)
        while self.node_of(group) in (None, victim):
            time.sleep(0.005)
        return {"seconds": time.perf_counter() - start}
