import pickle

import numpy as np
import pytest
import torch
from parties import at_once

import muster
from muster import weights


def language_model(seed, *, tied=True):
    torch.manual_seed(seed)
    model = torch.nn.ModuleDict({"embed": torch.nn.Embedding(9, 4), "norm": torch.nn.BatchNorm1d(4), "head": torch.nn.Linear(4, 9)})
    model.register_buffer("frequencies", torch.rand(4), persistent=False)
    model.norm(torch.rand(3, 4))
    if tied:
        model.head.weight = model.embed.weight
    return model


def same(a, b):
    return all(torch.equal(tensor, b.state_dict()[name]) for name, tensor in a.state_dict().items())


def arrays(value, size=4):
    return {"w": np.full(size, value, np.float32)}


@pytest.fixture
def endpoint(open_endpoint):
    return open_endpoint("trainer")


@pytest.mark.parametrize("backend", ["tcp", "shm"])
def test_a_live_model_takes_a_version_from_another_process(open_endpoint, start_child, backend):
    trained, live = language_model(1), language_model(2)
    trainer = start_child("""
        with muster.weights.publish(endpoint_named("trainer"), 7, hear()) as publication:
            tell(publication.offer)
            hear()
    """)
    trainer.tell({name: tensor.numpy() for name, tensor in trained.state_dict().items()})
    addresses, frequencies = [each.data_ptr() for each in live.parameters()], live.frequencies.clone()
    receiver = weights.Receiver(open_endpoint(backends=[backend]), live)
    result = receiver.load(offer := trainer.hear())
    assert same(trained, live) and receiver.version == 7
    assert [each.data_ptr() for each in live.parameters()] == addresses and live.head.weight is live.embed.weight
    assert torch.equal(live.frequencies, frequencies)
    assert result.backend == backend and f"over {backend}" in str(result)
    assert result.sources == {f"trainer ({offer.source.host_port})": result.bytes}
    assert pickle.loads(pickle.dumps(result)) == result


def test_buffers_outside_the_state_dict_move_if_both_sides_list_them(endpoint):
    trained, live = language_model(1), language_model(2)
    theirs, ours = (dict(model.named_buffers()) | model.state_dict() for model in (trained, live))
    weights.Receiver(endpoint, ours).load(weights.publish(endpoint, 1, theirs).offer)
    assert torch.equal(live.frequencies, trained.frequencies)


@pytest.mark.parametrize("left_out", [None, "embed.weight", "head.weight"])
def test_tied_weights_arrive_once_under_either_name(endpoint, left_out):
    trained, live = language_model(1), language_model(2)
    offer = weights.publish(endpoint, 1, {name: t for name, t in trained.state_dict().items() if name != left_out}).offer
    result = weights.Receiver(endpoint, live).load(offer)
    assert same(trained, live)
    assert result.bytes == sum(tensor.nbytes for tensor in live.state_dict().values()) - live.head.weight.nbytes


def test_only_one_side_ties(endpoint):
    tied, apart = language_model(1), language_model(2, tied=False)
    with weights.publish(endpoint, 1, apart) as publication, pytest.raises(muster.InvalidError) as refusal:
        weights.Receiver(endpoint, tied).load(publication.offer)
    assert '"embed.weight" and "head.weight" are tied here' in str(refusal.value) and same(tied, language_model(1))
    weights.Receiver(endpoint, apart).load(weights.publish(endpoint, 2, tied).offer)
    assert same(tied, apart)


def test_tensors_that_overlap_in_part_are_refused(endpoint):
    flat = np.zeros(8)
    with pytest.raises(muster.InvalidError, match='"all" and "half" share memory'):
        weights.Receiver(endpoint, {"all": flat, "half": flat[4:]})


MOVES = {
    "to": lambda model: model.to(torch.float64),
    "data": lambda model: setattr(model.weight, "data", model.weight.data.clone()),
    "parameter": lambda model: setattr(model, "weight", torch.nn.Parameter(model.weight.data.clone())),
    "share_memory": lambda model: model.share_memory(),
    "freed": lambda model: model.weight.untyped_storage().resize_(0),
    "deleted": lambda model: delattr(model, "weight"),
}


@pytest.mark.parametrize("move", MOVES)
def test_a_model_that_has_moved_is_refused_by_name(endpoint, move):
    offer, live = weights.publish(endpoint, 1, torch.nn.Linear(2, 2)).offer, torch.nn.Linear(2, 2)
    receiver = weights.Receiver(endpoint, live)
    receiver.stage(offer)
    MOVES[move](live)
    for call in receiver.commit, receiver.publish, lambda: receiver.load(offer):
        with pytest.raises(muster.InvalidError, match=r'tensor "weight": it has moved.*attach again'):
            call()


def test_a_layer_that_was_replaced_is_refused_and_one_that_was_wrapped_again_is_not(endpoint):
    offer, live = weights.publish(endpoint, 1, language_model(1)).offer, language_model(2)
    receiver = weights.Receiver(endpoint, live)
    live.head.bias = torch.nn.Parameter(live.head.bias.data)
    receiver.load(offer)
    assert same(live, language_model(1))
    receiver.attach(live)
    live.norm = torch.nn.BatchNorm1d(4)
    with pytest.raises(muster.InvalidError, match=r'tensor "norm.weight": it has moved'):
        receiver.load(offer)


def test_a_copy_from_a_state_dict_hook_is_not_attached(endpoint):
    live = torch.nn.Linear(2, 2)
    live.register_state_dict_post_hook(lambda _, state, *rest: state.update(weight=state["weight"].detach()))
    weights.Receiver(endpoint, live).close()
    live.register_state_dict_post_hook(lambda _, state, *rest: state.update(bias=state["bias"].clone()))
    with pytest.raises(muster.InvalidError, match='tensor "bias": state_dict returns a copy'):
        weights.Receiver(endpoint, live)


def test_a_staged_version_waits_for_its_commit(endpoint):
    live = arrays(0)
    receiver = weights.Receiver(endpoint, live)
    receiver.start_stage(weights.publish(endpoint, 1, arrays(1)).offer).result()
    assert (receiver.version, live["w"][0]) == (None, 0)
    assert (receiver.commit(), receiver.version, live["w"][0]) == (1, 1, 1)
    assert receiver.commit(missing_ok=True) is None
    with pytest.raises(muster.InvalidError, match="not staged"):
        receiver.commit()
    receiver.stage(weights.publish(endpoint, 2, arrays(2)).offer, in_place=True)
    assert (receiver.version, live["w"][0]) == (None, 2)
    assert receiver.commit() == 2
    older = weights.publish(endpoint, 1, arrays(2)).offer
    with pytest.raises(muster.TransferError, match="pass rewind=True"):
        receiver.load(older)
    assert receiver.load(older, rewind=True).unchanged == 16 and receiver.version == 1


def test_a_version_that_cannot_arrive_leaves_the_model_whole(endpoint):
    live, changing = arrays(0), arrays(2)
    receiver = weights.Receiver(endpoint, live)
    receiver.load(weights.publish(endpoint, 1, arrays(1)).offer)
    changed, retired = weights.publish(endpoint, 2, changing), weights.publish(endpoint, 2, arrays(2))
    changing["w"][0] = 9
    retired.retire()
    for publication, kind, why in [
        (changed, muster.TransferError, "checksum"),
        (retired, muster.TransferError, "retired"),
        (weights.publish(endpoint, 2, {"w": np.ones(4, np.float16)}), muster.InvalidError, r'"w" is F32 \[4\] here, but F16'),
        (weights.publish(endpoint, 2, {"v": np.ones(4)}), muster.InvalidError, '"w" is held here, but not offered'),
    ]:
        with pytest.raises(kind, match=why):
            receiver.load(publication.offer)
        assert receiver.version == 1 and (live["w"] == 1).all()


def test_an_engine_sleeps_and_wakes_with_other_tensors(endpoint):
    offer, old, new = weights.publish(endpoint, 1, arrays(1)).offer, arrays(0), arrays(0)
    receiver = weights.Receiver(endpoint, old)
    receiver.detach()
    with pytest.raises(muster.TransferError, match="call attach"):
        receiver.load(offer)
    receiver.attach(new)
    with pytest.raises(muster.InvalidError, match="no tensors"):
        receiver.attach({})
    receiver.load(offer)
    assert (old["w"][0], new["w"][0]) == (0, 1)


def test_a_replica_feeds_a_newcomer(open_endpoint):
    running, newcomer = weights.Receiver(open_endpoint("running"), arrays(0)), arrays(0)
    with weights.publish(open_endpoint(), 3, arrays(3)) as publication:
        running.load(publication.offer)
    weights.Receiver(open_endpoint(), newcomer).load(running.publish().offer)
    assert newcomer["w"][0] == 3


def test_ranks_publish_rows_and_an_instance_commits_fused_columns_together(open_endpoint, form_group):
    whole = {"q": np.arange(35.0).reshape(5, 7), "k": -np.arange(14.0).reshape(2, 7)}

    def publish(group):
        shards = {name: weights.split(name, array.shape, dim=0, index=group.rank, count=3) for name, array in whole.items()}
        own = {name: weights.Sharded(whole[name][s.start[0] :][: s.size[0]], s) for name, s in shards.items()}
        return weights.publish(open_endpoint(), 1, own, among=group).offer

    (offer,) = set(at_once(publish, form_group(3)))
    fused, receivers, instance = [np.zeros((7, 4)), np.zeros((7, 3))], [], form_group(2)
    for rank in range(2):
        columns = [weights.split(name, array.shape, dim=-1, index=rank, count=2) for name, array in whole.items()]
        receivers.append(weights.Receiver(open_endpoint(), {"qk": weights.Sharded(fused[rank], columns, dim=0)}))
    for receiver, committed in zip(receivers, [None, 1], strict=True):
        receiver.stage(offer)
        assert at_once(lambda each, group: each.commit(among=group, missing_ok=True), receivers, instance) == [committed] * 2
    assert np.array_equal(np.hstack(fused), np.vstack([whole["q"], whole["k"]]))


def test_weights_go_over_a_group(open_endpoint, form_group):
    (trainer, server), live = form_group(2), arrays(0, 1 << 18)
    publication = weights.publish(open_endpoint(backends=["tcp"]), 1, arrays(1, 1 << 18))
    receiver = weights.Receiver(open_endpoint(backends=["tcp"]), live)
    staging = receiver.start_stage(publication.offer, over=server)
    publication.send(trainer)
    assert staging.result().backend == "shm" and receiver.commit() == 1 and (live["w"] == 1).all()


def test_a_refusal_on_one_rank_reaches_the_other(open_endpoint, form_group):
    def publish(group, tensor):
        with pytest.raises(muster.MusterError, match='tensor "w": it is not contiguous'):
            weights.publish(open_endpoint(), 1, {"w": tensor}, among=group)

    at_once(publish, form_group(2), [np.zeros(2), np.zeros(4)[::2]])


def test_a_checkpoint_is_written_inspected_and_published(endpoint, tmp_path):
    trained, live = language_model(1), language_model(2)
    weights.write_checkpoint(tmp_path / "model.safetensors", trained, metadata={"step": "5"})
    found = weights.inspect(tmp_path)
    assert found.tensors["head.weight"] == ("F32", (9, 4)) and found.tensors["norm.num_batches_tracked"] == ("I64", ())
    assert found.metadata == {"step": "5"}
    assert weights.digest(live) != weights.digest(trained)
    weights.Receiver(endpoint, live).load(weights.publish_checkpoint(endpoint, 1, tmp_path).offer)
    assert same(trained, live) and weights.digest(live) == weights.digest(trained)


def test_hashing_and_writing_heed_a_time_out(tmp_path):
    with pytest.raises(muster.TimeoutError):
        weights.digest(arrays(1), timeout=0)
    with pytest.raises(muster.TimeoutError):
        weights.write_checkpoint(tmp_path / "model.safetensors", arrays(1), timeout=0)
    assert not list(tmp_path.iterdir())


WRONG = {
    "endpoint must be an Endpoint": lambda _: weights.publish(None, 1, arrays(1)),
    "version must be an int": lambda endpoint: weights.publish(endpoint, -1, arrays(1)),
    "version must not be None": lambda endpoint: weights.publish(endpoint, None, arrays(1)),
    "module or a dict": lambda endpoint: weights.publish(endpoint, 1, np.zeros(2)),
    "must be names": lambda endpoint: weights.publish(endpoint, 1, {0: np.zeros(2)}),
    "no tensors": lambda endpoint: weights.publish(endpoint, 1, {}),
    "Muster's ProcessGroup": lambda endpoint: weights.publish(endpoint, 1, arrays(1), among="all"),
    "must be an Offer": lambda endpoint: weights.Receiver(endpoint).load(weights.publish(endpoint, 1, arrays(1))),
    "bad checkpoint": lambda endpoint: weights.publish_checkpoint(endpoint, 1, "no/such/model"),
    "has no slice 2 of 2": lambda _: weights.split("w", (4,), dim=0, index=2, count=2),
    "needs a Shard": lambda endpoint: weights.Receiver(endpoint, {"w": weights.Sharded(np.zeros(2), [])}),
    "does not fit": lambda endpoint: weights.Receiver(endpoint, {"w": weights.Sharded(np.zeros(2), weights.Shard("w", (3,)))}),
    "joined along": lambda endpoint: weights.Receiver(endpoint, {"w": weights.Sharded(np.zeros(4), weights.Shard("w", (3,)), dim=0)}),
}


@pytest.mark.parametrize("why", WRONG)
def test_wrong_arguments_are_refused(endpoint, why):
    with pytest.raises(muster.InvalidError, match=why):
        WRONG[why](endpoint)
