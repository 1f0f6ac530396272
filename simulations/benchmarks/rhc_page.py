"""Runs docs/rhc.md on the file named by RHC_CSV, and rewrites the page's output and figure."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"

if "RHC_CSV" not in os.environ:
    sys.exit("Set RHC_CSV to the path of the RHC table; docs/rhc.md says where it is published.")
page = (DOCS / "rhc.md").read_text(encoding="utf-8")
code = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
environment = os.environ | {"MPLBACKEND": "Agg", "RHC_CSV": str(Path(os.environ["RHC_CSV"]).resolve())}
with tempfile.TemporaryDirectory() as folder:
    output = subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=environment, text=True)
    shutil.copy(Path(folder) / "rhc.png", DOCS / "figures")
(DOCS / "rhc.md").write_text(re.sub(r"(?s)```text\n.*?```", f"```text\n{output}```", page), encoding="utf-8")
