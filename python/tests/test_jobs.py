import dataclasses
import datetime
import os
import subprocess
import sys
import urllib.request

import pytest

import muster
from muster import JobSpec, Role

SLEEP = ["sleep", "600"]


def one(**role):
    return JobSpec(roles={"main": Role(**role)})


def output(job):
    job.wait()
    return sorted(line.text for line in job.logs())


def until(job, condition):
    return next(info for info in job.watch() if condition(info))


def test_workers_know_their_ranks(run_script):
    assert run_script("import os; print(os.environ['RANK'], os.environ['WORLD_SIZE'])", 2) == ["0 2", "1 2"]


def test_a_file_is_read_from_its_own_folder(cluster, tmp_path):
    (tmp_path / "note").write_text("shipped")
    (tmp_path / "job.yaml").write_text("name: from-file\nworking_dir: .\nroles:\n  reader: {command: [cat, note]}\n")
    job = muster.submit(tmp_path / "job.yaml")
    assert (job.name, output(job)) == ("from-file", ["shipped"])
    assert cluster.job("from-file").id == cluster.job(job.id).id == job.id
    (info,) = [info for info in cluster.jobs() if info.id == job.id]
    assert (info.state, info.failure, info.workers[0].exit_code) == ("SUCCEEDED", None, 0)
    assert info.submitted <= info.ended <= datetime.datetime.now(datetime.timezone.utc)


def test_every_typed_field_is_one_that_go_reads(cluster, tmp_path):
    web = Role(
        module="http.server",
        python=sys.executable,
        args=["--help"],
        workers=2,
        resources={"GPU": 1, "memory": "1Mi"},
        label_selector={"muster/node": "node-1"},
        topology=[{"require": "node"}],
        env={"A": "b"},
        instance_size=1,
        ports=["http"],
        ready_path="/",
        service=True,
        min_instances=1,
        max_restarts=1,
        visible_devices="own",
        store="node",
        store_allow=["127.0.0.1"],
    )
    roles = {
        "web": web,
        "a": Role(binary="/bin/true", colocate_with="web"),
        "b": Role(command=SLEEP, after=["a"]),
        "c": Role(script="x.py"),
    }
    block = {"c": {"device": "CPU", "ranks": 1, "workers": ["c"]}}
    spec = JobSpec(
        roles=roles,
        name="typed",
        namespace="elsewhere",
        priority=3,
        preemptible=True,
        working_dir=tmp_path,
        excludes=["*.bin"],
        strategy="SPREAD",
        topology=[{"prefer": "rack"}],
        device_groups=block,
    )
    assert None not in vars(spec).values()
    assert all(any(getattr(role, field.name) is not None for role in roles.values()) for field in dataclasses.fields(Role))
    with cluster.submit(spec) as job:
        info = job.info()
    assert (info.name, info.namespace, info.priority, info.preemptible) == ("typed", "elsewhere", 3, True)
    assert [(worker.role, worker.instance) for worker in info.workers if worker.role == "web"] == [("web", 0), ("web", 1)]


def test_a_script_runs_as_python_would_run_it(cluster, tmp_path):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/near.py").write_text("")
    (tmp_path / "tools/main.py").write_text("import sys, near; print(__name__, sys.argv, sys.executable, sys.flags.optimize)")
    role = {"script": "tools/main.py", "args": ["-c", "a b"]}
    roles = {"default": role, "flags": {**role, "python": [sys.executable, "-O"]}, "module": {"module": "tools.near"}}
    expected = f"__main__ ['tools/main.py', '-c', 'a b'] {sys.executable}"
    assert output(cluster.submit({"working_dir": tmp_path, "roles": roles})) == [f"{expected} 0", f"{expected} 1"]


def test_a_node_without_the_drivers_path_uses_python3(cluster, monkeypatch):
    folder = os.path.dirname(sys.executable)
    monkeypatch.setattr(sys, "executable", "/only/on/the/driver/python")
    job = cluster.submit(one(module="platform", env={"PATH": folder}))
    assert output(job)[0].startswith("Linux")


def test_another_python_is_refused_with_both_named(cluster, other_python):
    theirs = subprocess.check_output([other_python, "-c", "import sys; print(*sys.version_info[:2], sep='.', end='')"], text=True)
    with pytest.raises(muster.JobError, match=rf"is Python {theirs} .* the driver has Python 3\.{sys.version_info.minor} "):
        cluster.submit(one(module="platform", python=other_python)).wait()


def test_another_muster_is_refused_with_both_named(cluster, tmp_path):
    (tmp_path / "muster.py").write_text("__version__ = '0.0.7'")
    with pytest.raises(muster.JobError, match=rf"with Muster 0\.0\.7, but the driver .* with Muster {muster.__version__}"):
        cluster.submit(one(module="platform", env={"PYTHONPATH": str(tmp_path)})).wait()


def test_a_failure_names_its_worker(cluster):
    job = cluster.submit(one(workers=2, command=["sh", "-c", "[ $RANK = 0 ] && exec sleep 600; echo broken >&2; exit 7"]))
    with pytest.raises(muster.JobError, match="main rank 1") as raised:
        job.start_wait().result()
    error, failure = raised.value, job.info().failure
    assert (error.role, error.rank, error.exit_code, error.tail.strip()) == ("main", 1, 7, "broken")
    assert (failure.node, failure.exit_code) == (error.node, 7)


def test_logs_are_followed_while_the_job_runs(cluster, tmp_path):
    script = f"echo one; until [ -e {tmp_path}/go ]; do sleep 0.02; done; printf 'tw\\377o\\n' >&2"
    lines = cluster.submit(one(command=["sh", "-c", script])).logs(follow=True)
    assert str(next(lines)) == "[main 0] one"
    (tmp_path / "go").touch()
    assert [(line.text, line.stderr) for line in lines] == [("tw\ufffdo", True)]


def test_a_time_out_leaves_the_job_running_and_with_stops_it(cluster):
    with cluster.submit(one(command=SLEEP)) as job:
        until(job, lambda info: info.state == "RUNNING")
        with pytest.raises(muster.TimeoutError):
            job.wait(timeout=0.05)
        with pytest.raises(muster.TimeoutError):
            next(job.logs(follow=True, timeout=0.05))
        assert job.info().state == "RUNNING"
    assert job.info().state == "STOPPED"
    with pytest.raises(muster.JobError, match="stopped"):
        job.wait()


def test_a_service_is_scaled_and_reached(cluster):
    serve = ["sh", "-c", f"exec {sys.executable} -m http.server --bind $MUSTER_HOST $MUSTER_PORT_HTTP"]
    with cluster.submit(one(command=serve, instance_size=1, ports=["http"])) as job:
        job.scale({"main": 2})
        added = until(job, lambda info: len(info.endpoints) == 2).endpoints[1]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{added.address}:{added.ports['http']}") as reply:
            assert reply.status == 200
        job.scale({"main": 1})
        assert len(job.info().endpoints) == 1


def test_only_an_attached_job_ends_with_its_client(cluster):
    with muster.connect(cluster.address, token_file=cluster.token_file) as client:
        attached, free = client.submit(one(command=SLEEP), attached=True), client.submit(one(command=SLEEP))
    with pytest.raises(muster.ClosedError):
        free.info()
    with pytest.raises(muster.JobError, match="stopped"):
        cluster.job(attached.id).wait()
    with cluster.job(free.id) as job:
        until(job, lambda info: info.state == "RUNNING")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("missing.yaml", "missing.yaml"),
        (7, "spec must be a dict"),
        ({"roles": {"a": {"command": SLEEP, "wrokers": 2}}}, '^unknown field "wrokers"; did you mean "workers"'),
        ({"roles": {"a": {"command": SLEEP}}, "working_dir": "/no/such/folder"}, "/no/such/folder"),
        (JobSpec(roles=[Role(command=SLEEP)]), "roles must be a dict"),
        (one(), "needs one of script, module, command and binary; it has none"),
        (one(script="a.py", command=SLEEP), "it has script and command"),
        (one(command=SLEEP, python="python3"), "python goes with script or module"),
        (one(script="a.py", args="--lr 3"), "args must be a list"),
        (one(script="a.py", python=3.10), "python must be"),
        (one(command="python train.py"), "must be a list"),
        (one(command=SLEEP, resources={"GPU": 1.5}), "whole GPUs"),
    ],
)
def test_a_bad_job_is_refused(cluster, spec, message):
    with pytest.raises(muster.InvalidError, match=message):
        cluster.submit(spec)


def test_events_tell_why_a_job_failed(cluster):
    job = cluster.submit(one(command=["sh", "-c", "exit 5"]))
    failed = next(event for event in cluster.events(job=job.name, follow=True) if event.kind == "failed")
    assert (failed.severity, failed.subject, failed.id) == ("ERROR", "job", job.id)
    assert failed.message.endswith("exit code 5")

    events = list(cluster.events(job=job.id))
    assert [event.kind for event in events] == ["submitted", "placed", "confirmed", "started", "worker_failed", "failed"]
    assert list(cluster.events(job=job.id, after=events[-2].index)) == list(cluster.events(job=job.id, last=1)) == [failed]
    assert list(cluster.events(job=job.id, since=failed.time)) == [failed]
    with pytest.raises(muster.NotFoundError):
        next(cluster.events(node="elsewhere"))
    with pytest.raises(muster.InvalidError, match="datetime"):
        next(cluster.events(since="10m"))
