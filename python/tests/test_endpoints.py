import pickle
import signal

import numpy as np
import pytest
import torch
from parties import KEY, free_address, join

import muster
from muster import weights

LARGE = 1 << 22


@pytest.mark.parametrize("backend", ["tcp", "shm"])
def test_a_batch_above_the_message_limit_is_read_from_another_process(open_endpoint, start_child, backend):
    rollout = start_child("""
        with endpoint_named("rollout").share({"tokens": numpy.arange(9 << 20).reshape(9, -1), "rewards": numpy.ones(9, "f2")}) as share:
            tell(share.ticket)
            hear()
        tell("closed")
        hear()
    """)
    endpoint, ticket = open_endpoint(listen=None, backends=[backend]), rollout.hear()
    assert ticket.bytes > 64 << 20 and len(pickle.dumps(ticket)) < 1000 and ticket.shapes["rewards"] == (9,)
    batch = endpoint.read(ticket)
    assert np.array_equal(batch["tokens"], np.arange(9 << 20).reshape(9, -1)) and batch["rewards"].tolist() == [1] * 9
    rewards = torch.zeros(9, dtype=torch.float16)
    assert endpoint.start_read(ticket, into={"rewards": rewards}).result()["rewards"] is rewards and rewards.sum() == 9
    rollout.tell("close")
    rollout.hear()
    with pytest.raises(muster.TransferError, match="has been closed: rollout"):
        endpoint.read(ticket)


def test_a_read_checks_where_it_is_to_land(open_endpoint):
    endpoint = open_endpoint()
    ticket = endpoint.share({"a": np.ones(2, np.float32)}).ticket
    assert torch.equal(endpoint.read(ticket, device="cpu")["a"], torch.ones(2))
    assert endpoint.read(endpoint.share({}).ticket) == {}
    for why, options in {
        r"float64 \(2,\) here, but float32 \(2,\)": {"into": {"a": np.ones(2)}},
        "none of that name": {"into": {"b": np.ones(2)}},
        "cannot make": {"device": "nowhere"},
    }.items():
        with pytest.raises(muster.InvalidError, match=why):
            endpoint.read(ticket, **options)
    with pytest.raises(muster.TransferError, match="wrong key"):
        open_endpoint(key=KEY[::-1]).read(ticket)
    with pytest.raises(muster.TransferError, match="does not listen"):
        endpoint.read(open_endpoint(listen=None).share({}).ticket)


@pytest.mark.parametrize(
    ("why", "options"),
    [
        ("at least 32", {"key": b"short"}),
        ("key must be", {"key": None}),
        ("backends must be a list", {"backends": "tcp"}),
        ("pigeon", {"backends": ["pigeon"]}),
        ("missing port", {"listen": "127.0.0.1"}),
        ("MTU", {"backends": ["rdma"], "rdma": muster.RDMAOptions(mtu=3)}),
    ],
)
def test_wrong_options_are_refused(open_endpoint, why, options):
    with pytest.raises(muster.InvalidError, match=why):
        open_endpoint(**options)


def test_the_environment_chooses_back_ends(open_endpoint, monkeypatch):
    assert "shm" in open_endpoint().backends
    monkeypatch.setenv("MUSTER_BACKENDS", "tcp")
    assert open_endpoint().backends == ("tcp",)


def test_use_after_close_raises(open_endpoint, form_group):
    endpoint, (group,), tensors = open_endpoint(), form_group(1), {"w": np.zeros(2)}
    publication, receiver, ticket = weights.publish(endpoint, 1, tensors), weights.Receiver(endpoint), endpoint.share(tensors).ticket
    endpoint.close()
    group.close()
    for use in [
        lambda: endpoint.address,
        lambda: endpoint.share(tensors),
        lambda: endpoint.read(ticket),
        lambda: weights.publish(endpoint, 2, tensors),
        lambda: weights.Receiver(endpoint),
        lambda: publication.send(group),
        lambda: receiver.attach(tensors),
        lambda: receiver.start_stage(publication.offer),
        lambda: receiver.version,
        receiver.commit,
        group.barrier,
        group.start_barrier,
    ]:
        with pytest.raises(muster.ClosedError):
            use()
    publication.retire()


def test_a_transfer_that_stalls_times_out_or_is_closed_and_retire_names_it(open_endpoint, bottleneck):
    publication = weights.publish(open_endpoint("trainer", **bottleneck.options), 1, {"w": np.ones(LARGE)})
    live = {"w": np.zeros(LARGE)}
    receiver, other = (weights.Receiver(open_endpoint(name, silence=120), live) for name in ("server", "other"))
    staging = receiver.start_stage(publication.offer)
    bottleneck.stalled.wait()
    with pytest.raises(muster.TimeoutError, match="stage weights version 1"):
        other.load(publication.offer, timeout=0.2)
    with pytest.raises(muster.TimeoutError, match=r"cut off .*server"):
        publication.retire(timeout=0.05)
    receiver.close()
    with pytest.raises(muster.ClosedError):
        staging.result()
    assert not live["w"].any()


def test_a_share_that_is_closed_fails_the_read_under_way(open_endpoint, bottleneck):
    share = open_endpoint(**bottleneck.options).share({"w": np.ones(LARGE)})
    reading = open_endpoint(silence=120).start_read(share.ticket)
    bottleneck.stalled.wait()
    share.close()
    bottleneck.resume.set()
    with pytest.raises(muster.TransferError):
        reading.result()


def test_ctrl_c_ends_a_transfer_and_leaves_the_receiver_usable(open_endpoint, start_child, bottleneck):
    server = start_child(f"""
        live, offer = numpy.zeros({LARGE}), hear()
        receiver = muster.weights.Receiver(endpoint_named("server", silence=120), {{"w": live}})
        try:
            receiver.load(offer)
        except KeyboardInterrupt:
            tell((receiver.version, live.sum()))
        receiver.load(offer)
        tell((receiver.version, live.sum()))
    """)
    server.tell(weights.publish(open_endpoint(**bottleneck.options), 1, {"w": np.ones(LARGE)}).offer)
    bottleneck.stalled.wait()
    server.send_signal(signal.SIGINT)
    assert server.hear() == (None, 0)
    bottleneck.resume.set()
    assert server.hear() == (1, LARGE) and server.wait() == 0


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_rank_that_is_interrupted_or_killed_in_a_collective_is_named(start_child, ending):
    master = free_address()
    other = start_child(f"""
        try:
            join("{master}", 1, 2).exchange(sends={{0: numpy.ones(1)}}, receives={{0: numpy.ones(1)}})
        except KeyboardInterrupt:
            tell("interrupted")
            hear()
    """)
    with join(master, 0, 2) as group:
        group.receive(np.zeros(1), 1)  # So the other is inside its call.
        other.send_signal(ending)
        assert other.hear() == "interrupted" if ending == signal.SIGINT else other.wait() == -ending
        with pytest.raises(muster.TransferError, match="rank 1") as failure:
            group.barrier()
        assert failure.value.code == ("aborted" if ending == signal.SIGINT else "peer_lost")


def test_a_publisher_that_dies_is_named(open_endpoint, start_child, bottleneck):
    trainer = start_child(f"""
        tell(muster.weights.publish(endpoint_named("the trainer", **hear()), 1, {{"w": numpy.ones({LARGE})}}).offer)
        hear()
    """)
    trainer.tell(bottleneck.options)
    staging = weights.Receiver(open_endpoint(silence=120), {"w": np.zeros(LARGE)}).start_stage(trainer.hear())
    bottleneck.stalled.wait()
    trainer.kill()
    trainer.wait()
    bottleneck.resume.set()
    with pytest.raises(muster.PeerLostError, match="the trainer"):
        staging.result()


def test_a_fork_raises_and_a_data_loader_is_unharmed(start_child):
    process = start_child("""
        import torch

        endpoint, data, live = endpoint_named("both"), torch.arange(1 << 20), torch.zeros(1 << 20, dtype=torch.int64)
        group, receiver = join(free_address(), 0, 1), muster.weights.Receiver(endpoint, {"w": live})
        publication, share = muster.weights.publish(endpoint, 1, {"w": data}), endpoint.share({"w": data})
        receiver.load(publication.offer)

        if (child := os.fork()) == 0:
            raised = []
            for use in receiver.commit, group.barrier, publication.retire, muster.current_worker, lambda: endpoint.read(share.ticket):
                try:
                    use()
                except muster.ClosedError as error:
                    raised.append("fork" in str(error))
            tell(raised)
            endpoint.close()
            sys.exit()
        tell(os.waitpid(child, 0)[1])

        dataset = torch.utils.data.TensorDataset(live.view(16, -1))
        for batch, in torch.utils.data.DataLoader(dataset, batch_size=8, num_workers=2, multiprocessing_context="fork"):
            tell((int(batch.sum()), torch.equal(endpoint.read(share.ticket)["w"], data)))
        receiver.load(muster.weights.publish(endpoint, 2, {"w": -data}).offer)
        group.barrier()
        tell(torch.equal(live, -data))
    """)
    assert (process.hear(), process.hear()) == ([True] * 5, 0)
    assert [process.hear(), process.hear()] == [(half.sum(), True) for half in np.arange(1 << 20).reshape(2, -1)]
    assert process.hear() and process.wait() == 0
