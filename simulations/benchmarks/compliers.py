"""Compliers beside DoubleMLIIVM, in time and error; and how compliers, changes and rates grow with the rows."""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from measure import Call, Figures, duration, measure, megabytes, print_header, print_row

import tmlekit as tk
from tmlekit_simulations.scenarios import formulas

SCENARIOS = {"compliers": formulas.instrument, "change": formulas.two_periods, "rates": formulas.person_time}


def by_tmlekit(table: pd.DataFrame, roles: dict[str, Any]) -> float:
    return next(iter(tk.TMLE(n_jobs=1, progress=False).fit(table, **roles).estimates.values())).estimate


def by_doubleml(table: pd.DataFrame, roles: dict[str, Any]) -> float:
    from doubleml import DoubleMLData, DoubleMLIIVM
    from lightgbm import LGBMClassifier, LGBMRegressor

    np.random.seed(0)  # noqa: NPY002 (DoubleML draws its folds from the global generator)
    data = DoubleMLData(table, "y", "took", roles["covariates"], z_cols="a")
    quiet: dict[str, Any] = {"n_jobs": 1, "verbose": -1}
    model = DoubleMLIIVM(data, LGBMRegressor(**quiet), LGBMClassifier(**quiet), LGBMClassifier(**quiet))
    return float(model.fit().coef[0])


ESTIMATORS = {"tmlekit": by_tmlekit, "DoubleMLIIVM": by_doubleml}


def workload(job: str, rows: int, estimator: str = "tmlekit") -> Call:
    scenario = SCENARIOS[job]()
    table = scenario.draw(rows)
    return lambda: {"estimate": ESTIMATORS[estimator](table, scenario.roles)}


def errors(estimator: str, rows: int, replicates: int) -> Figures:
    scenario = formulas.instrument()
    found = np.array([ESTIMATORS[estimator](scenario.draw(rows, at), scenario.roles) for at in range(replicates)])
    return {"rmse": float(np.sqrt(np.mean((found - scenario.truth["compliers"]) ** 2)))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Tiny tables.")
    parser.add_argument("--parts", nargs="+", choices=["time", "error", "growth"], default=["time", "error", "growth"])
    options = parser.parse_args()
    if "time" in options.parts:
        print_header("Rows", *ESTIMATORS, "Times as fast")
        for rows in (500,) if options.quick else (1000, 10_000):
            ours, theirs = (
                measure("compliers.workload", job="compliers", rows=rows, estimator=name)["cpu"] for name in ESTIMATORS
            )
            print_row([f"{rows:,}", duration(ours), duration(theirs), f"{theirs / ours:.1f}"])
    if "error" in options.parts:
        replicates = 2 if options.quick else 40
        print_header(f"RMSE in {replicates} tables", *ESTIMATORS)
        settings: dict[str, Any] = {"rows": 1000, "replicates": replicates, "once": True}
        found = [measure("compliers.errors", estimator=name, **settings)["rmse"] for name in ESTIMATORS]
        print_row(["1,000 rows", *(f"{rmse:.3f}" for rmse in found)])
    if "growth" in options.parts:
        sizes = (300, 600) if options.quick else (20_000, 200_000)
        print_header("Default learners", *(f"{rows:,} rows" for rows in sizes), "Growth in time")
        for job in SCENARIOS:
            small, large = (measure("compliers.workload", job=job, rows=rows) for rows in sizes)
            cells = [f"{duration(figures['cpu'])}, {megabytes(figures['added'])}" for figures in (small, large)]
            print_row([job, *cells, f"{large['cpu'] / small['cpu']:.1f}x"])


if __name__ == "__main__":
    main()
