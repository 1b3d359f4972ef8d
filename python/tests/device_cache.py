"""The KV cache's part of test_device.py, which runs it on the double of CUDA."""

import pytest
from device_rank import COUNT, Array, held
from parties import endpoint_named

import muster
from muster import kvcache

layout = kvcache.Layout.mla(layers=2, latent_dim=COUNT, block_tokens=1, dtype="uint8", blocks=1)
prefill, decode = (kvcache.Engine(role, id=role, endpoint=endpoint_named(role)) for role in ("prefill", "decode"))
source, target = (engine.register(layout, [Array(0), Array(0)]) for engine in (prefill, decode))
on_host = decode.allocate(layout, numpy=True)


def assert_waits(future):
    with pytest.raises(muster.TimeoutError):
        future.result(0.1)


arrival = on_host.expect("layers", [0], prefill.peer)
with source.push("layers", [0], decode.peer) as departure:
    with held():
        for layer, tensor in enumerate(source.tensors):
            tensor.fill(layer + 1)
            departure.write(layer)
        assert_waits(arrival)
    muster.get([arrival, departure])
assert [set(tensor.flat) for tensor in on_host.tensors] == [{1}, {2}]

with held(), pytest.raises(muster.TimeoutError):
    source.share("key", [0], timeout=0.1)
source.share("key", [0])

with held():
    target.tensors[1].fill(9)
    arrival = target.pull_from("late", [0], prefill.peer, "key")
    assert_waits(arrival)
arrival.wait()
assert [tensor.values() for tensor in target.tensors] == [{1}, {2}]

with pytest.raises(muster.InvalidError, match=r'"latent of layer 1": it is not on the device of "latent of layer 0"'):
    decode.register(layout, [Array(0), on_host.tensors[0]])
