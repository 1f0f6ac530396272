"""The manual's analysis in R runs, and gives the numbers that Python gives."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import tmlekit as tk

ROOT = Path(__file__).parents[2]
RSCRIPT = shutil.which("Rscript")


def test_the_analysis_in_r_gives_the_numbers_of_python(tmp_path):
    if RSCRIPT is None or subprocess.run([RSCRIPT, "-e", "library(reticulate)"], capture_output=True).returncode:
        pytest.skip("R with reticulate is not on the path")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    blocks = re.findall(r"^```r\n(.*?)^```$", (ROOT / "docs" / "r.md").read_text("utf-8"), re.MULTILINE | re.DOTALL)
    last = 'stopifnot(is.data.frame(estimates)); write.csv(estimates, "estimates.csv")'
    (tmp_path / "analysis.R").write_text("\n".join([*blocks, last]), "utf-8")
    environment = os.environ | {"RETICULATE_PYTHON": sys.executable}
    run = subprocess.run([RSCRIPT, "analysis.R"], cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stderr
    assert "corrupt data frame" not in run.stderr and "StringArray" not in run.stdout

    expected = tk.TMLE(folds=5).fit(
        pd.read_csv(ROOT / "examples" / "cohort.csv"),
        outcome="cardiac_event",
        treatment="statin",
        covariates=["age", "sex", "smoking", "bmi", "diabetes", "ldl_baseline"],
        estimands={"ate": "ate", "rr": "rr", "by sex": tk.Subgroups("sex")},
    )
    in_r = pd.read_csv(tmp_path / "estimates.csv", index_col=0)
    assert list(in_r.index) == list(expected.to_frame().index)
    for column in ("estimate", "std_error"):
        assert in_r[column].to_numpy() == pytest.approx(expected.to_frame()[column].to_numpy(), rel=1e-6, nan_ok=True)
    ate = expected["ate"]
    assert f"Risk difference {ate.estimate:.3f} ({ate.ci[0]:.3f} to {ate.ci[1]:.3f})" in run.stdout
    assert (tmp_path / "report.html").exists()
