"""The error of held-out conditional effects, beside that of grf and EconML.

    python accuracy.py results/effects      # writes the tables, and fits tmlekit
    Rscript forest.R results/effects
    python econml_peers.py results/effects
    python accuracy.py results/effects      # prints the comparison

Each step skips the tables that it has done. The ACIC problems need causallib, which may be installed with --no-deps.
"""

import sys
import warnings
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import problems
from scipy import stats

import tmlekit as tk

REPLICATES = 3
PEERS = ("grf", "CausalForestDML", "DRLearner")


def fit(folder: Path) -> None:
    for part in ("tables", "tmlekit"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for name, table in chain(problems.simulated(REPLICATES), problems.acic()):
        if not (path := folder / "tables" / f"{name}.csv").exists():
            table.to_csv(path, index=False)
        if not (output := folder / "tmlekit" / path.name).exists():
            covariates = list(table.columns.drop(["a", "y", "effect"]))
            effects = tk.TMLE(n_jobs=1, progress=False).fit_effects(
                table, outcome="y", treatment="a", covariates=covariates
            )
            rmse = np.sqrt(np.mean((effects.held_out - table["effect"]) ** 2))
            pd.DataFrame({"rmse": [rmse]}).to_csv(output, index=False)


def rmse_by_problem(folder: Path) -> "pd.Series[float]":
    squares = pd.Series({path.stem: pd.read_csv(path)["rmse"][0] ** 2 for path in folder.glob("*.csv")}, dtype=float)
    return squares.groupby(lambda name: name.rpartition("-")[0]).mean() ** 0.5


def compare(folder: Path) -> pd.DataFrame:
    own, acic = [problem.name for problem in problems.PROBLEMS], [f"acic_{number}" for number in range(1, 11)]
    ours = rmse_by_problem(folder / "tmlekit")[own + acic]
    ratios = pd.DataFrame({f"Over {peer}": ours / rmse_by_problem(folder / peer) for peer in PEERS}).loc[ours.index]
    for label, names in (("simulated", own), ("ACIC", acic), ("all", own + acic)):
        ratios.loc[f"geometric mean, {label}"] = stats.gmean(ratios.loc[names])
    table = ratios.map("{:.2f}".format)
    table.insert(0, "RMSE", ours.map("{:.3f}".format))
    return table.fillna("").rename(lambda name: name.replace("_", " ")).rename_axis("Problem").reset_index()


if __name__ == "__main__":
    warnings.simplefilter("ignore", tk.TmlekitWarning)
    results = Path(sys.argv[1] if len(sys.argv) > 1 else "results/effects")
    fit(results)
    print(tk.format_table(compare(results), "markdown"))
