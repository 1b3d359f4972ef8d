"""One rank of PyTorch's Gloo. The argument chooses its work: weights, cache or reducer."""

import os
import sys
import time
from typing import Any

import torch
import torch.distributed as dist
from orders import Seat, serve
from pool import Pool, huge_pages


def join(seat: Seat) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = seat.device
    torch.set_num_threads(1)  # As under torchrun.
    dist.init_process_group("gloo", f"tcp://{seat.master}", rank=seat.rank, world_size=seat.size)


class Weights:
    def start(self, seat: Seat, sizes: list[int]) -> None:
        join(seat)
        self.tensors = torch.split(torch.frombuffer(huge_pages(sum(sizes)), dtype=torch.uint8), sizes)

    def fill(self, version: int) -> None:
        for index, tensor in enumerate(self.tensors):
            tensor.fill_((index + version) % 256)

    def broadcast(self) -> None:
        for work in [dist.broadcast(tensor, 0, async_op=True) for tensor in self.tensors]:
            work.wait()

    def check(self, version: int) -> None:
        for index, tensor in enumerate(self.tensors):
            if {int(extreme) for extreme in tensor.aminmax()} != {(index + version) % 256}:
                raise ValueError(f"tensor {index} does not hold version {version}")


class Cache(Pool):
    """Gloo moves only whole tensors. So blocks are gathered and scattered, a part at a time, while the part before is on its way."""

    PART_BYTES = 4 << 20

    def start(self, **setup: Any) -> None:
        self.allocate(**setup)
        join(self.seat)
        self.pieces = torch.from_numpy(self.memory).view(-1, self.block_bytes).view(torch.int64)
        self.staging = torch.empty(2, self.PART_BYTES // self.block_bytes, self.block_bytes // 8, dtype=torch.int64)

    def meet(self) -> None:
        pass

    def move(self) -> str:
        parts = torch.split(torch.from_numpy(self.target if self.seat.rank else self.source).long(), self.staging.shape[1])
        slots = [self.staging[i % 2, : len(part)] for i, part in enumerate(parts)]
        if self.seat.rank == 0:
            sending: Any = None
            for part, slot in zip(parts, slots, strict=True):
                torch.index_select(self.pieces, 0, part, out=slot)
                if sending:
                    sending.wait()
                sending = dist.isend(slot, 1)
            sending.wait()
        else:
            receiving: Any = dist.irecv(slots[0], 0)
            for i, part in enumerate(parts):
                receiving.wait()
                if i + 1 < len(parts):
                    receiving = dist.irecv(slots[i + 1], 0)
                self.pieces.index_copy_(0, part, slots[i])
        return "tcp"


class Reducer:
    def start(self, seat: Seat) -> str:
        join(seat)
        self.pattern = self.values = torch.empty(0)
        return "tcp"

    def reduce(self, bytes: int, calls: int, salt: int) -> dict[str, int]:
        size = dist.get_world_size()
        if self.values.nbytes != bytes:
            self.pattern = (torch.arange(bytes // 4) % 251).float()
            self.values = torch.empty_like(self.pattern)
        torch.add(self.pattern, salt + dist.get_rank(), out=self.values)
        dist.barrier()
        start = time.monotonic_ns()
        for _ in range(calls):
            dist.all_reduce(self.values)
        finish = time.monotonic_ns()
        dist.barrier()
        if not torch.equal(self.values, (size * (self.pattern + salt) + sum(range(size))) * float(size ** (calls - 1))):
            raise ValueError("the sum is wrong")
        return {"start": start, "finish": finish}


serve({"weights": Weights, "cache": Cache, "reducer": Reducer}[sys.argv[1]]())
