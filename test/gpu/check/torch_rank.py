"""The torch rank of gpu-check's group of two. torch.go is the other, and makes the same calls.

With the argument "describe" it only prints which NCCL there is, as JSON.
"""

import json
import os
import sys
from pathlib import Path

COUNT = 1 << 18


def describe() -> dict[str, str]:
    wheels = (Path(folder, "nvidia/nccl/lib/libnccl.so.2") for folder in sys.path)
    found = {"wheel": next((str(path) for path in wheels if path.exists()), "")}
    try:
        import torch
    except ImportError as error:
        return found | {"unfit": f"{sys.executable} cannot import torch: {error}"}
    found["usable"] = torch.__version__ if torch.cuda.is_available() and sys.version_info >= (3, 10) else ""
    if not (torch.cuda.is_available() and torch.distributed.is_nccl_available()):
        return found | {"unfit": f"torch {torch.__version__} has no GPU or no NCCL"}
    for line in Path("/proc/self/maps").read_text().splitlines():
        if "/libnccl.so" in line:
            return found | {"torch": torch.__version__, "library": line.split(maxsplit=5)[5]}
    return found | {"unfit": f"torch {torch.__version__} has NCCL built in, where no other program can load it"}


def take_part() -> None:
    import torch
    import torch.distributed as dist

    rank = int(os.environ["RANK"])
    gpu = torch.device("cuda", 0)

    def ramp(factor: int) -> torch.Tensor:
        return torch.arange(COUNT, dtype=torch.float32, device=gpu) * factor

    def expect(call: str, got: torch.Tensor, factor: int) -> None:
        if not torch.equal(got, ramp(factor)):
            raise SystemExit(f"{call} gave torch the wrong values")

    # With a device_id torch starts NCCL at once, and without one in the first collective.
    dist.init_process_group("nccl", device_id=gpu if rank == 0 else None)
    dist.barrier(device_ids=[0])
    for root in range(2):
        dist.broadcast(tensor := ramp(rank + 1), root)
        expect("broadcast", tensor, root + 1)
    dist.all_reduce(tensor := ramp(rank + 1))
    expect("all_reduce", tensor, 3)
    for work in dist.batch_isend_irecv([dist.P2POp(dist.isend, ramp(rank + 1), 1 - rank), dist.P2POp(dist.irecv, tensor, 1 - rank)]):
        work.wait()
    expect("batch_isend_irecv", tensor, 2 - rank)
    dist.barrier(device_ids=[0])
    dist.destroy_process_group()


if __name__ == "__main__":
    if sys.argv[1:] == ["describe"]:
        print(json.dumps(describe()))
    else:
        take_part()
