"""The peers for gaps: the complete rows alone, and R's mice, each followed by our default fit."""

import subprocess
import tempfile
from pathlib import Path

import pandas as pd
from recorded import Recorded

import tmlekit as tk

METHODS = ("complete_rows", "mice_default", "mice_cart")


def estimates(problem: Recorded, method: str, replicates: range, seed: int) -> pd.DataFrame:
    """A row for each replicate, from the tables that a study with this seed draws."""
    scenario, roles = problem.scenario(), problem.roles
    tables = pd.concat(scenario.draw(problem.size, index, seed).assign(replicate=index) for index in replicates)
    if method == "complete_rows":
        completed = tables.dropna(subset=roles["covariates"]).assign(imputation=0)
    else:
        completed = _by_mice(tables, method.removeprefix("mice_"))
    # Each imputation gets its own split into folds, as ours do.
    rows = [
        (replicate, tk.TMLE(seed=int(imputation), n_jobs=1, progress=False).fit(table, **roles)["ate"].estimate)
        for (replicate, imputation), table in completed.groupby(["replicate", "imputation"])
    ]
    pooled = pd.DataFrame(rows, columns=["replicate", "estimate"]).groupby("replicate", as_index=False).mean()
    return pooled.assign(scenario=problem.name, size=problem.size, estimand="ate", truth=scenario.truth["ate"])


def _by_mice(tables: pd.DataFrame, method: str) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        given, completed = Path(folder) / "tables.csv", Path(folder) / "completed.csv"
        tables.to_csv(given, index=False)
        subprocess.run(["Rscript", Path(__file__).with_name("mice.R"), given, completed, method], check=True)
        return pd.read_csv(completed).rename(columns={".imp": "imputation"})
