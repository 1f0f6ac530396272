"""The performance table as a journal prints it: each value with its Monte Carlo error in brackets."""

from __future__ import annotations

from collections.abc import Sequence
from math import floor, isfinite, isnan, log10

import pandas as pd

import tmlekit as tk
from tmlekit_simulations.columns import KEYS, MEASURES
from tmlekit_simulations.estimators import cell_suffix

USUAL_MEASURES = ("bias", "coverage", "rmse", "empirical_se", "se_ratio")


def check_measures(measures: Sequence[str]) -> None:
    for name in measures:
        if name not in MEASURES:
            raise tk.OptionError(f"There is no measure {name!r}. {tk.did_you_mean(name, MEASURES)}")


def summary(performance: pd.DataFrame, measures: Sequence[str]) -> pd.DataFrame:
    """Failures are always shown, since every measure rests on the replicates that remain."""
    table = performance[KEYS].copy()
    if "outcome_model" in performance:
        table["estimator"] = without_cells(performance)
        for position, model in enumerate(("outcome", "propensity"), start=3):
            table.insert(position, model, performance[f"{model}_model"].fillna(""))
    table["estimand"] = table["estimand"].mask(performance["log_scale"], "log " + table["estimand"])
    table = table.assign(**{name: with_error(performance, name) for name in measures})
    table["failures"] = performance["failures"]
    table["warnings"] = (performance["warning_rate"] * performance["replicates"]).round().astype(int)
    lacking = performance["replicates"] - performance["failures"] - performance["intervals"]
    return table.assign(no_interval=lacking) if lacking[performance["intervals"] > 0].any() else table


def without_cells(performance: pd.DataFrame) -> list[str]:
    """Each estimator's label, without the words that ``model_grid`` added to it."""
    rows = performance[["estimator", "outcome_model", "propensity_model"]].itertuples(index=False)
    return [label.removesuffix(cell_suffix(*cell)) for label, *cell in rows]


def with_error(table: pd.DataFrame, measure: str) -> pd.Series[str]:
    return pd.Series(map(_rounded, table[measure], table[f"{measure}_mcse"]), table.index, dtype=str)


def _rounded(value: float, error: float) -> str:
    """Both to the second significant digit of the error."""
    if isnan(value):
        return ""
    if not (isfinite(error) and 1e-9 < error < 1e9):
        return f"{value:.4g}" + ("" if isnan(error) else f" ({error:.2g})")
    decimals = max(0, 1 - floor(log10(float(f"{error:.2g}"))))
    return f"{value:z.{decimals}f} ({error:.{decimals}f})"
