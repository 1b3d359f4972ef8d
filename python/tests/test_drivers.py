"""Drivers that are scripts, in processes of their own."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import muster

PRELUDE = """
import os, sys, time, muster
class Runner:
    def run(self, function, *args):
        return function(*args)
group = muster.placement_group([{"CPU": 1}] * 2, "STRICT_SPREAD")
"""


@pytest.fixture
def start(cluster, tmp_path):
    """Starts a script in tmp_path, as a user of the cluster."""
    started = []

    def start(text, prelude=PRELUDE):
        (tmp_path / "driver.py").write_text(prelude + textwrap.dedent(text))
        env = {**os.environ, "MUSTER_ADDRESS": cluster.address, "MUSTER_TOKEN": Path(cluster.token_file).read_text().strip()}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([sys.executable, "driver.py"], cwd=tmp_path, env=env, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def output(process):
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out.splitlines(), err


def test_import_loads_neither_torch_nor_the_library(start):
    lines, _ = output(
        start(
            """
            import sys, muster
            print({"torch", "numpy", "cloudpickle", "asyncio"} & set(sys.modules), "libmuster" in open("/proc/self/maps").read())
            muster.connect()
            print("libmuster" in open("/proc/self/maps").read())
            """,
            prelude="",
        )
    )
    assert lines == ["set() False", "True"]


def test_prints_reach_the_driver_up_to_its_last_call(start):
    lines, err = output(
        start("""
            actors = group.spawn(Runner)
            actors[1].run(lambda: print("uh oh", file=sys.stderr))
            actors.run(lambda: [print("line", i) for i in range(2000)])
            """)
    )
    for rank in range(2):
        assert [line for line in lines if line.startswith(f"[Runner {rank}]")] == [f"[Runner {rank}] line {i}" for i in range(2000)]
    assert "[Runner 1] uh oh\n" in err


def test_a_later_driver_finds_named_actors_and_hears_only_new_lines(start, cluster):
    with cluster.placement_group([{"CPU": 1}], name="lasting", lifetime="detached"):
        spawn = 'muster.get_placement_group("lasting").spawn(Runner, name={0!r}).run(print, {0!r})\n'
        assert output(start(spawn.format("first")))[0] == ["[Runner 0] first"]
        lines, _ = output(start(spawn.format("second") + 'assert muster.get_actor("first").run(abs, -1) == 1'))
        assert lines == ["[Runner 0] second"]


def test_the_working_folder_is_shipped_as_it_is_at_each_spawn(start, tmp_path):
    for name, text in {"reward.py": "SCALE = 2", "data/a.txt": "a", "big.ckpt": "", "env/pyvenv.cfg": "", "lib/more.py": "X = 3"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    lines, _ = output(
        start("""
            sys.path.append("lib")
            def look():
                import more, reward
                return reward.SCALE, more.X, sorted(set(os.listdir()) - {"__pycache__"}), os.path.dirname(reward.__file__)
            before = group.spawn(Runner, excludes=["*.ckpt"])
            open("reward.py", "w").write("SCALE = 50")
            after = group.spawn(Runner)
            for *found, folder in before[1].run(look), after[1].run(look):
                print(*found, folder == os.getcwd())
            """)
    )
    assert lines == [
        "2 3 ['data', 'driver.py', 'lib', 'reward.py'] False",
        "50 3 ['big.ckpt', 'data', 'driver.py', 'lib', 'reward.py'] False",
    ]


def test_a_traceback_quotes_a_script_that_the_node_does_not_have(start):
    lines, _ = output(
        start("""
            class Divider:
                def divide(self, by):
                    return 1 / by
            actors = group.spawn(Divider, working_dir=False)
            os.remove(__file__)
            try:
                actors.divide(0)
            except muster.ActorError as error:
                print(error.traceback)
            """)
    )
    assert lines[1].endswith('driver.py", line 10, in divide')
    assert lines[2] == "    return 1 / by"


def test_a_class_of_the_script_is_unchanged_by_coming_back(start):
    lines, _ = output(
        start("""
            scale = 1
            class Sample:
                seen = 0
                def scaled(self):
                    return scale
            coming = group.spawn(Runner, bundles=[0])[0].run.remote(Sample)
            scale, Sample.seen = 2, 5
            print(type(coming.result()) is Sample, Sample().scaled(), Sample.seen)
            """)
    )
    assert lines == ["True 2 5"]


def test_cached_functions_of_the_script_travel(start):
    lines, _ = output(
        start("""
            import functools
            @functools.cache
            def fibonacci(n):
                return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
            class Table:
                @functools.lru_cache(maxsize=7)
                def look_up(self, n):
                    return fibonacci(n)
                def use(self):
                    return tuple(self.look_up.cache_info())
            (table,) = group.spawn(Table, bundles=[0])
            print(table.look_up(90), table.look_up(90), table.use())
            """)
    )
    assert lines == ["2880067194370816120 2880067194370816120 (1, 1, 7, 1)"]


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_an_actor_can_give_the_script_s_code_to_processes_of_its_own(start, method):
    lines, _ = output(
        start(f"""
            import dataclasses, multiprocessing
            @dataclasses.dataclass
            class Sample:
                value: int
            def square(sample):
                return Sample(sample.value**2)
            def in_pool():
                with multiprocessing.get_context({method!r}).Pool(1) as pool:
                    return pool.map(square, [Sample(2), Sample(3)])
            print(group.spawn(Runner, bundles=[0])[0].run(in_pool) == [Sample(4), Sample(9)])
            """)
    )
    assert lines[-1] == "True"


def test_a_job_hears_the_actors_of_its_own_local_cluster(run_script):
    text = """
        import muster
        class Greeter:
            def greet(self):
                print("hello")
        muster.local(cpus=1).placement_group([{"CPU": 1}]).spawn(Greeter).greet()
        """
    assert run_script(text) == ["[Greeter 0] hello"]


def test_ctrl_c_ends_a_call_and_the_driver_goes_on(start):
    driver = start("""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell has its background jobs ignore it.
        (actor,) = group.spawn(Runner, bundles=[0])
        def block():
            never = muster.placement_group([{"unobtainable": 1}])
            print("blocked")
            never.wait(None)
        try:
            actor.run(block)
        except KeyboardInterrupt:
            print("then", actor.run(abs, -4))
        """)
    assert driver.stdout.readline() == "[Runner 0] blocked\n"
    driver.send_signal(signal.SIGINT)
    assert output(driver)[0] == ["then 4"]


def test_a_blocked_call_lets_other_threads_run(start, tmp_path):
    driver = start("""
        import threading
        (actor,) = group.spawn(Runner, bundles=[0], working_dir=False)
        def await_file(name):
            while not os.path.exists(name):
                time.sleep(0.01)
        threading.Thread(target=lambda: (await_file("asked"), open("answered", "w").close())).start()
        actor.run(lambda: (open("asked", "w").close(), await_file("answered")))
        print("done")
        """)
    assert output(driver)[0] == ["done"]


def test_a_fork_is_refused_and_harms_nothing(start):
    lines, _ = output(
        start("""
            actors = group.spawn(Runner)
            pending = actors[0].run.remote(abs, -1)
            if os.fork() == 0:
                for use in lambda: actors.run(abs, 1), pending.result, group.info, muster.nodes, lambda: group.spawn(Runner):
                    try:
                        use()
                    except muster.ClosedError as error:
                        print("fork" in str(error))
                sys.exit(0)  # With exit handlers and finalizers, which must leave the parent's group alone.
            print(os.wait()[1], pending.result(), actors.run(abs, -2))
            """)
    )
    assert lines == ["True"] * 5 + ["0 1 [2, 2]"]


def test_a_failure_that_nobody_waits_for_is_reported(start):
    _, err = output(
        start("""
            actors = group.spawn(Runner)
            lost = actors[0].run.remote(int, "x")
            muster.wait([lost])
            del lost
            """)
    )
    assert "nobody waited for has failed: Runner rank 0" in err
    assert "ValueError" in err


@pytest.fixture
def group(cluster):
    with cluster.placement_group([{"CPU": 1}]) as group:
        yield group


def test_another_version_of_muster_is_refused_without_restarts(group, tmp_path):
    other = tmp_path / "muster"
    shutil.copytree(Path(muster.__file__).parent, other, ignore=shutil.ignore_patterns("_lib", "__pycache__"))
    (other / "_version.py").write_text('__version__ = "0.0.7"')
    counted = ["sh", "-c", f'echo >> {tmp_path}/starts; exec "$0" "$@"', sys.executable]
    with pytest.raises(
        muster.InvalidError, match=rf"rank 0 on node .* with Muster 0\.0\.7, but .* with Muster {muster.__version__};"
    ) as caught:
        group.spawn(dict, python=counted, env={"PYTHONPATH": str(tmp_path)}, max_restarts=3)
    assert (caught.value.code, (tmp_path / "starts").read_text()) == ("version", "\n")


def test_another_version_of_python_is_refused(group, other_python):
    version = subprocess.check_output([other_python, "-c", "import sys; print(*sys.version_info[:2], sep='.', end='')"], text=True)
    mine = "{}.{}".format(*sys.version_info)
    with pytest.raises(muster.InvalidError, match=rf"is Python {version} with .*, but the driver has Python {mine} with"):
        group.spawn(dict, python=other_python)


def test_a_missing_interpreter_is_named(group):
    with pytest.raises(muster.ActorDiedError, match="/no/such/python"):
        group.spawn(dict, python="/no/such/python", max_restarts=3)


def test_an_actor_refuses_a_caller_of_another_version(start, group):
    group.spawn(dict, name="table")
    lines, _ = output(
        start(
            """
            import muster
            muster._messages.DIALECT = "Python 3.9 with Muster 0.0.7"
            try:
                muster.get_actor("table").keys()
            except muster.ActorError as error:
                print(error)
            """,
            prelude="",
        )
    )
    assert lines[0].endswith(f"with Muster {muster.__version__}, and cannot read a call from Python 3.9 with Muster 0.0.7")
