"""The Python of the manual, run as it is printed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    ("page", "which"),
    [
        ("README.md", slice(None)),
        ("docs/python.md", slice(None)),
        ("docs/python/tensors.md", slice(None)),
        ("docs/from-ray.md", slice(2, 3)),
    ],
)
def test_a_page_prints_what_its_comments_say(page, which, tmp_path):
    program = "\n".join(blocks(page)[which])
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).splitlines()
    promised = re.findall(r"print\(.*\)  # (.*[^.\n])\n", program)
    assert promised or "assert" in program
    assert set(promised) <= set(printed)


def test_the_port_from_ray_is_shown_as_it_is_run():
    for name, shown in zip(["on_ray.py", "on_muster.py"], blocks("docs/from-ray.md"), strict=False):
        assert (ROOT / "examples/python/from-ray" / name).read_text().endswith('"""\n\n' + shown)
