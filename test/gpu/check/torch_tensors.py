"""Moves torch tensors between two processes through the Python package: torch_tensors.py DEVICE [nccl].

On a GPU, each call comes straight after work that is still queued on a side stream, so one that does not wait gets the wrong values.
"""

import contextlib
import multiprocessing
import os
import secrets
import socket
import sys
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

import torch

import muster
from muster import kvcache, weights

PATIENCE = 60
DELAY_CYCLES = 1 << 29


class Rank:
    def __init__(self, rank: int, device: str, master: str, key: str, pipe: Connection) -> None:
        self.rank, self.device, self.master, self.key, self.pipe = rank, torch.device(device), master, key, pipe

    def swap(self, value: object = None) -> Any:  # noqa: ANN401
        self.pipe.send(value)
        return self.pipe.recv()

    def ramp(self, *shape: int) -> torch.Tensor:
        return (torch.arange(torch.Size(shape).numel()) % 61).view(shape).to(self.device, torch.bfloat16)

    @contextlib.contextmanager
    def late(self, target: torch.Tensor, source: torch.Tensor) -> Iterator[None]:
        """Queues a copy behind a long kernel, on a stream that is the current one within the block."""
        if self.device.type != "cuda":
            target.copy_(source)
            yield
            return
        torch.cuda.synchronize()
        with torch.cuda.stream(side := torch.cuda.Stream()):
            torch.cuda._sleep(DELAY_CYCLES)
            target.copy_(source)
            if side.query():
                raise SystemExit("the side stream has finished already, so this would show nothing")
            yield
        torch.cuda.synchronize()

    def expect(self, what: str, got: torch.Tensor, wanted: torch.Tensor) -> None:
        if not torch.equal(got, wanted):
            raise SystemExit(f"{what}: rank {self.rank} has the wrong values")

    def move_weights(self, endpoint: muster.Endpoint) -> None:
        model = torch.nn.Sequential(torch.nn.Embedding(4096, 512), torch.nn.Linear(512, 4096, bias=False)).to(self.device, torch.bfloat16)
        tied = model[1].weight = model[0].weight
        trained, before, seen = self.ramp(4096, 512), tied.clone(), torch.zeros_like(tied)
        if self.rank == 0:
            with self.late(tied, trained), weights.publish(endpoint, 1, model, timeout=PATIENCE) as publication:
                self.swap(publication.offer)
                self.swap()
            return
        with weights.Receiver(endpoint, model) as receiver:
            receiver.stage(self.swap(), timeout=PATIENCE)
            with self.late(seen, tied):
                receiver.commit(timeout=PATIENCE)
        self.swap()
        self.expect("a kernel from before the commit", seen, before)
        self.expect("weights", tied, trained)

    def move_batch(self, endpoint: muster.Endpoint) -> None:
        batch, wanted = -self.ramp(1 << 20), self.ramp(1 << 20)
        with self.late(batch, wanted), endpoint.share({"batch": batch}, timeout=PATIENCE) as share:
            arrived = endpoint.read(self.swap(share.ticket), device=self.device, timeout=PATIENCE)
            self.swap()
        self.expect("a shared batch", arrived["batch"], wanted)

    def move_cache(self, endpoint: muster.Endpoint) -> None:
        geometry = kvcache.Geometry(layers=2, heads=8, head_dim=128, block_tokens=16, dtype=torch.bfloat16)
        pool, wanted = -self.ramp(4, 8, 8, 16, 128), self.ramp(4, 8, 8, 16, 128)
        with kvcache.Engine("mixed", id=f"rank {self.rank}", endpoint=endpoint) as engine:
            cache, peer = engine.register(kvcache.Layout.fastdeploy(geometry, 8), list(pool)), self.swap(engine.peer)
            if self.rank == 0:
                with self.late(pool, wanted):
                    cache.send("request", [1, 2, 3], peer, timeout=PATIENCE)
            else:
                cache.receive("request", [7, 0, 4], peer, timeout=PATIENCE)
                self.expect("KV cache", pool[:, [7, 0, 4]], wanted[:, 1:4])
            self.swap()

    def run_collectives(self, backend: str) -> None:
        place = {"rank": self.rank, "size": 2, "key": self.key, "host_store": self.rank == 0, "name": backend}
        with muster.join_group(self.master, backends=[backend], timeout=PATIENCE, **place) as group:
            ramp = self.ramp(1 << 20)
            tensor, own, whole = torch.zeros_like(ramp), ramp * (self.rank + 1), ramp.new_zeros(2, len(ramp))
            with self.late(tensor, own):
                group.all_reduce(tensor, timeout=PATIENCE)
            self.expect(f"all_reduce over {backend}", tensor, ramp * 3)
            with self.late(tensor, own):
                group.start_all_gather(whole, tensor, timeout=PATIENCE).result()
            self.expect(f"all_gather over {backend}", whole, torch.stack([ramp, ramp * 2]))
            with self.late(tensor, own):
                group.broadcast(tensor, root=1, timeout=PATIENCE)
            self.expect(f"broadcast over {backend}", tensor, ramp * 2)
        self.swap()

    def take_part(self, nccl: bool) -> None:
        os.environ["NCCL_HOSTID"] = f"torch-tensors-{self.rank}"  # NCCL refuses two ranks of one host on one GPU.
        torch.set_grad_enabled(False)
        for backend in "tcp", "shm":
            with muster.Endpoint(key=self.key, listen="127.0.0.1:0", backends=[backend], name=f"rank {self.rank}") as endpoint:
                self.move_weights(endpoint)
                self.move_batch(endpoint)
                self.move_cache(endpoint)
            self.run_collectives(backend)
        if nccl:
            self.run_collectives("nccl")


def main() -> None:
    device, nccl, key = sys.argv[1], sys.argv[2:] == ["nccl"], secrets.token_hex(32)
    with socket.create_server(("127.0.0.1", 0)) as free:
        master = f"127.0.0.1:{free.getsockname()[1]}"
    ours, theirs = multiprocessing.Pipe()
    other = multiprocessing.get_context("spawn").Process(target=Rank(1, device, master, key, theirs).take_part, args=[nccl], daemon=True)
    other.start()
    theirs.close()
    Rank(0, device, master, key, ours).take_part(nccl)
    other.join()
    if other.exitcode:
        raise SystemExit(f"rank 1 has exited with {other.exitcode}")
    print(f"weights, a batch, KV cache and collectives on {device}, over tcp and shm{', and collectives over nccl' * nccl}")


if __name__ == "__main__":
    main()
