import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_page_runs_from_top_to_bottom(tmp_path):
    program = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python/placement.md").read_text(), re.DOTALL))
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    for promised in ("node-0 4.0 Simulated GPU", "0 node-0 [0, 1]", "STRICT_SPREAD needs", "[trainer 0] 0 ['--lr', '3e-4']"):
        assert promised in printed
