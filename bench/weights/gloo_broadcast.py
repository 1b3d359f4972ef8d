"""One rank of a Gloo broadcast, which takes orders as JSON-RPC on standard input."""

import json
import mmap
import os
import sys

import torch
import torch.distributed as dist


class Rank:
    def start(self, master: str, interface: str, rank: int, size: int, sizes: list[int]) -> None:
        os.environ["GLOO_SOCKET_IFNAME"] = interface
        torch.set_num_threads(1)
        dist.init_process_group("gloo", f"tcp://{master}", rank=rank, world_size=size)
        pages = mmap.mmap(-1, sum(sizes), flags=mmap.MAP_PRIVATE)
        pages.madvise(mmap.MADV_HUGEPAGE)
        self.tensors = torch.split(torch.frombuffer(pages, dtype=torch.uint8), sizes)

    def fill(self, version: int) -> None:
        for index, tensor in enumerate(self.tensors):
            tensor.fill_((index + version) % 256)

    def broadcast(self) -> None:
        for tensor in self.tensors:
            dist.broadcast(tensor, 0)

    def check(self, version: int) -> None:
        for index, tensor in enumerate(self.tensors):
            if {int(extreme) for extreme in tensor.aminmax()} != {(index + version) % 256}:
                raise ValueError(f"tensor {index} does not hold version {version}")


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Gloo greets on standard output.
    rank = Rank()
    for line in sys.stdin:
        order = json.loads(line)
        getattr(rank, order["method"])(**order["params"][0])
        print(json.dumps({"id": order["id"], "result": {}}), file=replies, flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
