"""A torch back end for tests, in place of the ProcessGroupNCCL that CPU torch lacks.

torch hands it a store, with all the prefixes that the real one would get. It swaps NCCL's id there, and
moves bytes through the test doubles of libnccl and libcuda. That the last part of the key is "0" is
read from ProcessGroupNCCL's source: nothing here can prove it.
"""

import ctypes
import functools
import math
import time
from ctypes import byref, c_int, c_size_t, c_void_p
from datetime import timedelta

import torch
import torch.distributed as dist

NAME = "nccl_double"
SUM, NOT_READY = 0, 600
TYPES = {
    torch.int8: 0,
    torch.uint8: 1,
    torch.bool: 1,
    torch.float8_e4m3fn: 1,
    torch.int32: 2,
    torch.int64: 4,
    torch.float16: 6,
    torch.float32: 7,
    torch.float64: 8,
    torch.bfloat16: 9,
}

library = functools.cache(ctypes.CDLL)


def call(function: str, *arguments: object) -> None:
    result = getattr(library("libnccl.so.2" if function.startswith("nccl") else "libcuda.so.1"), function)(*arguments)
    if result != 0:
        raise RuntimeError(f"{function} gave {result}")


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_byte * 128)]


class Gpu:
    """One GPU of the double, for the calling thread."""

    def __init__(self, ordinal: int) -> None:
        context, self.stream, self.event = c_void_p(), c_void_p(), c_void_p()
        call("cuInit", 0)
        call("cuDevicePrimaryCtxRetain", byref(context), ordinal)
        call("cuCtxSetCurrent", context)
        call("cuStreamCreate", byref(self.stream), 1)
        call("cuEventCreate", byref(self.event), 0)
        dist.Backend.register_backend(NAME, functools.partial(Group, self), devices=["cuda"])

    def copy(self, to: object, source: object, size: int) -> None:
        call("cuMemcpyAsync", to, source, c_size_t(size), self.stream)
        call("cuStreamSynchronize", self.stream)


class Tensor:
    """Device memory."""

    def __init__(self, gpu: Gpu, dtype: torch.dtype, shape: list[int]) -> None:
        self.gpu, self.dtype, self.shape = gpu, dtype, shape
        self.count = math.prod(shape)
        self.size = self.count * dtype.itemsize
        self.pointer = c_void_p()
        if self.size:
            call("cuMemAlloc_v2", byref(self.pointer), c_size_t(self.size))

    def write(self, data: bytes) -> "Tensor":
        assert len(data) == self.size
        if data:
            self.gpu.copy(self.pointer, data, self.size)
        return self

    def read(self) -> bytes:
        data = ctypes.create_string_buffer(self.size)
        if self.size:
            self.gpu.copy(data, self.pointer, self.size)
        return data.raw


def new_id() -> UniqueId:
    made = UniqueId()
    call("ncclGetUniqueId", byref(made))
    return made


class Communicator:
    def __init__(self, gpu: Gpu, unique_id: UniqueId, rank: int, size: int) -> None:
        self.gpu, self.handle = gpu, c_void_p()
        call("ncclCommInitRank", byref(self.handle), size, unique_id, rank)

    def broadcast(self, tensor: Tensor, root: int) -> None:
        if tensor.count:  # NCCL drops an empty collective.
            self.run("ncclBroadcast", tensor, root)

    def all_reduce(self, tensor: Tensor) -> None:
        self.run("ncclAllReduce", tensor, SUM)

    def barrier(self) -> None:
        self.all_reduce(Tensor(self.gpu, torch.float32, [1]).write(bytes(4)))

    def run(self, function: str, tensor: Tensor, last: int) -> None:
        """A kernel whose peer is gone never ends. So this watches for errors, and aborts, as torch's watchdog does."""
        call(function, tensor.pointer, tensor.pointer, c_size_t(tensor.count), TYPES[tensor.dtype], last, self.handle, self.gpu.stream)
        call("cuEventRecord", self.gpu.event, self.gpu.stream)
        while library("libcuda.so.1").cuEventQuery(self.gpu.event) == NOT_READY and not self.state():
            time.sleep(0.001)
        if result := self.state():
            call("ncclCommAbort", self.handle)
            self.handle = None
            raise RuntimeError(f"{function} ended with {result}")

    def state(self) -> int:
        result = c_int()
        call("ncclCommGetAsyncError", self.handle, byref(result))
        return result.value


class Group(dist.ProcessGroup):
    """As in ProcessGroupNCCL, the communicator is made when it is first needed."""

    def __init__(self, gpu: Gpu, store: dist.Store, rank: int, size: int, _timeout: timedelta) -> None:
        super().__init__(rank, size)
        self.gpu, self.given_store, self.made = gpu, store, None

    def getBackendName(self) -> str:
        return NAME

    def getGroupName(self) -> str:
        return self.given_name

    def setGroupName(self, name: str) -> None:
        self.given_name = name

    def nccl(self) -> Communicator:
        if self.made is None:
            if self.rank() == 0:
                self.given_store.set("0", bytes(new_id()))
            self.made = Communicator(self.gpu, UniqueId.from_buffer_copy(self.given_store.get("0")), self.rank(), self.size())
        return self.made

    def destroy(self) -> None:
        if self.made is not None and self.made.handle is not None:
            call("ncclCommDestroy", self.made.handle)
        self.given_store = None
        dist.destroy_process_group(self)
