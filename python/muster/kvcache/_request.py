"""What a transfer is told: peers, blocks and layers."""

from __future__ import annotations

import ctypes
import operator
import struct
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from .. import _worker
from .._endpoint import Address
from .._errors import InvalidError
from .._tensor import Tensor, is_numpy, is_torch


@dataclass(frozen=True)
class Peer:
    """Names an engine. It is plain data, to be passed in messages."""

    id: str
    addresses: Sequence[Address] = ()
    """Tried in order. None is needed for a peer that is linked, whichever end dialled."""

    def __post_init__(self) -> None:
        if not isinstance(self.addresses, (list, tuple)) or not all(isinstance(each, Address) for each in self.addresses):
            raise InvalidError(f'addresses must be a list such as [muster.Address("host:port")]; got {self.addresses!r}')
        object.__setattr__(self, "addresses", tuple(self.addresses))

    def _as_argument(self) -> dict[str, Any]:
        return vars(self)


AnyPeer: TypeAlias = Peer | _worker.Peer
Peers: TypeAlias = AnyPeer | Sequence[AnyPeer | None]
"""The ranks of the other end in order, or its only one. Those that this rank does not need may be None."""

BlockList: TypeAlias = Sequence[int] | Tensor
Blocks: TypeAlias = BlockList | Literal["whole"]


def is_whole(blocks: Blocks) -> bool:
    return isinstance(blocks, str) and blocks == "whole"


def packed(name: str, blocks: BlockList) -> bytes:
    """Returns block numbers as 64-bit integers, since a long list is slow as JSON."""
    if is_numpy(blocks) or is_torch(blocks):
        tensor: Any = blocks
        if tensor.ndim != 1 or (len(tensor) and "int" not in str(tensor.dtype)):
            raise InvalidError(f"{name} must have one dimension, of integers; got shape {tuple(tensor.shape)} of {tensor.dtype}")
        if is_numpy(tensor):
            return bytes(tensor.astype("int64", copy=False).tobytes())
        try:
            tensor = tensor.to("cpu", sys.modules["torch"].int64).contiguous()
            if type(tensor) is not sys.modules["torch"].Tensor:  # A subclass may have no memory.
                return packed(name, tensor.tolist())
        except RuntimeError as error:
            raise InvalidError(f"{name}: {error}") from None
        return ctypes.string_at(tensor.data_ptr(), tensor.nbytes)
    if not isinstance(blocks, Sequence) or isinstance(blocks, (str, bytes, bytearray)):
        raise InvalidError(f"{name} must be a list, an array or a tensor of block numbers, not a {type(blocks).__name__}")
    try:
        return struct.pack(f"{len(blocks)}q", *blocks)
    except (struct.error, TypeError) as error:
        raise InvalidError(f"{name} must hold block numbers: {error}") from None


def integer(value: Any) -> int | None:
    """Takes numpy's and torch's too."""
    try:
        return operator.index(value)
    except TypeError:
        return None


def span(name: str, layers: int | range | None) -> dict[str, int] | None:
    """Returns layers as Go counts them."""
    if layers is None:
        return None
    if isinstance(layers, range):
        if layers and layers.step == 1:
            return {"first": layers.start, "count": layers.stop - layers.start}
    elif (layer := integer(layers)) is not None:
        return {"first": layer, "count": 1}
    raise InvalidError(f"{name} must be a layer's number, or a range of them that is not empty and has a step of 1; got {layers!r}")
