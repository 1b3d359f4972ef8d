import numpy as np
import pytest
import torch
from parties import KEY, at_once, free_address

import muster


@pytest.mark.parametrize("make", [np.array, lambda values: torch.tensor(values, dtype=torch.bfloat16)])
@pytest.mark.parametrize("background", [False, True])
def test_every_operation(form_group, make, background):
    def take_part(group):
        def call(name, *args, **options):
            return getattr(group, "start_" + name)(*args, **options).result() if background else getattr(group, name)(*args, **options)

        def after(name, **options):
            call(name, own := make([rank + 1.0, 2.0]), **options)
            return own.tolist()

        rank = group.rank
        assert after("broadcast", root=2) == [3, 2]
        for reduction, result in {"sum": [6, 6], "product": [6, 8], "min": [1, 2], "max": [3, 2], "average": [2, 2]}.items():
            assert after("all_reduce", reduction=reduction) == result
        assert after("reduce", root=1, reduction="max") == [3 if rank == 1 else rank + 1, 2]
        whole, part = make([0.0] * 3), make([rank + 1.0])
        call("all_gather", whole, part)
        call("reduce_scatter", whole, part)
        assert (whole.tolist(), part.tolist()) == ([1, 2, 3], [3 * (rank + 1)])
        call("barrier")
        if rank != 1:
            assert (after("send", rank=2) if rank == 0 else after("receive", rank=0)) == [1, 2]
        call("exchange", sends={(rank + 1) % 3: make([float(rank)])}, receives={(rank - 1) % 3: part})
        assert part.tolist() == [(rank - 1) % 3]

    at_once(take_part, form_group(3))


def test_a_call_takes_a_list_a_dict_or_a_generator(form_group):
    def take_part(group):
        model, count = torch.nn.Linear(300, 300), np.ones(1, np.int64)
        torch.nn.init.constant_(model.weight, group.rank + 1)
        group.broadcast(model.parameters(), root=1)
        group.all_reduce({"weight": model.weight, "count": count})
        group.all_reduce([count])
        assert (model.weight == 4).all() and count == 4

    at_once(take_part, form_group(2))


def test_background_calls_run_in_the_order_made(form_group):
    sender, receiver = form_group(2)
    sent = [sender.start_send(np.array(i), 1) for i in range(200)]
    arrived = [np.array(-1) for _ in sent]
    muster.get(sent + [receiver.start_receive(each, 0) for each in arrived])
    assert arrived == list(range(200))


def test_ranks_that_disagree_are_told_so(form_group):
    for call in [group.start_all_reduce(np.zeros(2 + group.rank)) for group in form_group(2)]:
        with pytest.raises(muster.TransferError, match="ranks disagree") as failure:
            call.result()
        assert failure.value.code == "disagree"


ENDINGS = {
    r'tensor "tensors\[1\]": it is not contiguous': (muster.InvalidError, lambda g: g.all_reduce([np.zeros(1), np.zeros(4)[::2]])),
    "root must be an int": (muster.InvalidError, lambda g: g.broadcast(np.zeros(1), root="first")),
    "the root is rank 5": (muster.MusterError, lambda g: g.broadcast(np.zeros(1), root=5)),
    "rank must not be None": (muster.InvalidError, lambda g: g.send(np.zeros(1), None)),
    "median": (muster.MusterError, lambda g: g.all_reduce(np.zeros(1), reduction="median")),
    "whole has 1 tensors": (muster.InvalidError, lambda g: g.all_gather([np.zeros(2)], [])),
    "timed out": (muster.TimeoutError, lambda g: g.barrier(timeout=0.05)),
    "out of data": (muster.TransferError, lambda g: (g.abort("out of data"), g.check())),
}


@pytest.mark.parametrize("why", ENDINGS)
def test_a_rank_that_gives_up_ends_the_group_for_all(form_group, why):
    (kind, give_up), (innocent, culprit) = ENDINGS[why], form_group(2)
    innocent.check()
    with pytest.raises(kind, match=why):
        give_up(culprit)
    with pytest.raises(muster.TransferError, match=f"rank 1.*{why}"):
        innocent.barrier()


def test_a_dtype_that_cannot_be_reduced_is_refused_by_name(form_group):
    (group,) = form_group(1)
    with pytest.raises(muster.InvalidError, match=r'tensor "phase": .*no sum of C64'):
        group.all_reduce({"loss": np.zeros(1), "phase": np.zeros(1, np.complex64)})
    with pytest.raises(muster.TransferError, match="aborted"):
        group.all_reduce({"a": np.zeros(1), "b": np.zeros(1)})


def test_forming_says_what_it_lacks():
    def form(**options):
        muster.join_group(free_address(), **{"rank": 0, "size": 1, "key": KEY, "host_store": True} | options).close()

    with pytest.raises(muster.TimeoutError, match="waiting for rank"):
        form(size=2, timeout=0.5)
    for why, options in {"at least 32": {"key": "short"}, "store_allow": {"store_allow": ["all"]}, "rank 3": {"rank": 3}}.items():
        with pytest.raises(muster.InvalidError, match=why):
            form(**options)
    with pytest.raises(muster.MusterError, match=r"(?i)nccl|cuda"):
        form(nccl=muster.NCCLOptions(library="no/such/libnccl.so.2"))
