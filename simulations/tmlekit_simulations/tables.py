"""The performance table as a journal prints it: each value with its Monte Carlo error in brackets."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import floor, log10

import numpy as np
import pandas as pd

import tmlekit as tk
from tmlekit_simulations.columns import KEYS, MEASURES
from tmlekit_simulations.estimators import cell_suffix
from tmlekit_simulations.measures import group_rows

USUAL_MEASURES = ("bias", "coverage", "rmse", "empirical_se", "se_ratio")
DEFINITIONS = {
    "bias": ("Bias", "The mean estimate, less the truth."),
    "coverage": ("Coverage", "The share of intervals that hold the truth."),
    "rmse": ("RMSE", "The root of the mean squared error."),
    "empirical_se": ("Empirical SE", "The standard deviation of the estimates."),
    "se_ratio": ("SE ratio", "Model SE over empirical SE. Below 1, the reported standard errors are too small."),
    "model_se": ("Model SE", "The root mean square of the reported standard errors."),
    "mse": ("MSE", "The mean squared distance of the estimate from the truth."),
    "bias_eliminated_coverage": ("Coverage without bias", "The share of intervals that hold the mean estimate."),
    "width": ("Width", "The mean width of the intervals."),
    "power": ("Power", "The share of intervals that exclude no effect. If there is none, these are false alarms."),
    "out_of_range_rate": ("Out of range", "The share of replicates with a prediction outside the outcome's range."),
    "failure_rate": ("Failure rate", "The share of replicates with an error, or with no finite estimate."),
    "warning_rate": ("Warning rate", "The share of replicates with a warning."),
}
TITLES = {name: title for name, (title, _) in DEFINITIONS.items()}
MOST_DECIMALS = 6  # past these, a column is written with exponents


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


def wide_summary(performance: pd.DataFrame, measures: Sequence[str], parameters: Sequence[str]) -> pd.DataFrame:
    """A line for each scenario, size and estimand, with a column for each parameter and each measure."""
    table = summary(performance, measures).assign(estimator=performance["estimator"])
    shown = [*measures, "failures"] if table["failures"].any() else list(measures)
    cells = table.set_index(KEYS)[shown].astype(str).unstack("estimator", fill_value="")
    lines = table.drop_duplicates(["scenario", "size", "estimand"])
    cells = cells.loc[pd.MultiIndex.from_frame(lines[cells.index.names])].set_axis(lines.index)
    wide = lines[["scenario"]].join(performance[list(parameters)]).join(lines[["size", "estimand"]])
    if parameters:  # a grid's names only repeat them
        names = wide["scenario"].str.replace(r"\(.*\)$", "", regex=True)
        wide = wide if wide.assign(scenario=names).duplicated().any() else wide.assign(scenario=names)
    for estimator, measure in product(table["estimator"].unique(), shown):
        wide[f"{estimator}: {measure}"] = cells[measure, estimator]
    return wide.reset_index(drop=True)


def without_cells(performance: pd.DataFrame) -> list[str]:
    """Each estimator's label, without the words that ``model_grid`` added to it."""
    rows = performance[["estimator", "outcome_model", "propensity_model"]].itertuples(index=False)
    return [label.removesuffix(cell_suffix(*cell)) for label, *cell in rows]


def with_error(table: pd.DataFrame, measure: str) -> pd.Series[str]:
    """Each value with its error. All the rows about one scenario and estimand have the same number of decimals."""
    values, errors = table[measure].to_numpy(dtype=float), table[f"{measure}_mcse"].to_numpy(dtype=float)
    cells = np.full(len(table), "", dtype=object)
    for rows in group_rows(table, ["scenario", "estimand"]) if "scenario" in table else [np.arange(len(table))]:
        style = _style(values[rows], errors[rows])
        for row in rows[~np.isnan(values[rows])]:
            cells[row] = f"{values[row]:{style}}" + ("" if np.isnan(errors[row]) else f" ({errors[row]:{style}})")
    return pd.Series(cells, table.index, dtype=str)


def _style(values: tk.Floats, errors: tk.Floats) -> str:
    """Two significant digits of a typical error, and at least one of the smallest."""
    errors = errors[np.isfinite(errors) & (errors > 1e-9 * np.abs(values))]
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    if len(errors):
        decimals = max(0, 1 - _exponent(np.median(errors)), -_exponent(errors.min()))
    else:
        decimals = max(0, 2 - _exponent(largest or 1))
    return "z.2e" if decimals > MOST_DECIMALS or largest >= 1e9 else f"z.{decimals}f"


def _exponent(value: float) -> int:
    return floor(log10(float(f"{value:.2g}")))
