import copy
import json
import pickle
import types

import pytest

import muster

GPU = {"GPU": 1}
BLOCK = {
    "nproc_per_node": 2,
    "policy": {"device": "GPU", "ranks": range(4), "workers": ["trainer", "rollout"]},
    "data": {"device": "CPU", "ranks": 2, "workers": ["sampler"]},
}


def test_a_program_written_for_ray(cluster):
    pg = muster.placement_group([{"GPU": 4, "CPU": 2}] * 2, strategy="STRICT_SPREAD", name="ported")
    assert muster.get(pg.ready()) is pg
    assert pg.wait(timeout_seconds=0)
    assert (pg.bundle_count, pg.bundle_specs) == (2, [{"GPU": 4.0, "CPU": 2.0}] * 2)
    assert muster.get_placement_group("ported") == pg
    assert muster.get_current_placement_group() is None
    row = muster.placement_group_table(pg)
    assert row == muster.placement_group_table()[pg.id]
    assert (row["state"], row["strategy"], row["name"]) == ("CREATED", "STRICT_SPREAD", "ported")
    assert list(row["bundles_to_node_id"].values()) == [node["NodeID"] for node in muster.nodes() if node["Alive"]]
    assert {node["NodeManagerAddress"] for node in muster.nodes()} == {"127.0.0.1"}
    assert muster.cluster_resources()["GPU"] == 8
    assert "GPU" not in muster.available_resources()

    muster.remove_placement_group(pg)
    assert muster.placement_group_table(pg)["state"] == "REMOVED"
    assert muster.available_resources()["GPU"] == 8
    for name in ("ported", "never-made"):
        with pytest.raises(ValueError, match=name):
            muster.get_placement_group(name)


def test_bundles_have_their_node_and_devices(cluster):
    with cluster.placement_group([{"GPU": 2, "memory": "1Ki"}, GPU], bundle_label_selector=[{"muster/node": "node-1"}] * 2) as group:
        assert group.wait()
        first, second = group.bundles
        assert (first.node, first.simulated, first.resources) == ("node-1", True, {"GPU": 2, "memory": 1024})
        assert len({*first.gpus, *second.gpus}) == 3
        assert {gpu.index for gpu in cluster.nodes()[1].gpus if not gpu.available} == {*first.gpus, *second.gpus}
    assert group.info().state == "REMOVED"
    group.release()
    with pytest.raises(muster.ClosedError):
        group.wait()


def test_a_waiting_group_says_why_and_is_placed_later(cluster, capfd):
    with cluster.reserve({"name": "holder", "bundles": [GPU] * 8}) as holder, cluster.placement_group([GPU]) as group:
        ready = group.ready()
        assert not group.wait(0.05)
        assert "holder" in group.reason
        assert not group.info().infeasible
        while "holder" not in capfd.readouterr().err:
            assert not group.wait(timeout=0.1)
        holder.release()
        assert ready.result().info().state == "CREATED"


def test_a_reservation_that_times_out_is_withdrawn(cluster):
    with cluster.create({"bundles": [{"GPU": 9}]}) as group:
        assert group.info().infeasible
    with pytest.raises(muster.TimeoutError, match="needs 9 GPUs") as raised:
        cluster.reserve({"name": "large", "bundles": [{"GPU": 9}]}, timeout=2)
    assert raised.value.code == "not_placed"
    assert "large" not in [info.name for info in cluster.groups()]


def test_priority_and_topology_are_passed_on(cluster):
    with cluster.placement_group([GPU] * 8, preemptible=True) as low:
        assert low.wait()
        with cluster.placement_group([GPU] * 4, "SPREAD", topology=[{"require": "node", "every": 2}], priority=5, name="high") as high:
            assert high.wait()
            assert [bundle.node for bundle in high.bundles] == ["node-0", "node-0", "node-1", "node-1"]
            assert "high" in low.info().preempted.by


def test_a_group_grows_and_shrinks(cluster):
    with cluster.reserve({"strategy": "STRICT_SPREAD", "bundles": [GPU]}) as group:
        assert group.grow([GPU]) == [1]
        assert group.wait()
        assert {bundle.node for bundle in group.bundles} == {"node-0", "node-1"}
        assert group.grow([GPU]) == [2]
        assert not group.wait(0.05)
        group.shrink([0])
        assert group.wait()
        assert [bundle.index for bundle in group.bundles] == [1, 2]
        with pytest.raises(muster.InvalidError, match="bundle 9"):
            group.shrink([9])


def test_watching_ends_with_the_group(cluster):
    with cluster.reserve({"bundles": [GPU]}) as group:
        states = group.watch()
        assert next(states).state == "CREATED"
    assert list(states)[-1].state == "REMOVED"


@pytest.mark.parametrize("form", ["bare", "among options", "file", "not a dict"])
def test_device_groups(cluster, tmp_path, form):
    options = {"model": "ignored", "device_groups": BLOCK}
    (tmp_path / "rlhf.yaml").write_text(json.dumps(options, default=list))
    forms = {"bare": BLOCK, "among options": options, "file": tmp_path / "rlhf.yaml", "not a dict": types.MappingProxyType(options)}
    with muster.reserve(forms[form]) as group:
        roles = group.roles
    assert roles["trainer"] == roles["rollout"]
    assert [(rank.rank, rank.node_rank, len(rank.gpus)) for rank in roles["trainer"]] == [(0, 0, 1), (1, 0, 1), (2, 1, 1), (3, 1, 1)]
    assert [(rank.device, rank.node_rank, rank.node) for rank in roles["sampler"]] == [("CPU", None, "node-0"), ("CPU", None, "node-1")]


def test_a_plan_reserves_nothing(cluster):
    assert muster.plan({"bundles": [GPU] * 8}).state == "CREATED"
    assert muster.available_resources()["GPU"] == 8
    nodes = [{"name": "big", "resources": {"GPU": 16}}]
    assert muster.plan({"bundles": [{"GPU": 16}]}, nodes=nodes).bundles[0].node == "big"
    assert muster.plan({"bundles": [{"GPU": 17}]}, nodes=nodes).infeasible
    job = muster.JobSpec(roles={"trainer": muster.Role(script="train.py", workers=2, resources={"GPU": 4})})
    assert [rank.node for rank in muster.plan(job).roles["trainer"]] == ["node-0", "node-1"]


def test_only_a_detached_group_outlives_its_client(cluster):
    with muster.connect(cluster.address, token_file=cluster.token_file, namespace="team") as client:
        owned, detached = muster.placement_group([GPU]), muster.placement_group([GPU], name="kept", lifetime="detached")
        assert detached.wait()
        assert [info.id for info in client.groups()] == [owned.id, detached.id]
    with pytest.raises(muster.ClosedError, match="client"):
        owned.info()
    with pytest.raises(muster.NotFoundError):
        muster.get_placement_group("kept")
    assert cluster.group(owned.id).info().state == "REMOVED"
    with cluster.group(detached.id) as group:
        assert (group.info().state, group.info().namespace) == ("CREATED", "team")


def test_a_worker_finds_its_own_group_and_one_that_was_pickled(cluster, run_script):
    script = """
        import os, pickle, sys, muster
        print(muster.get_current_placement_group().bundle_specs)
        print(pickle.loads(bytes.fromhex(sys.argv[1][1:])).info().name)
    """
    with cluster.reserve({"name": "passed", "bundles": [GPU]}) as group:
        assert run_script(script, args=["x" + pickle.dumps(group).hex()], resources={"CPU": 3}) == ["[{'CPU': 3.0}]", "passed"]
        assert copy.deepcopy(group).info().name == "passed"


def test_an_actor_spawns_into_a_group_that_it_was_given(cluster):
    class Member:
        def group(self):
            return muster.get_current_placement_group()

        def recruit(self, group):
            return group.spawn(Member).group()

    with cluster.reserve({"bundles": [{"CPU": 1}]}) as first, cluster.reserve({"bundles": [GPU]}) as second:
        (member,) = first.spawn(Member)
        assert member.group() == first
        assert member.recruit(second) == [second]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bundles": []}, "bundles"),
        ({"bundles": GPU}, "bundles"),
        ({"bundles": [{"GPU": 1.5}]}, "^bundle 0: GPU is 1.5"),
        ({"bundles": [{"CPU": float("nan")}]}, "request"),
        ({"bundles": [GPU], "strategy": "TIGHT"}, "TIGHT"),
        ({"bundles": [GPU], "lifetime": "forever"}, "lifetime"),
        ({"bundles": [GPU], "bundle_label_selector": [{}, {}]}, "selector"),
        ({"bundles": [GPU], "name": "two words"}, "name"),
        ({"bundles": [GPU], "timeout": -1}, "timeout"),
    ],
)
def test_a_bad_request_is_refused(cluster, arguments, message):
    with pytest.raises(muster.InvalidError, match=message) as refusal:
        muster.placement_group(**arguments)
    assert refusal.value.code == "invalid"


def test_a_bad_file_is_refused_with_its_line(cluster, tmp_path):
    (tmp_path / "group.yaml").write_text("name: a\nbundels: [{GPU: 1}]\n")
    with pytest.raises(muster.InvalidError, match=r'group\.yaml:2: unknown field "bundels"'):
        cluster.reserve(tmp_path / "group.yaml")
    with pytest.raises(muster.InvalidError, match=r"missing\.yaml"):
        cluster.reserve(tmp_path / "missing.yaml")
