"""torch's rank of the broadcast that gpu-check times. rank.go is Muster's, and has the orders and answers.

With the argument "cpu" it uses gloo and host memory, which lets a machine without a GPU test it.
"""

import json
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

ANSWER_FD = 3


def answer(value: object) -> None:
    os.write(ANSWER_FD, json.dumps(value).encode() + b"\n")


def loaded_nccl() -> str:
    maps = Path("/proc/self/maps").read_text().splitlines()
    return next((line.split(maxsplit=5)[5] for line in maps if "/libnccl.so" in line), "")


def settle(device: torch.device) -> None:
    """Waits for the GPU, since torch's calls only queue work and Muster's return when it is done."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def meet(device: torch.device) -> None:
    settle(device)
    dist.barrier(device_ids=[device.index] if device.type == "cuda" else None)
    settle(device)


def play(tensor: torch.Tensor, number: int) -> float:
    wanted = torch.arange(len(tensor), dtype=torch.int64, device=tensor.device).add_((number + 1) << 32)
    if dist.get_rank() == 0:
        tensor.copy_(wanted)
    meet(tensor.device)
    start = time.perf_counter()
    dist.broadcast(tensor, 0)
    settle(tensor.device)
    took = time.perf_counter() - start
    meet(tensor.device)
    if not torch.equal(tensor, wanted):
        raise SystemExit(f"the wrong bytes arrived in round {number}")
    return took


def main() -> None:
    seat = json.loads(sys.stdin.readline())
    on_gpu = sys.argv[1:] != ["cpu"]
    device = torch.device("cuda", seat["GPU"]) if on_gpu else torch.device("cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    # The parent hosts the store, since torch's own would listen on every interface.
    os.environ["TORCHELASTIC_USE_AGENT_STORE"] = "True"
    dist.init_process_group("nccl" if on_gpu else "gloo", init_method=f"tcp://{seat['Master']}", rank=seat["Rank"], world_size=2)
    tensor = torch.zeros(seat["Size"] // 8, dtype=torch.int64, device=device)
    meet(device)
    answer({"Backend": dist.get_backend(), "Library": loaded_nccl()})
    for line in sys.stdin:
        answer(play(tensor, int(line)))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
