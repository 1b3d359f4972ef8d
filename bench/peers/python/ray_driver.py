"""The driver on Ray, with its default scheduler and health checks, and without its dashboard."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from driver import Driver, counter_class
from orders import serve

LOOPBACK, STORE_BYTES = "127.0.0.1", 150 << 20


def others_pss() -> int:
    """Covers this process namespace, but for the driver and the shell that started it."""
    files = (path for path in Path("/proc").glob("[0-9]*/smaps_rollup") if int(path.parent.name) not in (1, os.getpid()))
    return sum(int(line.split()[1]) << 10 for path in files for line in path.read_text().splitlines() if line.startswith("Pss:"))


class OnRay(Driver):
    def start(self, nodes: int, **_: object) -> None:
        import ray
        from ray.cluster_utils import Cluster

        self.ray, cluster = ray, Cluster(shutdown_at_exit=False)
        common = {"node_ip_address": LOOPBACK, "object_store_memory": STORE_BYTES}
        cluster.add_node(num_cpus=0, include_dashboard=False, **common)
        self.nodes = [cluster.add_node(num_cpus=32, num_gpus=8, resources={"custom": 100}, **common) for _ in range(nodes)]
        ray.init(address=cluster.address, _node_ip_address=LOOPBACK, log_to_driver=False)
        while ray.available_resources().get("GPU") != 8 * nodes:
            time.sleep(0.05)

    def first_reply(self) -> int:
        import ray

        self.ray = ray
        ray.init(address="local", include_dashboard=False, _node_ip_address=LOOPBACK)
        return self.call(ray.remote(counter_class()).remote(), 1)

    def create(self, bundles: list[Any], strategy: str) -> Any:
        return self.ray.util.placement_group(bundles, strategy)

    def remove(self, group: Any) -> None:
        self.ray.util.remove_placement_group(group)

    def spawn(self, group: Any, size: int) -> list[Any]:
        counter = self.ray.remote(num_cpus=1, num_gpus=1)(counter_class())
        place = self.ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy
        return [counter.options(scheduling_strategy=place(group, index)).remote() for index in range(size)]

    def get(self, futures: list[Any]) -> list[int]:
        return list(self.ray.get(futures))

    def call(self, actor: Any, n: int) -> int:
        return int(self.ray.get(actor.after.remote(n)))

    def node_of(self, group: Any) -> str | None:
        table = self.ray.util.placement_group_table(group)
        return str(table["bundles_to_node_id"][0]) if table["state"] == "CREATED" else None

    def processes_of(self, node: str) -> list[int]:
        (found,) = (each for each in self.nodes if each.node_id == node)
        return [info.process.pid for infos in found.all_processes.values() for info in infos]

    def idle_memory(self, seconds: float, **_: object) -> dict[str, int]:
        def command(*args: str) -> None:
            subprocess.run([sys.executable, "-m", "ray.scripts.scripts", *args], check=True, stdin=subprocess.DEVNULL)

        def after_start(*flags: str) -> int:
            common = [f"--node-ip-address={LOOPBACK}", f"--object-store-memory={STORE_BYTES}", "--disable-usage-stats"]
            command("start", *flags, *common)
            time.sleep(seconds)
            return others_pss()

        command("get-auth-token", "--generate")
        head = after_start("--head", "--port=6379", "--include-dashboard=false", "--num-cpus=0")
        return {"head": head, "node": after_start(f"--address={LOOPBACK}:6379", "--num-cpus=32", "--num-gpus=8") - head}


if [name for _, name in socket.if_nameindex()] != ["lo"]:
    sys.exit("Ray probes for cloud services, so it is started only where there is nothing but loopback")
serve(OnRay())
