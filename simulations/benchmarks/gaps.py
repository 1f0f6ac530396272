"""What imputing costs: the default fit with and without gaps, and the imputer beside the trees of R's mice.

python simulations/benchmarks/gaps.py
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from measure import Call, Figures, duration, measure, print_header, print_row

COVARIATES = [f"w{index}" for index in range(20)]
ROLES: dict[str, Any] = {"outcome": "y", "treatment": "a", "covariates": COVARIATES}
# One imputation, with mice's own five sweeps. Its time grows in proportion to the number of imputations.
CART = """table <- read.csv(commandArgs(TRUE)[1]); invisible(loadNamespace("mice")); invisible(loadNamespace("rpart"))
cat(sum(system.time(mice::mice(table, m = 1, method = "cart", printFlag = FALSE))[1:2]))"""


def table(rows: int, blank: float) -> Any:
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    w = rng.standard_normal((rows, len(COVARIATES))) + 0.5 * rng.standard_normal((rows, 1))
    a = (0.3 * w[:, :4].sum(axis=1) + rng.logistic(size=rows) > 0).astype(int)
    y = a + 0.5 * w[:, :8].sum(axis=1) + 0.3 * w[:, 0] ** 2 + rng.standard_normal(rows)
    return pd.DataFrame(np.where(rng.random(w.shape) < blank, np.nan, w), columns=COVARIATES).assign(a=a, y=y)


def fit(rows: int, blank: float) -> Call:
    import tmlekit as tk

    data, estimator = table(rows, blank), tk.TMLE(n_jobs=1, progress=False)
    return lambda: {"imputations": estimator.fit(data, **ROLES).nuisance.imputations}


def impute(rows: int, count: int) -> Call:
    import tmlekit as tk

    data, imputer = table(rows, 0.1), tk.resolve("imputer", "chained")
    roles: dict[str, Any] = dict.fromkeys(COVARIATES, "covariate") | {"a": "treatment", "y": "outcome"}
    columns = tuple(tk.ImputationColumn(name, data[name].to_numpy(float), role) for name, role in roles.items())
    task = tk.ImputationTask(columns, tuple(COVARIATES), count)
    return lambda: {"imputations": len(imputer.impute(task))}


def cart(rows: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        table(rows, 0.1).to_csv(path := Path(folder, "table.csv"), index=False)
        return {"cpu": float(subprocess.check_output(["Rscript", "-e", CART, path], text=True))}


def main(rows: int) -> None:
    complete, with_gaps = (measure("gaps.fit", rows=rows, blank=blank) for blank in (0.0, 0.1))
    count = with_gaps["imputations"]
    ours, larger = (measure("gaps.impute", rows=size, count=count)["cpu"] for size in (rows, 4 * rows))
    theirs = count * cart(rows)["cpu"]
    print_header(f"{rows:,} rows by 20 covariates, a tenth blank, {count} imputations", "CPU time", "Ratio")
    print_row(["The default fit without gaps", duration(complete["cpu"]), ""])
    print_row(["The default fit", duration(with_gaps["cpu"]), f"{with_gaps['cpu'] / complete['cpu']:.1f} times that"])
    print_row(["Imputing alone", duration(ours), ""])
    print_row(["Imputing four times the rows", duration(larger), f"{larger / ours:.1f} times that"])
    print_row(["mice with cart, from the time of one imputation", duration(theirs), f"{theirs / ours:.0f} times ours"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5000)
    main(parser.parse_args().rows)
