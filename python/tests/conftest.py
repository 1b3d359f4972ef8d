import os
import sys
import textwrap
from pathlib import Path

import pytest
from parties import bottleneck, form_group, open_endpoint, start_child  # noqa: F401

import muster


def pytest_configure():
    for of_your_own_cluster in ("MUSTER_ADDRESS", "MUSTER_TOKEN", "MUSTER_NAMESPACE"):
        os.environ.pop(of_your_own_cluster, None)


def pytest_collection_modifyitems(items):
    for item in items:
        if not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(180))


@pytest.fixture(scope="session")
def cluster():
    """The nodes node-0 and node-1, each with 64 CPUs and 4 simulated GPUs. A test gives back what it takes."""
    with muster.local(nodes=2, cpus=64, simulated_gpus=4, timeout=120) as cluster:
        yield cluster


@pytest.fixture
def run_script(cluster, tmp_path):
    """Runs a script's text as a job, and returns the lines of its standard output, rank after rank.

    role has the other fields of the job's one role, "main". A failure raises JobError, and pytest shows all that was printed.
    """

    def run(text, workers=1, *, args=(), strategy="PACK", **role):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(text))
        main = {"workers": workers, "command": [sys.executable, str(script), *args], **role}
        with cluster.submit({"strategy": strategy, "roles": {"main": main}}, attached=True) as job:
            try:
                job.wait()
            finally:
                lines = list(job.logs(timeout=30))
                print(*lines, sep="\n")
        return [line.text for line in sorted(lines, key=lambda line: (line.instance, line.rank)) if not line.stderr]

    return run


@pytest.fixture(scope="session")
def other_python():
    """A real interpreter of another minor version than this one. `make test-python` installs both."""
    tools = Path(os.environ.get("TOOLS") or Path(__file__).parents[2] / ".tools")
    path = tools / ("python-tests" if sys.version_info[:2] == (3, 10) else "python-3.10") / "bin/python"
    assert path.exists(), "run `make test-python`"
    return path
