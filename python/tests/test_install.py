"""Real builds by pip, of a copy of the working tree, into new environments."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import muster

pytestmark = pytest.mark.timeout(1200)  # Go's cache may be empty.

ROOT = Path(__file__).parents[2]
OUTSIDE = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

DRIVER = """
import sys, muster
assert muster.__file__.startswith(sys.argv[1]), muster.__file__

class Doubler:
    def double(self, number):
        return 2 * number

with muster.local(cpus=2):
    job = muster.submit(muster.JobSpec(roles={"main": muster.Role(script="worker.py", workers=2)}, working_dir="."))
    job.wait()
    print(*sorted(line.text for line in job.logs()))
    print(muster.placement_group([{"CPU": 1}]).spawn(Doubler).double(21))
"""


def run(*command, env=OUTSIDE, **options):
    return subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def pip(*arguments, python=sys.executable, env=OUTSIDE):
    command = [sys.executable, "-m", "pip", "--python", python, "--disable-pip-version-check", "--no-cache-dir", *arguments]
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(done.stdout)
    return done


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    run("git", "init", "--quiet", folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false", f"--git-dir={folder}/.git"]
    run(*git, f"--work-tree={ROOT}", "add", "--all", cwd=ROOT)
    run(*git, f"--work-tree={ROOT}", "commit", "--quiet", "--no-verify", "--message=Copy the working tree", cwd=ROOT)
    run("git", "reset", "--quiet", "--hard", cwd=folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def work(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # pytest would keep 100 MB for each.


def environment(python, work):
    run(python, "-m", "venv", "--without-pip", work / "env")
    return work / "env/bin"


def check_without_go(bin, work, installed_in):
    (work / "job").mkdir()
    (work / "job/worker.py").write_text("import muster; print(muster.current_worker().rank)")
    (work / "job/driver.py").write_text(DRIVER)
    bare = {"PATH": str(bin)}
    assert run("python", "driver.py", installed_in, env=bare, cwd=work / "job") == "0 1\n[42]\n"
    for command, flag in [("muster", "plan"), ("muster-head", "--peers"), ("muster-node", "--join")]:
        assert flag in run(command, "--help", env=bare)
    assert subprocess.run(["muster", "no-such-command"], env=bare).returncode == 2


def test_the_version_is_that_of_the_go_code():
    assert f'Version = "{muster.__version__}"' in "".join(file.read_text() for file in (ROOT / "internal/release").glob("*.go"))


def test_the_tools_see_a_torch_that_pip_installed(tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "base")
    (next(tmp_path.glob("base/lib/*/site-packages")) / "torch.py").write_text("print('the base has it')")
    run(ROOT / "test/torch/venv", tmp_path / "base", tmp_path / "over")
    assert run(tmp_path / "over/bin/python", "-c", "import torch") == "the base has it\n"


def test_a_wheel_serves_another_python_that_has_no_go(clone, work, other_python):
    (clone / "python/muster/_lib").mkdir(exist_ok=True)
    for stale in ("libmuster.so", "stale"):
        (clone / "python/muster/_lib" / stale).write_text("of an earlier build")
    assert pip("wheel", "--no-deps", "--wheel-dir", work, clone / "python").returncode == 0
    shutil.rmtree(clone / "python/muster/_lib")
    assert run("git", "status", "--porcelain", cwd=clone) == ""

    (wheel,) = work.glob(f"muster-{muster.__version__}-py3-none-linux_*.whl")
    with zipfile.ZipFile(wheel) as archive:
        others = {name for name in archive.namelist() if not re.fullmatch(r"muster/[\w/]+\.py|muster-.*dist-info/.*", name)}
    assert others == {"muster/py.typed", *(f"muster/_lib/{name}" for name in ("libmuster.so", "head", "node", "muster"))}

    bin = environment(other_python, work)
    assert pip("install", wheel, python=bin / "python", env={**OUTSIDE, "PATH": str(bin)}).returncode == 0
    assert [line.split("==")[0] for line in pip("list", "--format=freeze", python=bin / "python").stdout.split()] == [
        "cloudpickle",
        "muster",
    ]
    check_without_go(bin, work, work / "env")


def test_a_git_url(clone, work):
    bin = environment(sys.executable, work)
    assert pip("install", f"git+{clone.as_uri()}#subdirectory=python", python=bin / "python").returncode == 0
    check_without_go(bin, work, work / "env")


def test_an_editable_install(clone, work):
    bin = environment(sys.executable, work)
    assert pip("install", "--editable", clone / "python", python=bin / "python").returncode == 0
    assert run("git", "status", "--porcelain", cwd=clone) == ""
    check_without_go(bin, work, clone)


@pytest.mark.parametrize(("lack", "message"), [({"PATH": "/nowhere"}, "needs Go 1.26"), ({"CC": "no-such-cc"}, "needs a C compiler")])
def test_a_missing_tool_is_named(clone, work, lack, message):
    done = pip("wheel", "--no-deps", "--wheel-dir", work, clone / "python", env={**OUTSIDE, **lack})
    assert done.returncode != 0
    assert message in done.stdout
