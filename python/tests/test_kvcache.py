"""Transfers between two engines of this process. test_kvcache_processes.py has those that need more."""

import asyncio
import dataclasses
import gc
import pickle
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch

import muster
from muster import kvcache
from muster.kvcache import Geometry, Layout

GEOMETRY = Geometry(layers=3, heads=4, head_dim=8, block_tokens=16, dtype=np.float32)
LAYOUT = Layout.fastdeploy(GEOMETRY, 10)
SHAPE = (10, 4, 16, 8)


@pytest.fixture
def start_engine():
    endpoints = []

    def start(role, id=None, **options):
        endpoints.append(muster.Endpoint(key=b"k" * 32, listen="127.0.0.1:0", **options))
        return kvcache.Engine(role, id=id or role, endpoint=endpoints[-1])

    yield start
    for endpoint in endpoints:
        endpoint.close()


@pytest.fixture
def prefill(start_engine):
    return start_engine("prefill")


@pytest.fixture
def decode(start_engine):
    return start_engine("decode")


@pytest.fixture
def source(prefill):
    return prefill.register(LAYOUT, list(noise(6, *SHAPE)))


@pytest.fixture
def target(decode):
    return decode.allocate(LAYOUT, numpy=True)


def noise(*shape):
    return np.random.default_rng(7).random(shape, dtype=np.float32) + 1


def assert_moved(source, theirs, target, ours, tensors=slice(None)):
    """All else in the target must still be zeros."""
    want = np.zeros_like(np.stack(target.tensors))
    want[tensors, ours] = np.stack(source.tensors)[tensors, theirs]
    np.testing.assert_array_equal(np.stack(target.tensors), want)


@pytest.mark.parametrize("backend", ["shm", "tcp"])
def test_tokens_land_in_their_blocks_and_nowhere_else(start_engine, backend):
    prefill, decode = start_engine("prefill", backends=[backend]), start_engine("decode")
    geometry = dataclasses.replace(GEOMETRY, dtype=torch.bfloat16)
    sent, landed = torch.rand(6, *SHAPE).bfloat16(), torch.full((6, *SHAPE), -1.0).bfloat16()
    source, target = prefill.register(Layout(geometry, 10), list(sent)), decode.register(Layout(geometry, 10), list(landed))

    sending = source.start_send("r", [0, 5, 1], decode.peer, tokens=40)
    result = target.receive("r", [7, 2, 9], prefill.peer, tokens=40)

    want = torch.full_like(landed, -1)
    want[:, [7, 2]], want[:, 9, :, :8] = sent[:, [0, 5]], sent[:, 1, :, :8]
    assert torch.equal(landed, want)
    assert (result.backend, result.bytes) == (backend, 6 * 40 * 4 * 8 * 2)
    assert sending.result().bytes == result.bytes
    assert source.held == target.held == 0


@pytest.mark.parametrize(
    "blocks",
    [
        (8, 6, 4),
        range(8, 2, -2),
        np.array([8, 6, 4], np.uint8),
        np.arange(10)[8:2:-2],
        torch.tensor([8, 0, 6, 0, 4], dtype=torch.int32)[::2],
    ],
    ids=["tuple", "range", "narrow array", "strided array", "strided tensor"],
)
def test_blocks_may_be_any_list_of_integers(prefill, decode, source, target, blocks):
    receiving = target.start_receive("r", blocks, prefill.peer)
    source.send("r", [0, 1, 2], decode.peer)
    receiving.result()
    assert_moved(source, [0, 1, 2], target, [8, 6, 4])


def test_a_request_may_list_a_hundred_thousand_blocks(prefill, decode):
    count = 100_000
    layout = Layout.mla(layers=1, latent_dim=1, block_tokens=1, dtype="int64", blocks=count)
    source, target = prefill.register(layout, [np.arange(count)]), decode.allocate(layout)
    order = torch.randperm(count)
    with target.expect("r", "whole", prefill.peer) as arrival:
        source.send("r", order, decode.peer)
        arrival.wait()
    assert torch.equal(target.tensors[0].flatten(), order)


def test_a_push_moves_layers_as_they_are_written(prefill, decode, source, target):
    arrival = target.expect("r", [3], prefill.peer)
    departure = source.push("r", [4], decode.peer)
    departure.write(2)
    while not target.tensors[5][3].all():
        assert not arrival.done()
    assert not np.stack(target.tensors[:4]).any()
    with pytest.raises(muster.InvalidError, match="layer 2 was written twice"):
        departure.write(range(1, 3))
    source.tensors[0][4] = 5  # It has not been written, so it may still change.
    departure.write()

    async def both():
        return await asyncio.gather(arrival, departure)

    assert [result.bytes for result in asyncio.run(both())] == [6 * 2048] * 2
    assert_moved(source, [4], target, [3])


def test_an_offer_is_pulled_into_other_layers(prefill, source, target):
    departure = source.offer("r", [1], layers=range(1))
    departure.write()
    muster.get([target.pull("r", [6], prefill.peer, layers=range(2, 3)), departure])
    np.testing.assert_array_equal(np.stack(target.tensors)[4:, 6], np.stack(source.tensors)[:2, 1])
    assert np.count_nonzero(target.tensors) == 2 * 512


def test_shared_blocks_are_pulled_by_key_until_they_are_reclaimed(prefill, source, target):
    source.share("prefix", [9, 4, 2])
    assert source.held == 3
    target.pull_from("a", [0, 1], prefill.peer, "prefix", source_blocks=[2, 0]).wait()
    target.pull_from("b", [5, 6, 7], prefill.peer, "prefix").wait()
    assert_moved(source, [2, 9, 9, 4, 2], target, [0, 1, 5, 6, 7])
    source.reclaim([4])
    assert source.held == 0
    with pytest.raises(muster.NotFoundError, match="prefix"):
        target.pull_from("c", [5, 6, 7], prefill.peer, "prefix").wait()


def test_a_cache_is_found_by_its_key_and_copied_within_its_engine(prefill, decode, source):
    copy = prefill.allocate(LAYOUT, numpy=True)
    source.add_key("model")
    assert prefill.find("model") is source
    assert decode.find_on(prefill.peer, "model") == source.layout == LAYOUT
    copy.pull_from("r", [1], prefill.peer, "model", source_blocks=[8], source_layers=range(1, 3), layers=range(1, 3)).wait()
    assert_moved(source, [8], copy, [1], slice(2, None))
    source.remove_key("model")
    with pytest.raises(muster.NotFoundError, match="model"):
        prefill.find("model")


def test_two_ranks_send_to_one_of_another_layout_and_block_size(start_engine, decode):
    heads = torch.from_numpy(noise(3, 2, 32, 4, 8))  # Layer, K or V, token, head, dim.
    ranks = [start_engine("prefill", f"prefill-{rank}") for rank in range(2)]
    for rank, engine in enumerate(ranks):
        geometry = dataclasses.replace(GEOMETRY, block_tokens=1, tp_size=2, tp_rank=rank)
        assert (geometry.local_heads(), geometry.destinations(1)) == (range(2 * rank, 2 * rank + 2), [0])
        own = heads[:, :, :, geometry.local_heads()].flatten(0, 1)
        engine.register(Layout.sglang(geometry, 32), list(own)).start_send("r", "whole", decode.peer)
    assert GEOMETRY.sources(2) == [0, 1]

    # vLLM keeps heads first in memory, and shows its kernels a view with tokens first.
    views = [torch.zeros(2, 2, 4, 16, 8).transpose(2, 3) for _ in range(3)]
    decode.register(Layout.vllm(GEOMETRY, 2, "HND"), views).receive("r", [0, 1], [engine.peer for engine in ranks])
    assert torch.equal(torch.stack(views).flatten(2, 3), heads)


def test_scales_move_with_their_blocks(prefill, decode):
    geometry = dataclasses.replace(GEOMETRY, dtype=torch.float8_e4m3fn, scales=kvcache.Scales(torch.float32, per_head=True))
    layout = Layout.fastdeploy(geometry, 10)
    scales = torch.from_numpy(noise(6, 10, 4))
    source = prefill.register(layout, [*torch.ones(6, *SHAPE).to(torch.float8_e4m3fn), *scales])
    target = decode.allocate(layout)
    muster.get([source.start_send("r", [2], decode.peer), target.start_receive("r", [5], prefill.peer)])
    assert torch.equal(torch.stack(target.tensors[6:])[:, 5].squeeze(), scales[:, 2])
    assert [tensor.nbytes for tensor in target.tensors] == layout.tensor_sizes()


PADDED = Layout(GEOMETRY, 10, strides=kvcache.Strides(block=4096, token=128, head=32))


@pytest.mark.parametrize("numpy", [False, True])
@pytest.mark.parametrize(
    ("layout", "count", "shape"),
    [
        (LAYOUT, 6, SHAPE),
        (Layout.sglang(dataclasses.replace(GEOMETRY, block_tokens=1), 10), 6, (10, 1, 4, 8)),
        (Layout.vllm(GEOMETRY, 10, "NHD"), 3, (2, 10, 16, 4, 8)),
        (Layout.vllm(GEOMETRY, 10, "BLHNC"), 1, (10, 3, 4, 16, 2, 8)),
        (Layout.mla(layers=3, latent_dim=8, block_tokens=16, dtype="float32", blocks=10), 3, (10, 16, 1, 8)),
        (PADDED, 6, (10, 16, 4, 8)),
    ],
)
def test_allocated_tensors_have_the_layouts_axes(decode, layout, count, shape, numpy):
    tensors = decode.allocate(layout, numpy=numpy).tensors
    assert [tuple(tensor.shape) for tensor in tensors] == [shape] * count
    assert isinstance(tensors[0], np.ndarray if numpy else torch.Tensor)
    assert not any(tensor.any() for tensor in tensors)


def test_padding_is_left_alone(prefill, decode, source):
    pages = np.zeros((6, 10, 32, 4, 8), np.float32)
    target = decode.register(PADDED, list(pages[:, :, :16]))
    muster.get([source.start_send("r", "whole", decode.peer), target.start_receive("r", "whole", prefill.peer)])
    np.testing.assert_array_equal(pages[:, :, :16], np.stack(source.tensors).swapaxes(2, 3))
    assert not pages[:, :, 16:].any()


@pytest.mark.parametrize(
    ("tensor", "why"),
    [
        (torch.zeros(SHAPE, dtype=torch.int32), "its dtype is int32, and the layout's is float32"),
        (torch.zeros(SHAPE, device="meta"), "device meta"),
        (torch.zeros(SHAPE, device="meta").transpose(1, 2), "device meta"),
        (torch.zeros(SHAPE).to_sparse(), "sparse"),
        (torch.zeros(10, 16, 4, 8), r"shape \(10, 16, 4, 8\).*needs \[block, head, token, dim\]"),
        (torch.zeros(10, 16, 4, 8).transpose(1, 2), "with strides of"),
        (torch.zeros(9, 4, 16, 8), r"shape \(9, 4, 16, 8\)"),
        (torch.zeros(40, 4, 16, 8)[:, :2], "with strides of"),
        (torch.zeros(1, 4, 16, 8).expand(SHAPE), "with strides of"),
        (np.zeros((20, 4, 16, 8), np.float32)[::2], "with strides of"),
        (np.zeros(SHAPE, np.float32)[::-1], "not contiguous"),
        (np.frombuffer(bytes(20480), np.float32), "read-only"),
        ([1.0], "it is a list"),
    ],
)
def test_a_tensor_that_is_not_as_the_layout_says_is_refused_by_name(decode, tensor, why):
    tensors = list(noise(6, *SHAPE))
    tensors[3] = tensor
    with pytest.raises(muster.InvalidError, match=f'tensor "V of layer 1": .*{why}'):
        decode.register(LAYOUT, tensors)


def test_a_tensor_that_has_moved_is_refused_by_name(prefill, decode):
    tensors = [torch.zeros(SHAPE) for _ in range(6)]
    target = decode.register(LAYOUT, tensors)
    tensors[4].data = torch.zeros(SHAPE)
    with pytest.raises(muster.InvalidError, match='"K of layer 2": it has moved'):
        target.expect("r", [0], prefill.peer)


@pytest.mark.parametrize(
    ("call", "why"),
    [
        (lambda cache, peer: cache.send("r", [10], peer), "block 10 is out of range"),
        (lambda cache, peer: cache.send("r", [-1], peer), "block -1 is out of range"),
        (lambda cache, peer: cache.send("r", [2**70], peer), "blocks must hold"),
        (lambda cache, peer: cache.send("r", [1.5], peer), "blocks must hold"),
        (lambda cache, peer: cache.send("r", {1, 2}, peer), "not a set"),
        (lambda cache, peer: cache.send("r", None, peer), "not a NoneType"),
        (lambda cache, peer: cache.send("r", torch.ones(2), peer), "of integers"),
        (lambda cache, peer: cache.send("r", np.ones((1, 2), int), peer), "one dimension"),
        (lambda cache, peer: cache.send("r", torch.ones(2, dtype=torch.int64, device="meta"), peer), "blocks: "),
        (lambda cache, peer: cache.send(7, [1], peer), "id must be a str"),
        (lambda cache, peer: cache.send("r", [1], "decode"), "a peer must be"),
        (lambda cache, peer: cache.send("r", [1], muster.Peer("decode")), "only a worker's engine"),
        (lambda cache, peer: cache.send("r", [1], []), "no Peers"),
        (lambda cache, peer: cache.send("r", [1], peer, tokens=17), "17 tokens"),
        (lambda cache, peer: cache.send("r", [1], peer, tokens=0), "tokens must be above 0"),
        (lambda cache, peer: cache.send("r", [1], peer, tokens=np.int64(0)), "tokens must be above 0"),
        (lambda cache, peer: cache.send("r", [1], peer, layers=range(0)), "layers must be"),
        (lambda cache, peer: cache.send("r", [1], peer, layers=torch.ones(2)), "layers must be"),
        (lambda cache, peer: cache.send("r", [1], peer, layers=range(4)), "layers 0 to 2"),
        (lambda cache, peer: cache.receive("r", [1], peer), "wrong role"),
    ],
)
def test_a_bad_request_is_refused(source, decode, call, why):
    with pytest.raises(muster.InvalidError, match=why):
        call(source, decode.peer)
    assert source.held == 0


@pytest.mark.parametrize(
    ("call", "why"),
    [
        (lambda engine: engine.register(LAYOUT, list(noise(5, *SHAPE))), "has 6 tensors.*got 5"),
        (lambda engine: engine.register(LAYOUT, noise(6, *SHAPE)), "must be a list"),
        (lambda engine: engine.register(LAYOUT, [noise(*SHAPE)] * 6), "overlap"),
        (lambda engine: engine.allocate(GEOMETRY), "layout must be a kvcache.Layout"),
        (lambda engine: engine.allocate(Layout(GEOMETRY, 0)), "above zero"),
        (lambda engine: engine.allocate(LAYOUT, device="moon"), "moon"),
        (lambda engine: engine.allocate(LAYOUT, device="cuda", numpy=True), "only on the host"),
        (lambda engine: engine.switch_role("encode"), "want prefill, decode or mixed"),
        (lambda engine: Layout.vllm(GEOMETRY, 1, "XYZ"), "unknown vLLM order"),
        (lambda engine: Layout.sglang(dataclasses.replace(GEOMETRY, heads="4"), 1), "heads must be an int"),
        (lambda engine: dataclasses.replace(GEOMETRY, tp_size=3).local_heads(), "3"),
        (lambda engine: dataclasses.replace(GEOMETRY, dtype="half"), "dtype must be"),
        (lambda engine: kvcache.Engine("decode", id="d"), "needs an endpoint"),
        (lambda engine: kvcache.Peer("d", "127.0.0.1:1"), "addresses must be a list"),
        (lambda engine: kvcache.parse_rank_table("{"), "line 1 is not JSON"),
        (lambda engine: pickle.dumps(engine), "neither pickled nor copied"),
    ],
)
def test_bad_arguments_are_refused(decode, call, why):
    with pytest.raises(muster.InvalidError, match=why):
        call(decode)


def test_ends_that_do_not_match_both_say_so(prefill, decode, source):
    target = decode.allocate(Layout(dataclasses.replace(GEOMETRY, dtype="float16"), 10))
    for end in source.start_send("r", [0], decode.peer), target.start_receive("r", [0], prefill.peer):
        with pytest.raises(muster.InvalidError, match="dtypes differ") as raised:
            end.result()
        assert raised.value.code == "mismatch"


def test_time_outs_say_what_was_awaited_and_give_the_blocks_back(prefill, decode, source, target):
    decode.link(prefill.peer)
    with pytest.raises(muster.TimeoutError, match=r"prefill.* to push it"):
        target.receive("a", [1], prefill.peer, timeout=0.05)
    with pytest.raises(muster.TimeoutError, match=r"decode.* to expect it"):
        source.push("b", [1], decode.peer, timeout=0.05)
    with pytest.raises(muster.TimeoutError, match="to pull"):
        source.offer("c", [1], timeout=0.05).result()
    assert source.held == target.held == 0

    arrival = target.expect("d", [1], prefill.peer)
    with pytest.raises(muster.TimeoutError, match='request "d"'):
        arrival.result(0.01)
    assert target.held == 1  # As with any future, it goes on.
    with pytest.raises(muster.TimeoutError, match="to push it"):
        arrival.wait(0.01)
    assert target.held == 0


def test_nothing_lands_after_a_cancel(prefill, decode, source, target):
    with target.expect("r", [1], prefill.peer) as arrival:
        departure = source.push("r", [1], decode.peer)
        with pytest.raises(muster.TransferError, match="block 1 is in use"):
            target.expect("other", [1], prefill.peer)
    assert arrival.done()
    assert target.held == 0
    with pytest.raises(muster.CancelledError):
        arrival.result()
    with pytest.raises(muster.TransferError, match="decode") as raised:
        departure.write()
        departure.wait()
    assert raised.value.code == "peer_cancelled"
    assert not np.any(target.tensors)


def test_a_failure_is_written_out_only_if_nobody_has_seen_it(prefill, source, target, capfd):
    target.expect("cancelled", [1], prefill.peer).cancel()
    with pytest.raises(muster.NotFoundError):
        target.pull_from("awaited", [1], prefill.peer, "nothing").wait()
    dropped = target.pull_from("dropped", [1], prefill.peer, "nothing")
    while not dropped.done():
        pass
    del dropped
    gc.collect()
    written = capfd.readouterr().err
    assert ('"dropped"' in written, '"awaited"' in written, '"cancelled"' in written) == (True, False, False)


def test_links_and_roles(prefill, decode, source, target):
    assert not decode.linked(prefill.peer)
    (link,) = decode.link(pickle.loads(pickle.dumps(prefill.peer)))
    assert (link.id, link.backend, link.address.host_port) == ("prefill", "shm", prefill.peer.addresses[0].host_port)
    assert decode.links() == [link]

    arrival = target.expect("r", [1], kvcache.Peer("prefill"))
    with pytest.raises(muster.TransferError, match="under way"):
        decode.switch_role("prefill")
    decode.unlink(prefill.peer)
    with pytest.raises(muster.TransferError, match="unlinked prefill"):
        arrival.wait()
    decode.switch_role("prefill", listen="")
    assert (decode.role, decode.peer.addresses, decode.links()) == ("prefill", (), [])
    with pytest.raises(muster.TransferError, match="impostor") as raised:
        decode.link(kvcache.Peer("impostor", prefill.peer.addresses))
    assert raised.value.code == "wrong_peer"


def test_a_remap_fails_the_transfers_under_way_and_no_later_one(prefill, decode, source, target):
    arrival = target.expect("a", [1], prefill.peer)
    target.remap()
    with pytest.raises(muster.TransferError, match="remapped"):
        arrival.wait()
    muster.get([source.start_send("b", [2], decode.peer), target.start_receive("b", [1], prefill.peer)])
    assert_moved(source, [2], target, [1])


def test_registered_tensors_live_until_the_cache_is_closed(prefill, target):
    whole = noise(6, *SHAPE)
    want, alive = whole.copy(), weakref.ref(whole)
    prefill.register(LAYOUT, list(whole)).add_key("dropped")
    del whole
    gc.collect()
    assert alive() is not None
    target.pull_from("r", "whole", prefill.peer, "dropped").wait()
    np.testing.assert_array_equal(target.tensors, want)
    prefill.find("dropped").close()
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("numpy", [False, True])
def test_allocated_memory_lasts_as_long_as_its_last_tensor(decode, numpy):
    cache = decode.allocate(LAYOUT, numpy=numpy)
    first = cache.tensors[0]
    start = f"{first.ctypes.data if numpy else first.data_ptr():x}-"
    block = cache.tensors[5][9]
    block[:] = 3
    decode.close()
    del cache, first
    gc.collect()
    assert block.sum() == 3 * 512
    assert start in Path("/proc/self/maps").read_text()
    del block
    gc.collect()
    assert start not in Path("/proc/self/maps").read_text()


def test_use_after_close_raises(prefill, decode, source):
    departure = source.offer("r", [1])
    prefill.close()
    prefill.close()
    with pytest.raises(muster.CancelledError, match="unregistered"):
        departure.wait()
    for call in (
        departure.write,
        prefill.links,
        lambda: source.tensors,
        lambda: source.held,
        lambda: source.send("r", [1], decode.peer),
        lambda: prefill.allocate(LAYOUT),
        lambda: prefill.register(LAYOUT, list(noise(6, *SHAPE))),
    ):
        with pytest.raises(muster.ClosedError):
            call()


def test_a_rank_table_gives_addresses():
    table = '{"server_list": [{"server_id": "a", "device": [{"device_id": "3", "device_ip": "::1"}]}]}'
    (device,) = kvcache.parse_rank_table(table)
    assert (device, device.host_port(26000)) == (kvcache.RankDevice(server="a", device=3, ip="::1"), "[::1]:26000")
