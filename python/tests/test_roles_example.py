import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/python/roles/best_of_n.py"


def run(*arguments, cwd):
    printed = subprocess.check_output([sys.executable, EXAMPLE, *arguments], cwd=cwd, text=True)
    places = {(role, int(rank)): place for role, rank, place in re.findall(r"^(\w+) (\d+) is on (.*)", printed, re.MULTILINE)}
    return places, [int(count) for count in re.findall(r"solves (\d+) of 40", printed)]


def test_the_file_places_the_roles_and_does_not_change_the_result(cluster, tmp_path, monkeypatch):
    places, (first, best) = run(cwd=tmp_path)
    gpus = [f"node-{node}, simulated GPU [{index}]" for node in (0, 1) for index in (0, 1)]
    assert [places["prm", rank] for rank in range(4)] == [places["orm", rank] for rank in range(4)] == gpus
    assert {places["sampler", 0], places["sampler", 1]} == {"node-0, CPU", "node-1, CPU"}
    assert first < 25 and best > 35

    (tmp_path / "small.yaml").write_text("device_groups:\n  all: {device: CPU, ranks: 1, workers: [sampler, prm, orm]}\n")
    monkeypatch.setenv("MUSTER_TOKEN_FILE", cluster.token_file)
    places, solved = run("small.yaml", "--address", cluster.address, cwd=tmp_path)
    assert (len(places), solved) == (3, [first, best])
