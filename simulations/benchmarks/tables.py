"""The tables that every side of a benchmark analyses. The simulated outcomes are binary."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

Roles = dict[str, Any]


def roles_of(covariates: int, visits: int = 1) -> Roles:
    baseline = [f"w{index}" for index in range(covariates)]
    if visits == 1:
        return {"outcome": "Y", "treatment": "A", "covariates": baseline}
    steps = range(1, visits + 1)
    over_time = {"treatment": [f"A{step}" for step in steps], "time_varying": [[f"L{step}"] for step in steps]}
    return {"outcome": "Y", "covariates": baseline, **over_time}


def draw(rows: int, rng: np.random.Generator, covariates: int, visits: int = 1) -> dict[str, Any]:
    """Every covariate confounds, with a total strength that does not depend on their number."""
    roles = roles_of(covariates, visits)
    baseline = rng.standard_normal((covariates, rows))
    columns = dict(zip(roles["covariates"], baseline, strict=True))
    risk = baseline.sum(axis=0) / np.sqrt(covariates)
    if visits == 1:
        treated = columns["A"] = (rng.random(rows) < expit(0.5 * risk)).astype(int)
    else:
        treated = np.full(rows, 0.5)
        for step in range(1, visits + 1):
            risk = columns[f"L{step}"] = 0.6 * risk - 0.3 * (treated - 0.5) + 0.8 * rng.standard_normal(rows)
            # People mostly stay as they are, so that some follow each policy to the end.
            treated = columns[f"A{step}"] = (rng.random(rows) < expit(0.4 * risk + 4 * (treated - 0.5))).astype(int)
    outcome = rng.random(rows) < expit(0.5 * treated + 0.7 * risk + 0.3 * baseline[0] ** 2 - 0.5)
    return columns | {"Y": outcome.astype(int)}


def load(rows: int = 0, covariates: int = 4, visits: int = 1, rhc: str | None = None) -> tuple[pd.DataFrame, Roles]:
    """A simulated table; or RHC, with its levels as indicators because the peers take only numbers."""
    if rhc is None:
        columns = draw(rows, np.random.default_rng(0), covariates, visits)
        return pd.DataFrame(columns, copy=False), roles_of(covariates, visits)
    table = pd.get_dummies(pd.read_csv(rhc, keep_default_na=False), drop_first=True, dtype=float)
    names = {name: f"w{index}" for index, name in enumerate(table.columns.drop(["Y", "A"]))}
    return table.rename(columns=names), roles_of(len(names))


def held_out_risks(table: pd.DataFrame, outcome: Any, propensity: Any) -> list[float]:
    """The outcome's mean squared error and the treatment's log loss."""
    chance = np.where(table["A"] == 1, propensity, 1 - propensity)
    return [float(np.mean((table["Y"] - outcome) ** 2)), float(-np.log(chance).mean())]
