import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import muster
from muster import _native


def test_outside_a_cluster_there_is_no_worker():
    with pytest.raises(muster.InvalidError, match="muster run") as refusal:
        muster.current_worker()
    assert refusal.value.code == "not_worker"


def test_workers_know_themselves_and_find_each_other(run_script):
    script = """
        import muster

        me = muster.current_worker()
        assert muster.current_worker() is me
        print(me.peer, me.world_size, me.bundle, me.generation, me.accelerator, [(gpu.index,) == me.devices for gpu in me.gpus])
        with me.join_group("all") as group, me.publish("data", me.open_endpoint().address):
            print(me.find(muster.Peer("main", 1 - me.rank), "data").name.split(" on ")[0], group.backend)
            group.barrier()
        for peer, kind in (muster.Peer("nobody"), muster.NotFoundError), (me.peer, muster.TimeoutError), ("main", muster.InvalidError):
            try:
                print(me.find(peer, "unpublished", timeout=0.2 if peer == me.peer else None))
            except kind:
                pass
        endpoint = me.open_endpoint(backends=["tcp"])
        me.close()
        try:
            endpoint.address
        except muster.ClosedError:
            print(endpoint.backends, muster.current_worker().open_endpoint().address.name == str(me))
    """
    assert run_script(script, 2, resources={"GPU": 1}) == [
        line
        for rank in range(2)
        for line in (f"Peer(role='main', rank={rank}, instance=0) 2 {rank} 1 GPU [True]", f"main rank {1 - rank} shm", "('tcp',) True")
    ]


def test_a_script_under_muster_run_forms_a_group_of_chosen_members(cluster, tmp_path):
    script = """
        import muster, numpy

        me = muster.current_worker()
        if me.rank != 1:
            group = me.join_group("ends", members=[muster.Peer(me.role, 2), muster.Peer(me.role, 0)], backends=["tcp"], encrypt=True)
            group.broadcast(value := numpy.array(me.rank))
            print("rank", me.rank, "is", group.rank, "over", group.backend, "and has", value)
    """
    command = [_native.FOLDER / "muster", "run", "--workers", "3", "--", sys.executable, "-c", textwrap.dedent(script)]
    reach = {"MUSTER_ADDRESS": cluster.address, "MUSTER_TOKEN": Path(cluster.token_file).read_text().strip()}
    printed = subprocess.check_output(command, env=os.environ | reach, cwd=tmp_path, text=True)
    assert "rank 0 is 1 over tcp and has 2" in printed and "rank 2 is 0 over tcp and has 2" in printed
