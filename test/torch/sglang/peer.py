"""The other rank of a group of two, for foreign_test.go. Rank 0 hosts the store.

peer.py torch|vllm RANK PORT   adds 1 to the other's numbers, by an all-reduce, and broadcasts a greeting

vllm is a STAND-IN for vLLM's StatelessProcessGroup: its key, its warm-up, and its id in real pickle.
"""

import ctypes
import pickle
import struct
import sys
import types

import nccl_double
import torch
import torch.distributed as dist
from nccl_double import Communicator, Gpu, Tensor


def join_as_torch(_gpu: Gpu, rank: int, port: int) -> Communicator:
    dist.init_process_group(nccl_double.NAME, init_method=f"tcp://127.0.0.1:{port}", rank=rank, world_size=2)
    return dist.group.WORLD.nccl()


def join_as_vllm(gpu: Gpu, rank: int, port: int) -> Communicator:
    path = "vllm.distributed.device_communicators.pynccl_wrapper"
    kind = type("ncclUniqueId", (ctypes.Structure,), {"_fields_": nccl_double.UniqueId._fields_, "__module__": path})
    sys.modules["vllm"] = sys.modules[path] = types.ModuleType(path)
    sys.modules[path].ncclUniqueId = kind

    store = dist.TCPStore("127.0.0.1", port, world_size=2, is_master=rank == 0, use_libuv=False)
    if rank == 0:
        store.set("broadcast_from/0/0", pickle.dumps(kind.from_buffer_copy(nccl_double.new_id())))
    unique_id = pickle.loads(store.get("broadcast_from/0/0"))
    assert type(unique_id) is kind
    communicator = Communicator(gpu, unique_id, rank, 2)
    communicator.barrier()
    return communicator


def main(kind: str, rank: int, port: int) -> None:
    gpu = Gpu(1)
    communicator = {"torch": join_as_torch, "vllm": join_as_vllm}[kind](gpu, rank, port)
    numbers = Tensor(gpu, torch.int32, [3]).write(struct.pack("<3i", 1, 1, 1))
    communicator.all_reduce(numbers)
    communicator.broadcast(Tensor(gpu, torch.uint8, [5]).write(b"hello"), rank)
    print(*struct.unpack("<3i", numbers.read()), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
