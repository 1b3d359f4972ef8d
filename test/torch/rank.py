"""A rank of the jobs in jobs_test.go: rank.py crash, or rank.py side."""

import os
import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.distributed.elastic.multiprocessing.errors import record


@record
def crash() -> None:
    """Rank 1 fails in each attempt, and its peer then fails in a collective."""
    dist.init_process_group("gloo", timeout=timedelta(minutes=1))
    attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
    total = torch.tensor([dist.get_rank() + 1])
    dist.all_reduce(total)
    print(f"attempt {attempt} sums to {total.item()}")
    if dist.get_rank() == 1:
        raise RuntimeError("the loss is not a number")
    dist.barrier()
    dist.destroy_process_group()


def side() -> None:
    """Forms a second group over tcp://, as SGLang does to send weights."""
    dist.init_process_group("gloo", timeout=timedelta(minutes=1))
    url = f"tcp://{os.environ['MASTER_ADDR']}:29600"
    store, rank, size = next(dist.rendezvous(url, dist.get_rank(), dist.get_world_size(), timeout=timedelta(minutes=1)))
    group = dist.ProcessGroupGloo(dist.PrefixStore("side", store), rank, size)
    total = torch.tensor([rank + 1])
    group.allreduce([total]).wait()
    print(f"the side group sums to {total.item()}")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    {"crash": crash, "side": side}[sys.argv[1]]()
