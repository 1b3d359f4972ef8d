"""One of Gloo's ranks, which does what rank.go does. Its arguments are RANK and PORT."""

import os
import sys
import time

import torch
import torch.distributed as dist

RANKS = 4


def main(rank: int, port: int) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Gloo says that it has connected.
    dist.init_process_group("gloo", init_method=f"tcp://127.0.0.1:{port}", rank=rank, world_size=RANKS)
    pattern = values = torch.empty(0)
    for line in sys.stdin:
        size, calls, salt = map(int, line.split())
        if values.nbytes != size:
            pattern = (torch.arange(size // 4) % 251).float()
            values = torch.empty_like(pattern)
        torch.add(pattern, salt + rank, out=values)
        dist.barrier()
        start = time.monotonic_ns()
        for _ in range(calls):
            dist.all_reduce(values)
        finish = time.monotonic_ns()
        dist.barrier()
        if not torch.equal(values, (RANKS * (pattern + salt) + sum(range(RANKS))) * float(RANKS ** (calls - 1))):
            sys.exit("Gloo's sum is wrong")
        print(start, finish, file=answers, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
