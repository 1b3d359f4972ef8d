"""Which slices of a model's tensors a process's own tensors hold."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from ._errors import InvalidError
from ._tensor import Tensor, refusal


@dataclass(frozen=True)
class Shard:
    """A slice of one of the model's tensors, which both sides know by name and shape. Without start and size it is the whole."""

    name: str
    shape: Sequence[int]
    _: KW_ONLY
    start: Sequence[int] | None = None
    size: Sequence[int] | None = None
    at: Sequence[int] | None = None
    """The index in this process's tensor at which the slice starts. That may have more dimensions in front, as stacked experts do."""

    def _as_argument(self) -> dict[str, Any]:
        return vars(self)


@dataclass(frozen=True, eq=False)
class Sharded:
    """Stands for a tensor in a dict of weights, and says which shards it holds. Elements in no shard are left alone."""

    tensor: Tensor
    shards: Shard | Sequence[Shard]
    _: KW_ONLY
    dim: int | None = None
    """If given, the shards are joined along this dimension, as in a fused QKV projection, and fill the tensor."""


def split(name: str, shape: Sequence[int], *, dim: int, index: int, count: int) -> Shard:
    """Returns the index-th of count slices along a dimension. As with torch.chunk, the last may be smaller or empty."""
    whole = isinstance(shape, Sequence) and all(hasattr(n, "__index__") for n in (*shape, dim, index, count))
    if not whole or not -len(shape) <= dim < len(shape) or not 0 <= index < count:
        raise InvalidError(f'"{name}" of shape {shape} has no slice {index} of {count} in dimension {dim}')
    start, size, taken = [0] * len(shape), list(shape), _chunk(range(shape[dim]), index, count)
    start[dim], size[dim] = taken.start, len(taken)
    return Shard(name, tuple(shape), start=tuple(start), size=tuple(size))


def is_dtensor(value: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(value, getattr(module, "DTensor", ()))


def local_of(dtensor: Any) -> Tensor:
    with sys.modules["torch"].no_grad():  # Or else it is a new view each time.
        return dtensor.to_local()


def shards_of(name: str, dtensor: Any) -> list[Shard]:
    """Returns what this rank holds of a DTensor, which is nothing if it is not in the mesh or its share is empty."""
    mesh, shape = dtensor.device_mesh, tuple(dtensor.shape)
    coordinate = mesh.get_coordinate()
    if coordinate is None:
        return []
    held = [[range(n)] for n in shape]  # For each dimension, the runs of the whole tensor's indices, in local order.
    for axis, placement in enumerate(dtensor.placements):
        if placement.is_replicate():
            continue
        if type(placement).__name__ not in ("Shard", "_StridedShard"):
            raise refusal(name, f"its placement {placement!r} is not a slice of the tensor; redistribute it to Shard or Replicate")
        runs = held[placement.dim]
        # A strided shard, as FSDP has over tensor parallelism, takes its chunk from each of several stripes.
        stripes, local = getattr(placement, "split_factor", 1), range(sum(map(len, runs)))
        chunks = [_chunk(_chunk(local, stripe, stripes), coordinate[axis], mesh.size(axis)) for stripe in range(stripes)]
        held[placement.dim] = [run for chunk in chunks for run in _select(runs, chunk)]
    expected, found = tuple(sum(map(len, runs)) for runs in held), tuple(local_of(dtensor).shape)
    if found != expected and (math.prod(found) or math.prod(expected)):
        raise refusal(name, f"its local shape is {found}, but {dtensor.placements} of {shape} gives {expected}; describe it with Sharded")
    placed = [list(zip(runs, itertools.accumulate(map(len, runs), initial=0), strict=False)) for runs in held]
    return [
        Shard(name, shape, start=[run.start for run, _ in box], size=[len(run) for run, _ in box], at=[at for _, at in box])
        for box in itertools.product(*placed)
    ]


def _chunk(indices: range, index: int, count: int) -> range:
    each = -(-len(indices) // count)
    return indices[each * index : each * (index + 1)]


def _select(runs: list[range], wanted: range) -> list[range]:
    """Slices the runs as if they were joined."""
    starts = itertools.accumulate(map(len, runs), initial=0)
    slices = (run[max(wanted.start - at, 0) : max(wanted.stop - at, 0)] for run, at in zip(runs, starts, strict=False))
    return [run for run in slices if run]
