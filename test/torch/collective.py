"""One of Gloo's ranks, for the tests of collective_test.go.

collective.py FOLDER PORT RANK SIZE

It plays the cases of FOLDER/cases.json on FOLDER/DTYPE.RANK, and writes to FOLDER/results.RANK the
SHA-256 of each result, or null where Gloo has no such operation.
"""

import hashlib
import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist

DTYPES = {
    "BOOL": torch.bool,
    "U8": torch.uint8,
    "I8": torch.int8,
    "I16": torch.int16,
    "I32": torch.int32,
    "I64": torch.int64,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F32": torch.float32,
    "F64": torch.float64,
}
REDUCTIONS = {
    "sum": dist.ReduceOp.SUM,
    "product": dist.ReduceOp.PRODUCT,
    "min": dist.ReduceOp.MIN,
    "max": dist.ReduceOp.MAX,
    "average": dist.ReduceOp.AVG,
}
ROOT = 1


def play(operation: str, reduction: str, tensor: torch.Tensor) -> torch.Tensor:
    rank, size = dist.get_rank(), dist.get_world_size()
    result = tensor
    if operation == "broadcast":
        dist.broadcast(tensor, ROOT)
    elif operation == "all-reduce":
        dist.all_reduce(tensor, REDUCTIONS[reduction])
    elif operation == "reduce":
        dist.reduce(tensor, ROOT, REDUCTIONS[reduction])
        result = tensor if rank == ROOT else tensor[:0]  # Gloo uses the others' as scratch.
    elif operation == "all-gather":
        result = tensor.new_empty(len(tensor) * size)
        dist.all_gather(list(result.chunk(size)), tensor)
    elif operation == "reduce-scatter":
        result = tensor.new_empty(len(tensor) // size)
        dist.reduce_scatter(result, list(tensor.chunk(size)), REDUCTIONS[reduction])
    else:
        result = torch.empty_like(tensor)
        for work in [dist.isend(tensor, (rank + 1) % size), dist.irecv(result, (rank - 1) % size)]:
            work.wait()
    return result


def main(folder: Path, port: int, rank: int, size: int) -> None:
    dist.init_process_group("gloo", init_method=f"tcp://127.0.0.1:{port}", rank=rank, world_size=size)
    digests = []
    for case in json.loads((folder / "cases.json").read_text()):
        data = bytearray((folder / f"{case['DType']}.{rank}").read_bytes()[: case["Bytes"]])
        try:
            result = play(case["Operation"], case["Reduction"], torch.frombuffer(data, dtype=DTYPES[case["DType"]]))
        except (RuntimeError, ValueError) as refusal:
            print(case, refusal)
            digests.append(None)
            continue
        copy = bytearray(result.nbytes)
        if copy:
            torch.frombuffer(copy, dtype=result.dtype).copy_(result)
        digests.append(hashlib.sha256(copy).hexdigest())
    (folder / f"results.{rank}").write_text(json.dumps(digests))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
