"""Actors on a real cluster. Their classes are defined in the tests, and so travel by value."""

import asyncio
import functools
import gc
import math
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time

import cloudpickle
import pytest

import muster

cloudpickle.register_pickle_by_value(sys.modules[__name__])


class OutOfBlocks(Exception):
    pass


class Probe:
    def __init__(self, start=0, *, step=1):
        self.value, self.step, self.seen = start, step, []
        self.thread = threading.get_ident()

    def count(self):
        self.value += self.step
        return self.value

    def echo(self, /, *args, **kwargs):
        return args, kwargs

    def note(self, item):
        self.seen.append(item)
        return len(self.seen)

    def notes(self):
        return self.seen

    def run(self, function, *args):
        return function(*args)

    def on_first_thread(self):
        return threading.get_ident() == self.thread == threading.main_thread().ident

    def fail(self, only_rank):
        if int(os.environ["RANK"]) != only_rank:
            self.block()
        raise OutOfBlocks("7 more are needed")

    def block(self, flag=None):
        """Waits in a call of Muster's that only a cancellation ends."""
        with muster.placement_group([{"unobtainable": 1}]) as never:
            try:
                if flag:
                    flag.touch()
                never.wait(None)
            except muster.CancelledError:
                self.seen.append("cancelled")
                raise

    def until(self, flag):
        wait_for(flag.exists)


def wait_for(condition):
    while not condition():
        time.sleep(0.01)


def rank():
    return int(os.environ["RANK"])


@pytest.fixture
def group(cluster):
    with cluster.placement_group([{"GPU": 1}] * 2, "STRICT_SPREAD") as group:
        yield group


@pytest.fixture(scope="module")
def probes(cluster):
    with cluster.placement_group([{"CPU": 1}] * 2, "STRICT_SPREAD") as group:
        yield group.spawn(Probe)


def test_each_rank_is_a_process_with_its_state_and_its_gpu(group):
    actors = group.spawn(Probe, args=(10,), kwargs={"step": 5}, env={"MODE": "eval"})
    assert [actors[1].count(), actors.count(), actors[::-1].count()] == [15, [15, 20], [25, 20]]
    seen = actors.run(lambda: (rank(), os.environ["MUSTER_NODE"], os.environ["CUDA_VISIBLE_DEVICES"], os.environ["MODE"]))
    assert seen == [(b.index, b.node, str(b.gpus[0]), "eval") for b in group.bundles]
    assert muster.locate(actors[1]) == muster.ActorInfo(role="Probe", rank=1, bundle=1, node=group.bundles[1].node)
    assert actors.on_first_thread() == [True, True]

    pids = actors.run(os.getpid)
    muster.kill(actors)
    assert not any(os.path.exists(f"/proc/{pid}") for pid in pids)
    with pytest.raises(muster.ActorDiedError, match="stopped"):
        actors[0].count()


def test_blocking_futures_and_await_agree(probes):
    async def both():
        return await asyncio.gather(probes[0].echo.remote(1, self=2), probes.echo.remote(3))

    assert probes[0].echo(1, self=2) == muster.get(probes[0].echo.remote(1, self=2)) == ((1,), {"self": 2})
    assert asyncio.run(both()) == [((1,), {"self": 2}), [((3,), {})] * 2]
    assert probes.echo.each("ab", [1, 2], to="all") == [(("a", 1), {"to": "all"}), (("b", 2), {"to": "all"})]


def test_calls_keep_their_order_past_a_full_mailbox(group, tmp_path):
    (actor,) = group.spawn(Probe, bundles=[0], max_pending_calls=4)
    actor.until.remote(tmp_path / "open")  # Dropping a future does not cancel it.
    futures = [actor.note.remote(i) for i in range(3000)]
    futures[1500].cancel()
    assert not futures[0].done()
    (tmp_path / "open").touch()
    assert actor.notes() == [i for i in range(3000) if i != 1500]
    assert muster.get(futures[:1500]) == list(range(1, 1501))
    with pytest.raises(muster.CancelledError):
        futures[1500].result()


def test_a_caller_that_runs_far_ahead_is_held_back(group, tmp_path):
    (actor,) = group.spawn(Probe, bundles=[0], max_pending_calls=1)
    actor.until.remote(tmp_path / "never")
    actor.note.remote(bytes(40 << 20))
    actor.note.remote(bytes(40 << 20))
    with pytest.raises(muster.TimeoutError, match="earlier calls still wait"):
        actor.note.options(timeout=0.2).remote(b"")


def test_an_exception_has_its_traceback_rank_and_node_and_cancels_the_other_ranks(group):
    actors = group.spawn(Probe)
    with pytest.raises(muster.ActorError) as caught:
        actors.fail(1)
    error, node = caught.value, group.bundles[1].node
    assert (error.role, error.rank, error.node, error.code) == ("Probe", 1, node, "raised")
    assert str(error).startswith(f"Probe rank 1 on node {node}: fail raised OutOfBlocks: 7 more are needed\n")
    assert 'raise OutOfBlocks("7 more are needed")' in error.traceback
    assert "_serving" not in error.traceback
    assert isinstance(error.__cause__, OutOfBlocks)
    assert pickle.loads(pickle.dumps(error)).rank == 1
    assert actors.count() == [1, 1]


def test_get_raises_a_later_failure_while_an_earlier_call_waits(probes):
    futures = [actor.fail.remote(1) for actor in probes]
    with pytest.raises(muster.ActorError, match="rank 1"):
        muster.get(futures)
    futures[0].cancel()


def test_a_time_out_cancels_the_call_but_one_on_a_future_does_not(group, tmp_path):
    (actor,) = group.spawn(Probe, bundles=[0])
    slow = actor.block.remote(tmp_path / "blocked")
    wait_for((tmp_path / "blocked").exists)
    with pytest.raises(muster.TimeoutError, match=r"Probe\.block on rank 0"):
        slow.result(0.05)
    with pytest.raises(TimeoutError, match="Probe rank 0 on node"):
        actor.note.options(timeout=0.05)("never run")
    assert not slow.done()
    slow.cancel()
    assert actor.notes() == ["cancelled"]


@pytest.mark.parametrize("wait", [muster.get, muster.wait, lambda futures: futures[0].result()])
def test_a_cancelled_method_stops_waiting_for_futures(probes, tmp_path, wait):
    def block():
        with muster.placement_group([{"unobtainable": 1}]) as never:
            (tmp_path / "blocked").touch()
            wait([never.ready()])

    call = probes[0].run.remote(block)
    wait_for((tmp_path / "blocked").exists)
    call.cancel()
    assert probes[0].run.options(timeout=30)(abs, -1) == 1


def test_a_cancelled_method_still_gives_back_what_it_holds(cluster, group, tmp_path):
    def block():
        sleeper = {"name": "left-behind", "roles": {"a": {"command": ["sleep", "1000"]}}}
        never = muster.placement_group([{"unobtainable": 1}], name="left-behind-too")
        with never, muster.submit(sleeper), group.spawn(Probe, bundles=[1], name="left-behind"):
            (tmp_path / "blocked").touch()
            never.wait(None)

    (actor,) = group.spawn(Probe, bundles=[0])
    call = actor.run.remote(block)
    wait_for((tmp_path / "blocked").exists)
    call.cancel()
    actor.count()
    assert (cluster.group("left-behind-too").info().state, cluster.job("left-behind").info().state) == ("REMOVED", "STOPPED")
    with pytest.raises(muster.NotFoundError):
        muster.get_actor("left-behind", client=cluster)


def test_polling_with_wait_keeps_nothing(probes, tmp_path):
    slow = probes[0].until.remote(tmp_path / "open")
    gc.collect()
    before = len(gc.get_objects())
    for _ in range(1000):
        muster.wait([slow], timeout=1e-6)
    gc.collect()
    grown = len(gc.get_objects()) - before
    (tmp_path / "open").touch()
    assert grown < 1000
    assert muster.wait([slow], timeout=math.inf) == ([slow], [])


def test_wait_returns_what_is_done(probes, tmp_path):
    slow, quick = probes[0].until.remote(tmp_path / "open"), probes[1].echo.remote()
    assert muster.wait([slow, quick]) == ([quick], [slow])
    assert muster.wait([slow], timeout=0.01) == ([], [slow])
    (tmp_path / "open").touch()
    assert muster.wait([slow, quick], num_returns=2) == ([slow, quick], [])


def test_what_cannot_travel_is_refused_and_the_actor_goes_on(probes):
    class Unreadable:
        def __reduce__(self):
            return int, ("x",)

    actor = probes[0]
    for call, kind, words in [
        (lambda: actor.echo(threading.Lock()), muster.InvalidError, "an argument of echo cannot be pickled"),
        (lambda: actor.echo(actor.count.remote()), muster.InvalidError, "send its result"),
        (lambda: actor.echo(bytes(65 << 20)), muster.InvalidError, "64 MiB"),
        (lambda: actor.echo(Unreadable()), muster.ActorError, "unpickling the call raised ValueError"),
        (lambda: actor.run(threading.Lock), muster.ActorError, "its result cannot be pickled"),
        (lambda: actor.run(bytes, 65 << 20), muster.ActorError, "64 MiB"),
        (lambda: actor.run(Unreadable), muster.InvalidError, "cannot be unpickled here"),
        (lambda: actor.cuont(), AttributeError, "Probe has no method 'cuont'"),
        (lambda: probes.echo.each([1]), muster.InvalidError, "each of the 2 actors"),
        (lambda: muster.kill(actor), muster.InvalidError, "stop together"),
        (lambda: muster.get([1]), muster.InvalidError, "futures"),
        (lambda: muster.wait([actor.echo.remote()], num_returns="1"), muster.InvalidError, "num_returns"),
        (lambda: actor.echo.options(timeout=-1).remote(), muster.InvalidError, "timeout"),
    ]:
        with pytest.raises(kind, match=words):
            call()
    assert actor.run(bytes, 5 << 20) == bytes(5 << 20)


def test_a_constructor_that_raises_stops_the_spawn(group):
    class Model:
        def __init__(self):
            threading.Thread(target=time.sleep, args=(1000,)).start()
            if rank() == 1:
                raise MemoryError("no room for the model")

    with pytest.raises(muster.ActorDiedError, match=r"Model rank 1 on node .*: its constructor raised MemoryError: no room") as caught:
        group.spawn(Model, name="model")
    assert "in __init__" in caught.value.traceback


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"args": "x"}, "args must be"),
        ({"bundles": [2]}, "no bundle 2"),
        ({"role": "trainer"}, "no roles; use bundles="),
        ({"bundles": []}, "^bundles is empty"),
        ({"count": 0}, "^count must be from 1"),
        ({"max_pending_calls": 0}, "^max_pending_calls must be"),
        ({"max_pending_calls": 2**30}, "^max_pending_calls must be"),
        ({"max_pending_calls": 2, "max_concurrency": 3}, "^max_concurrency is 3; it must be from 1 to max_pending_calls, 2"),
        ({"excludes": None}, "^excludes must be a list"),
        ({"role": "a", "count": 1}, "only one of"),
        ({"env": {"A": 1}}, "must be a str"),
        ({"max_restarts": -2}, "max_restarts"),
        ({"max_concurrency": 0}, "concurrency"),
        ({"working_dir": "/no/such/folder"}, "working_dir"),
        ({"store": "redis"}, "redis"),
        ({"python": 3}, "python must be"),
    ],
)
def test_bad_options_are_refused(group, options, words):
    with pytest.raises(muster.InvalidError, match=words):
        group.spawn(Probe, **options)


def test_a_dead_actor_restarts_within_its_budget(group):
    (actor,) = group.spawn(Probe, args=(10,), bundles=[1], max_restarts=1)
    assert actor.count() == 11
    with pytest.raises(muster.ActorDiedError, match=r"rank 0 on node .*SIGKILL"):
        actor.run(lambda: os.kill(os.getpid(), signal.SIGKILL))
    assert (actor.count(), actor.run(lambda: muster.current_worker().generation)) == (11, 2)
    with pytest.raises(muster.ActorDiedError, match="3"):
        actor.run(sys.exit, 3)
    with pytest.raises(muster.ActorDiedError):
        actor.count()


def test_handles_pass_between_actors_and_names_find_them(cluster, group):
    counter = group.spawn(Probe, bundles=[0], name="counter")[0]
    (user,) = group.spawn(Probe, bundles=[1])
    assert user.run(lambda handle: handle.count(), counter) == 1
    assert user.run(lambda method: method.remote().result(), counter.count) == 2
    assert user.run(lambda: muster.get_actor("counter").count()) == 3
    assert muster.get_actor("counter", client=cluster) == counter

    children = user.run(lambda group: group.spawn(Probe, args=(7,)), group)
    assert children.count() == [8, 8]
    with pytest.raises(muster.NotFoundError):
        muster.get_actor("nobody", client=cluster)
    with pytest.raises(muster.InvalidError, match="counter"):
        group.spawn(Probe, name="counter")


def test_threads_run_so_many_calls_at_once(group):
    class Meeting:
        def __init__(self):
            self.barrier = threading.Barrier(3)

        def meet(self):
            return self.barrier.wait()

    (actor,) = group.spawn(Meeting, bundles=[0], max_concurrency=3)
    assert sorted(muster.get([actor.meet.remote() for _ in range(3)])) == [0, 1, 2]


def test_async_methods_share_a_loop_and_can_be_cancelled(group, probes):
    class Server:
        def __init__(self):
            self.loop, self.entered, self.cancelled = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

        async def generate(self):
            self.entered.set()
            try:
                await asyncio.Event().wait()
            finally:
                self.cancelled.set()

        async def event(self, name):
            return await getattr(self, name).wait()

        async def relay(self, other):
            return await other.echo.remote("hello")

        def plain(self):
            return 1 / (asyncio.get_running_loop() is not self.loop)

    with group.spawn(Server, bundles=[0]) as (server,):
        request = server.generate.remote()
        assert server.event("entered")
        assert server.relay(probes[0]) == (("hello",), {})
        request.cancel()
        assert server.event("cancelled")
        with pytest.raises(muster.ActorError, match="ZeroDivisionError"):
            server.plain()


def test_decorated_async_methods_and_dunder_call_are_methods(group):
    def traced(function):
        return functools.wraps(function)(lambda *args: function(*args))

    class Decorated:
        @traced
        async def double(self, x):
            return 2 * x

    class Scorer:
        async def __call__(self, x):
            return -x

    assert group.spawn(Decorated, bundles=[0]).double(2) == [4]
    assert group.spawn(Scorer, bundles=[0], name="scorer").__call__(2) == [-2]
    assert muster.get_actor("scorer", client=group._client).__call__.remote(3).result() == -3


class AsyncProbe(Probe):
    async def nothing(self):
        pass


@pytest.mark.parametrize("cls", [Probe, AsyncProbe])
def test_a_fork_can_be_terminated_and_the_actor_goes_on(group, cls):
    def terminate_forks():
        forks = [multiprocessing.get_context("fork").Process(target=time.sleep, args=(20,)) for _ in range(10)]
        for fork in forks:
            fork.start()
            fork.terminate()
        return {fork.join() or fork.exitcode for fork in forks}

    (actor,) = group.spawn(cls, bundles=[0])
    assert actor.run(terminate_forks) == {-signal.SIGTERM}
    assert actor.count() == 1


def test_work_that_a_method_leaves_behind_outlives_its_call(group, tmp_path):
    class Server:
        async def begin(self):
            self.waiting = muster.placement_group([{"unobtainable": 1}])
            self.task = asyncio.create_task(asyncio.to_thread(self.waiting.wait, None))
            await asyncio.to_thread(self.waiting.wait, 0.2)

        async def end(self):
            self.waiting.release()
            await self.task

    (server,) = group.spawn(Server, bundles=[0])
    server.begin()
    with pytest.raises(muster.ActorError, match="ClosedError"):
        server.end()


@pytest.mark.parametrize("cls", [Probe, AsyncProbe])
def test_a_stop_unwinds_the_method_and_runs_exit_handlers(group, tmp_path, cls):
    def work():
        import atexit

        atexit.register((tmp_path / "atexit").touch)
        try:
            (tmp_path / "working").touch()
            time.sleep(1000)
        finally:
            (tmp_path / "finally").touch()

    with group.spawn(cls, bundles=[0]) as (actor,):
        call = actor.run.remote(work)
        wait_for((tmp_path / "working").exists)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["atexit", "finally", "working"]
    with pytest.raises(muster.ActorDiedError, match="stopped"):
        call.result()


def test_torch_distributed_and_a_forking_data_loader_work(group):
    class Trainer:
        def __init__(self):
            import torch.distributed

            torch.distributed.init_process_group()

        def total(self):
            import torch

            loader = torch.utils.data.DataLoader(range(10 * rank(), 10 * rank() + 4), num_workers=2, multiprocessing_context="fork")
            total = sum(loader)
            torch.distributed.all_reduce(total)
            return total.item()

    trainers = group.spawn(Trainer)
    assert trainers.total() == trainers.total() == [52, 52]


def test_torch_tensors_travel_without_the_rest_of_their_storage(probes):
    import torch

    rows = torch.arange(20 << 20, dtype=torch.int32).view(-1, 4)  # 80 MiB
    for tensor in rows[7], rows[:3].T, torch.ones(9, requires_grad=True)[2:], rows[1].to(torch.float8_e4m3fn), rows[2].view(torch.uint32):
        back = probes[0].run(lambda same: same, tensor)
        assert (back.dtype, back.tolist(), back.requires_grad) == (tensor.dtype, tensor.tolist(), tensor.requires_grad)


def test_the_loss_of_a_node_is_named_and_the_actor_moves(tmp_path):
    with muster.local(nodes=2, cpus=1) as cluster:
        (actor,) = cluster.placement_group([{"CPU": 1}]).spawn(Probe, max_restarts=1)
        node = muster.locate(actor).node
        call = actor.run.remote(lambda: ((tmp_path / "running").touch(), time.sleep(1000)))
        wait_for((tmp_path / "running").exists)
        cluster._kill_node(node)
        with pytest.raises(muster.ActorDiedError, match=node):
            call.result()
        assert actor.run(lambda: os.environ["MUSTER_NODE"]) != node
    with pytest.raises(muster.ClosedError):
        actor.count()
