"""Four trainers in one placement group form a torch process group, on Ray. on_muster.py is its port."""

import os
import socket

import ray
import torch
import torch.distributed as dist
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy


class Trainer:
    def master(self) -> tuple[str, int]:
        with socket.socket() as probe:
            probe.bind((ray.util.get_node_ip_address(), 0))
            host, port = probe.getsockname()
        return host, port

    def join(self, host: str, port: int, rank: int, size: int) -> None:
        os.environ.update(MASTER_ADDR=host, MASTER_PORT=str(port), RANK=str(rank), WORLD_SIZE=str(size))
        dist.init_process_group("gloo")

    def step(self, batch: list[float]) -> float:
        loss = torch.tensor(batch).sum()
        dist.all_reduce(loss)
        return loss.item()


ray.init(num_cpus=4, num_gpus=4, include_dashboard=False)
pg = placement_group([{"GPU": 1, "CPU": 1}] * 4, strategy="STRICT_PACK", name="trainers")
ray.get(pg.ready())

remote = ray.remote(num_cpus=1, num_gpus=1)(Trainer)
trainers = [remote.options(scheduling_strategy=PlacementGroupSchedulingStrategy(pg, i)).remote() for i in range(4)]
host, port = ray.get(trainers[0].master.remote())
ray.get([trainer.join.remote(host, port, rank, 4) for rank, trainer in enumerate(trainers)])

batches = [[1.0, 2.0], [3.0], [4.0], [5.0, 6.0]]
print("losses", ray.get([trainer.step.remote(batch) for trainer, batch in zip(trainers, batches, strict=True)]))
remove_placement_group(pg)
