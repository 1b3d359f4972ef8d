"""One end's memory in a transfer of KV cache, as in party/pool.go."""

import mmap
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray
from orders import Seat


def huge_pages(size: int) -> mmap.mmap:
    """Returns the kind of memory that Muster allocates."""
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    pages.madvise(mmap.MADV_HUGEPAGE)
    return pages


class Pool:
    def allocate(self, seat: Seat, tensors: int, blocks: int, block_bytes: int, **_: Any) -> None:
        self.seat, self.block_bytes = seat, block_bytes
        self.memory = np.frombuffer(huge_pages(tensors * blocks * block_bytes), np.uint8).reshape(tensors, blocks, block_bytes)
        self.address: int = self.memory.ctypes.data
        for tensor in self.memory.view(np.uint64):
            tensor[:] = np.random.default_rng().integers(1 << 63, size=tensor.shape)

    def indices(self, blocks: list[int]) -> NDArray[np.int32]:
        """Numbers the request's pieces among all, tensor by tensor."""
        tensors, count, _ = self.memory.shape
        return np.ravel(np.arange(tensors)[:, None] * count + np.array(blocks)).astype(np.int32)

    def prepare(self, **request: list[int]) -> None:
        self.memory += 1
        self.source, self.target = self.indices(request["from"]), self.indices(request["to"])

    def sum(self) -> int:
        pieces, total = self.memory.reshape(-1, self.block_bytes), 0
        for index in self.target if self.seat.rank else self.source:
            total = zlib.crc32(pieces[index], total)
        return total
