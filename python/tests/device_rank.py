"""One of the two ranks of test_device.py, on the doubles of CUDA and NCCL. The host faults if it touches their device memory."""

import contextlib
import ctypes
import mmap
import sys
from ctypes import byref, c_size_t, c_void_p

import numpy as np
import pytest
from parties import endpoint_named, join

import muster
from muster import weights

COUNT = 1 << 18
driver = ctypes.CDLL("libcuda.so.1")


def call(name, *args):
    assert getattr(driver, name)(*args) == 0, name


def made_by(name, *args):
    call(name, byref(result := c_void_p()), *args)
    return result


call("cuInit", 0)
call("cuCtxSetCurrent", made_by("cuDevicePrimaryCtxRetain", 0))
stream = made_by("cuStreamCreate", 1)
gate = np.frombuffer(mmap.mmap(-1, 4096), np.uint32)
call("cuMemHostRegister_v2", c_void_p(gate.ctypes.data), c_size_t(gate.nbytes), 3)


class Array:
    """Bytes on the GPU, as CuPy would describe them."""

    def __init__(self, value, **interface):
        self.pointer = made_by("cuMemAlloc_v2", c_size_t(COUNT))
        described = {"version": 3, "data": (self.pointer.value, False), "shape": (COUNT,), "typestr": "|u1", "stream": stream.value}
        self.__cuda_array_interface__ = described | interface
        self.fill(value)
        call("cuStreamSynchronize", stream)

    def fill(self, value):
        call("cuMemsetD8Async", self.pointer, value, c_size_t(COUNT), stream)

    def values(self):
        host = np.zeros(COUNT, np.uint8)
        call("cuMemcpyAsync", c_void_p(host.ctypes.data), self.pointer, c_size_t(COUNT), stream)
        call("cuStreamSynchronize", stream)
        return set(host.tolist())


@contextlib.contextmanager
def held():
    """Keeps what is queued on the stream within the block from running before its end."""
    gate[0] = 0
    call("cuStreamWaitValue32_v2", stream, made_by("cuMemHostGetDevicePointer_v2", c_void_p(gate.ctypes.data), 0), 1, 1)
    try:
        yield
    finally:
        gate[0] = 1


def collectives_wait_for_the_stream(master, rank, backend):
    with join(master, rank, 2, backends=[backend], name=backend) as group:
        assert group.backend == backend
        array = Array(0)
        with held():
            array.fill(rank + 1)
            reducing = group.start_all_reduce(array)
            with pytest.raises(muster.TimeoutError):
                reducing.result(0.2)
        reducing.result()
        assert array.values() == {3}
        group.barrier()


def weights_and_shares_wait_for_the_stream():
    endpoint, trained, live = endpoint_named("both"), {"w": Array(0)}, {"w": Array(0)}
    receiver = weights.Receiver(endpoint, live)
    with held():
        trained["w"].fill(7)
        for early in endpoint.share, weights.digest, lambda given, timeout: weights.publish(endpoint, 1, given, timeout=timeout):
            with pytest.raises(muster.TimeoutError):
                early(trained, timeout=0.1)
    receiver.stage(weights.publish(endpoint, 1, trained).offer)
    ticket = endpoint.share(trained).ticket
    assert (endpoint.read(ticket)["w"] == 7).all()
    with held():
        with pytest.raises(muster.TimeoutError):
            receiver.commit(timeout=0.1)
        (copy := live["w"]).fill(1)
        reading = endpoint.start_read(ticket, into={"w": copy})
        with pytest.raises(muster.TimeoutError):
            reading.result(0.1)
    reading.result()
    assert copy.values() == {7}
    copy.fill(2)
    assert receiver.commit() == 1 and live["w"].values() == {7}


def wrong_arrays_are_refused_by_name():
    endpoint = endpoint_named("wrong")
    for why, interface in {
        "not contiguous": {"shape": (4,), "strides": (2,)},
        "dtype <c16": {"typestr": "<c16"},
        "read-only": {"data": (4096, True)},
        "GPU 0": {"shape": (1 << 30,)},
    }.items():
        with pytest.raises(muster.InvalidError, match=f'tensor "w": .*{why}'):
            weights.Receiver(endpoint, {"w": Array(0, **interface)})


if __name__ == "__main__":
    weights_and_shares_wait_for_the_stream()
    wrong_arrays_are_refused_by_name()
    for backend, master in zip(["shm", "nccl"], sys.argv[2:], strict=True):
        collectives_wait_for_the_stream(master, int(sys.argv[1]), backend)
