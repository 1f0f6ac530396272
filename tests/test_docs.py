"""Runs the Python blocks of each page, top to bottom, as a reader would."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tables import RHC, ROOT, needs_rhc

BLOCK = re.compile(r"^(?P<skip><!-- not run -->\n+)?```python\n(?P<code>.*?)^```", re.MULTILINE | re.DOTALL)


def program(page):
    """A page's code, on the lines where the page has it, so that a traceback points into the page."""
    text, code = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        if not block["skip"]:
            code += "\n" * (text.count("\n", 0, block.start("code")) - code.count("\n")) + block["code"]
    return code


PAGES = [
    pytest.param(page, id=page.name, marks=needs_rhc if page.name == "rhc.md" else ())
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if program(page)
]


@pytest.mark.parametrize("page", PAGES)
def test_page_runs(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = tmp_path / "page.py"
    script.write_text(program(page), encoding="utf-8")
    environment = os.environ | {"MPLBACKEND": "Agg", "PYTHONUTF8": "1", "RHC_CSV": str(RHC / "rhc_analytic.csv.gz")}
    # A process for each page keeps the plugins that one registers from the others.
    run = subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stderr
