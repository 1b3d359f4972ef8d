"""The port of on_ray.py. The ranks and the store are already in each actor's environment."""

import torch
import torch.distributed as dist

import muster
from muster import placement_group, remove_placement_group


class Trainer:
    def __init__(self) -> None:
        dist.init_process_group("gloo")

    def step(self, batch: list[float]) -> float:
        loss = torch.tensor(batch).sum()
        dist.all_reduce(loss)
        return loss.item()


muster.local(cpus=4, simulated_gpus=4)
pg = placement_group([{"GPU": 1, "CPU": 1}] * 4, strategy="STRICT_PACK", name="trainers")
muster.get(pg.ready())

trainers = pg.spawn(Trainer)

batches = [[1.0, 2.0], [3.0], [4.0], [5.0, 6.0]]
print("losses", muster.get([trainer.step.remote(batch) for trainer, batch in zip(trainers, batches, strict=True)]))
remove_placement_group(pg)
