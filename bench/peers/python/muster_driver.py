"""The driver on Muster's Python package, which is imported late, since a cold start counts that."""

from typing import Any

from driver import Driver, counter_class
from orders import serve


class OnMuster(Driver):
    def start(self, nodes: int, **_: object) -> None:
        import muster

        self.muster, self.cluster = muster, muster.local(nodes=nodes, cpus=32, simulated_gpus=8, resources={"custom": 100})

    def first_reply(self) -> int:
        self.start(1)
        return self.call(self.spawn(self.reserve(1, "PACK"), 1)[0], 1)

    def create(self, bundles: list[Any], strategy: str) -> Any:
        return self.muster.placement_group(bundles, strategy)

    def remove(self, group: Any) -> None:
        self.muster.remove_placement_group(group)

    def spawn(self, group: Any, size: int) -> list[Any]:
        return list(group.spawn(counter_class()))

    def get(self, futures: list[Any]) -> list[int]:
        return self.muster.get(futures)

    def call(self, actor: Any, n: int) -> int:
        return int(actor.after(n))

    def node_of(self, group: Any) -> str | None:
        info = group.info()
        return str(info.bundles[0].node) if info.state == "CREATED" else None

    def processes_of(self, node: str) -> list[int]:
        return [self.cluster._pids[node]]


serve(OnMuster())
