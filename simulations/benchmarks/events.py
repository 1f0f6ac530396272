"""A time to an event, against riskRegression, cleverly and release 0.2.0; then a million rows.

CPU time on one thread, each side in a fresh process, on the same table: five covariates and a competing event.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from measure import ONE_THREAD, Call, Figures, duration, measure, megabytes, print_header, print_row
from scipy.special import expit

HORIZON = 5.0


def cohort(rows: int, covariates: int = 5) -> tuple[pd.DataFrame, list[str]]:
    """Curved confounding, and loss that depends on it. It needs only NumPy, so that every side can draw it."""
    rng, names = np.random.default_rng(0), [f"w{index + 1}" for index in range(covariates)]
    w = rng.standard_normal((covariates, rows))
    frailty = 0.3 * (w[0] ** 2 - 1) + 0.4 * w[1] - 0.3 * w[2] + 0.3 * w[1] * (w[3] > 0)
    a = (rng.random(rows) < expit(frailty)).astype(int)
    rates = np.array([0.05 * np.exp(0.3 * w[1]), 0.08 * np.exp(frailty - 0.4 * a), 0.05 * np.exp(0.4 * w[0] + 0.3 * a)])
    times = rng.exponential(size=(3, rows)) / rates
    times[0] = np.minimum(times[0], 8)
    columns = dict(zip(names, w, strict=True)) | {"a": a, "years": times.min(axis=0), "status": times.argmin(axis=0)}
    return pd.DataFrame(columns, copy=False), names


def _grid(horizons: int) -> list[float]:
    return [HORIZON * (index + 1) / horizons for index in range(horizons)]


def ours(
    rows: int, covariates: int = 5, horizons: int = 1, learner: str = "super_learner", folds: Any = "auto"
) -> Call:
    import tmlekit as tk

    table, names = cohort(rows, covariates)
    estimator = tk.TMLE(outcome_learner=learner, propensity_learner=learner, folds=folds, n_jobs=1, progress=False)
    outcome = tk.TimeToEvent("years", "status", _grid(horizons))
    return lambda: {"estimate": estimator.fit(table, outcome=outcome, treatment="a", covariates=names)["ate"].estimate}


def in_steps(rows: int, horizons: int) -> Call:
    """The only way that 0.2.0 has: a column for each step."""
    import tmlekit as tk

    table, names = cohort(rows)
    roles: dict[str, list[str]] = {"observed": [], "outcome": [], "competing": []}
    for status, role in enumerate(roles):
        for step, end in enumerate(_grid(horizons)):
            ended = (table["status"] == status) & (table["years"] <= end)
            table[f"{role}{step}"] = ~ended if role == "observed" else ended
            roles[role].append(f"{role}{step}")
    estimator = tk.TMLE(n_jobs=1, progress=False)
    return lambda: {"estimate": estimator.fit(table, treatment="a", covariates=names, **roles)["ate"].estimate}


def cleverly(size: int, horizons: int, folds: int) -> Call:
    """It always estimates the risks of both kinds of event. Its GLMs separate on the few rows of a warm-up."""
    import cleverly as cl
    from cleverly.learners import GLM
    from sklearn.linear_model import LogisticRegression

    table, names = cohort(size)
    # It refuses a loss between the points of its grid, so times are rounded up to them.
    table["years"] = np.ceil(table["years"] * horizons / HORIZON) * HORIZON / horizons
    design = cl.TimeToEvent(time="years", event="status", treatment="a", baseline=names, grid=_grid(horizons))
    learners = {f"{model}_learner": GLM("binomial") for model in ("outcome", "pseudo", "treatment", "censoring")}
    if folds > 1:  # its own GLM refuses a fold's few events in one step
        logistic = LogisticRegression(C=np.inf, solver="newton-cholesky")
        learners |= {"outcome_learner": logistic, "censoring_learner": logistic}
    splitting = {"n_folds": folds} if folds > 1 else {"cross_fit": False}
    estimand = cl.RegimeContrast({"never": 0, "always": 1})

    def call() -> Figures:
        study = cl.CausalStudy(table, design=design)
        result = study.estimate(estimand, simultaneous=False, random_state=0, **splitting, **learners)
        return {"estimate": result[f"ate_regimen[always vs never, 1 @ t={horizons}]"].psi}

    return call


def risk_regression(rows: int) -> Figures:
    """One job of events.R, which times itself."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        cohort(rows)[0].to_csv(path, index=False)
        command = ["Rscript", str(Path(__file__).with_suffix(".R")), str(path)]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=os.environ | ONE_THREAD)
    figures: Figures = json.loads(done.stdout.splitlines()[-1])
    return figures


def _compare(job: str, peer: str, own: Figures, other: Figures) -> None:
    estimates = f"{own['estimate']:.3f}, {other['estimate']:.3f}"
    print_row([job, peer, duration(own["cpu"]), duration(other["cpu"]), f"{other['cpu'] / own['cpu']:.1f}x", estimates])


def peers(small: int, large: int, release: Path | None) -> None:
    print_header("Job", "Peer", "tmlekit", "Peer", "Ratio", "Risk differences")
    for rows in (small, large):
        other = measure("events.risk_regression", once=True, rows=rows)
        _compare(f"{rows:,} rows", "`riskRegression::ate`", measure("events.ours", rows=rows), other)
    job = {"rows": small, "horizons": 10}
    if release is not None:
        folders = os.pathsep.join(str(release / folder) for folder in ("", "plugins", "simulations"))
        with patch.dict(os.environ, PYTHONPATH=folders):
            other = measure("events.in_steps", **job)
        _compare(f"{small:,} rows, ten horizons", "0.2.0, in ten steps", measure("events.ours", **job), other)
    for folds in (1, 10):
        own, other = (
            measure("events.ours", learner="glm", folds=folds, **job),
            measure("events.cleverly", size=small, horizons=10, folds=folds),
        )
        _compare(f"The same with GLMs, folds={folds}", "cleverly", own, other)


def scale(largest: int) -> None:
    print_header("Rows, by 20 covariates and 20 horizons", "CPU time", "Per million rows", "Peak memory")
    for rows in (largest // 10, largest):
        own = measure("events.ours", rows=rows, covariates=20, horizons=20)
        print_row([f"{rows:,}", duration(own["cpu"]), duration(own["cpu"] * 1e6 / rows), megabytes(own["peak"])])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["peers", "scale"])
    parser.add_argument("--release", type=Path, help="a checkout of release 0.2.0, to compare with")
    parser.add_argument("--quick", action="store_true", help="small tables, only to see that it runs")
    arguments = parser.parse_args()
    if arguments.part == "peers":
        peers(1500, 2000 if arguments.quick else 20_000, arguments.release)
    else:
        scale(10_000 if arguments.quick else 1_000_000)
