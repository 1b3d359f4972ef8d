import gc
import mmap
import warnings
import weakref

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import muster
from muster import _tensor, weights


def quietly(make):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return make()


def freed():
    tensor = torch.ones(4)
    tensor.untyped_storage().resize_(0)
    return tensor


def fake():
    with FakeTensorMode():
        return torch.ones(2)


REFUSED = {
    "list": (lambda: [1.0], "it is a list"),
    "numpy scalar": (lambda: np.float32(1), "it is a float32"),
    "complex128": (lambda: torch.ones(2, dtype=torch.complex128), "dtype complex128"),
    "objects": (lambda: np.array([None]), "dtype object"),
    "text": (lambda: np.array(["a"]), "dtype <U1"),
    "records": (lambda: np.zeros(2, "i4,i4"), "not supported"),
    "byte-swapped": (lambda: np.zeros(2, ">f4"), "byte-swapped"),
    "masked": (lambda: np.ma.zeros(2), "mask"),
    "meta": (lambda: torch.ones(2, device="meta"), "device meta"),
    "transposed": (lambda: torch.ones(2, 3).T, r"shape \(3, 2\) has strides \(1, 3\)"),
    "expanded": (lambda: torch.ones(1).expand(4), "not contiguous"),
    "channels last": (lambda: torch.ones(2, 3, 4, 5).to(memory_format=torch.channels_last), "not contiguous"),
    "reversed": (lambda: np.zeros(4)[::-1], "not contiguous"),
    "fortran": (lambda: np.zeros((2, 3), order="F"), "not contiguous"),
    "sparse": (lambda: torch.ones(2).to_sparse(), "sparse_coo"),
    "nested": (lambda: torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]), "nested"),
    "quantized": (lambda: torch.quantize_per_tensor(torch.ones(2), 1, 0, torch.qint8), "qint8"),
    "conjugated": (lambda: torch.ones(2, dtype=torch.complex64).conj(), "resolve_conj"),
    "negated": (lambda: torch.ones(1, dtype=torch.complex64).conj().imag, "resolve_neg"),
    "lazy": (torch.nn.UninitializedParameter, "no memory"),
    "freed": (freed, "freed or shrunk"),
    "fake": (fake, "FakeTensor has no memory"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_tensor_that_cannot_be_moved_is_refused_by_name(open_endpoint, kind):
    make, why = REFUSED[kind]
    endpoint, tensors = open_endpoint(), {"good": np.zeros(2), "layer.bad": quietly(make)}
    for use in endpoint.share, lambda given: weights.publish(endpoint, 1, given), lambda given: weights.Receiver(endpoint, given):
        with pytest.raises(muster.InvalidError, match=f'tensor "layer.bad": .*{why}'):
            use(tensors)


@pytest.mark.parametrize("wrap", [lambda array: array, torch.from_numpy])
def test_read_only_memory_is_read_but_never_written(open_endpoint, wrap):
    endpoint, frozen = open_endpoint(), np.frombuffer(mmap.mmap(-1, 4096, prot=mmap.PROT_READ), np.uint8)
    tensors = {"frozen": quietly(lambda: wrap(frozen))}
    ticket = endpoint.share(tensors).ticket
    assert endpoint.read(ticket, into={"frozen": torch.from_numpy(np.ones(4096, np.uint8))})["frozen"].sum() == 0
    for write in lambda: endpoint.read(ticket, into=tensors), lambda: weights.Receiver(endpoint, tensors):
        with pytest.raises(muster.InvalidError, match=r'tensor "frozen": .*read-only'):
            write()


def test_every_dtype_keeps_its_bits(open_endpoint):
    endpoint, bits = open_endpoint(), torch.arange(48, dtype=torch.uint8).reshape(2, 24)
    batch = {name: (bits % 2 if name == "bool" else bits).view(getattr(torch, name)) for name in _tensor.DTYPES}
    batch |= {f"numpy {name}": batch[name].numpy() for name in _tensor.DTYPES if hasattr(np, name)}
    for name, copy in endpoint.read(endpoint.share(batch).ticket).items():
        assert (type(copy), copy.dtype, copy.shape) == (type(batch[name]), batch[name].dtype, batch[name].shape)
        assert torch.equal(torch.as_tensor(copy).view(torch.uint8), bits % 2 if name.endswith("bool") else bits)


def test_scalars_slices_and_empty_tensors_are_taken(open_endpoint):
    def batch(value):
        return {"scalar": torch.tensor(value), "rows": torch.full((4, 2), value)[1:3], "none": torch.ones(0, 3), "array": np.array(value)}

    endpoint, model = open_endpoint(), batch(0.0)
    weights.Receiver(endpoint, model).load(weights.publish(endpoint, 1, batch(7.0)).offer)
    for arrived in model, endpoint.read(endpoint.share(batch(7.0)).ticket):
        assert {name: each.tolist() for name, each in arrived.items()} == {name: each.tolist() for name, each in batch(7.0).items()}
    assert model["rows"]._base.tolist() == [[0, 0], [7, 7], [7, 7], [0, 0]]


@pytest.mark.parametrize("zeros", [np.zeros, torch.zeros])
def test_no_copy_is_taken(open_endpoint, zeros):
    endpoint, tensor = open_endpoint(), zeros(4)
    ticket = endpoint.share({"t": tensor}).ticket
    tensor += 3
    assert endpoint.read(ticket)["t"].tolist() == [3] * 4


USES = {
    "share": lambda endpoint, tensors: endpoint.share(tensors),
    "publication": lambda endpoint, tensors: weights.publish(endpoint, 1, tensors),
    "receiver": weights.Receiver,
}


@pytest.mark.parametrize("use", USES)
def test_memory_lives_exactly_as_long_as_it_is_registered(open_endpoint, use):
    endpoint, array, parameter = open_endpoint(), np.ones(4), torch.nn.Parameter(torch.ones(4))
    memory = [weakref.ref(array), weakref.ref(parameter.untyped_storage())]
    USES[use](endpoint, {"array": array, "parameter": parameter})
    parameter.data = torch.zeros(4)
    del array, parameter
    gc.collect()
    assert all(each() is not None for each in memory)
    endpoint.close()
    gc.collect()
    assert all(each() is None for each in memory)


def test_a_background_call_keeps_its_tensors(form_group):
    sender, receiver = form_group(2)
    array, arrived = np.full(1 << 20, 5.0), np.zeros(1 << 20)
    alive = weakref.ref(array)
    sender.start_send(array, 1)
    del array
    gc.collect()
    assert alive() is not None
    receiver.receive(arrived, 0)
    assert (arrived == 5).all()
