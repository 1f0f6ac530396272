"""Plasmode scenarios: real covariates, with treatment and outcome redrawn from known models."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

import tmlekit as tk
from tmlekit_simulations.scenario import Scenario, as_frame

Noise = Callable[[tk.Floats, np.random.Generator], Any]


def plasmode(
    table: Any,
    *,
    name: str,
    propensity: Callable[[pd.DataFrame], Any],
    outcome_mean: Callable[[pd.DataFrame, int], Any],
    noise: float | Noise | None = None,
    covariates: Sequence[Any] | None = None,
    treatment: str = "a",
    outcome: str = "y",
    estimands: Sequence[str] = ("ate",),
    **options: Any,
) -> Scenario:
    """Resample the table's rows with replacement, so that the table is the population and the truth is exact.

    Parameters
    ----------
    table
        A pandas or polars frame, or a dict of arrays.
    name
        The scenario's name.
    propensity
        ``propensity(table)`` gives each row's chance of treatment.
    outcome_mean
        ``outcome_mean(table, a)`` gives each row's mean outcome under a = 0 or 1.
    noise
        A normal standard deviation, or a function ``(means, rng)`` that draws outcomes with those means. Without it,
        the outcome is binary.
    covariates
        The columns that estimators adjust for; by default all.
    treatment, outcome
        The names of the drawn columns.
    estimands
        Among "ate", "att", "atc", "rr" and "or".
    **options
        Other fields of ``Scenario``.

    Returns
    -------
    Scenario
        The scenario, with its exact truth.
    """
    frame = as_frame(table).reset_index(drop=True)
    if covariates is None:
        covariates = [column for column in frame if column not in (treatment, outcome)]
    for column in set(covariates) - set(frame):
        raise tk.DataError(f"The table has no column {column!r}. {tk.did_you_mean(column, frame)}")
    chances = _per_row("propensity", propensity(frame.copy()), len(frame), is_chance=True)
    means = np.array(
        [_per_row("outcome_mean", outcome_mean(frame.copy(), a), len(frame), is_chance=noise is None) for a in (0, 1)]
    )
    if not 0 < chances.mean() < 1:
        raise tk.OptionError("`propensity` gives every row the same treatment, so there is nothing to compare.")

    def sample(n: int, rng: np.random.Generator) -> pd.DataFrame:
        rows = rng.integers(len(frame), size=n)
        treated = (rng.random(n) < chances[rows]).astype(int)
        mean = means[treated, rows]
        if noise is None:
            drawn = (rng.random(n) < mean).astype(int)
        else:
            drawn = noise(mean, rng) if callable(noise) else rng.normal(mean, noise)
        return frame.take(rows).reset_index(drop=True).assign(**{treatment: treated, outcome: drawn})

    roles = {"outcome": outcome, "treatment": treatment, "covariates": list(covariates), "estimands": list(estimands)}
    return Scenario(name=name, sample=sample, truth=true_effects(chances, means), roles=roles, **options)


def true_effects(chances: tk.Floats, means: tk.Floats, weights: tk.Floats | float = 1.0) -> dict[str, float]:
    """Every named effect in a finite population, from its propensities and its means, shape (2, rows)."""
    weights = np.broadcast_to(weights, chances.shape)
    populations = {"ate": weights, "att": weights * chances, "atc": weights * (1 - chances)}
    truth = {label: float(np.average(means[1] - means[0], weights=among)) for label, among in populations.items()}
    untreated, treated = np.average(means, axis=1, weights=weights).tolist()
    if min(untreated, treated) > 0:
        truth["rr"] = treated / untreated
        if max(untreated, treated) < 1:
            truth["or"] = truth["rr"] * (1 - untreated) / (1 - treated)
    return truth


def _per_row(name: str, given: Any, count: int, *, is_chance: bool) -> tk.Floats:
    values = np.asarray(given, dtype=float)
    if values.shape not in ((), (count,)) or not np.isfinite(values).all():
        raise tk.OptionError(f"`{name}` must give a finite number for each of the table's {count} rows.")
    if is_chance and (values.min() < 0 or values.max() > 1):
        remedy = " For an outcome that is not binary, give `noise`." if name == "outcome_mean" else ""
        raise tk.OptionError(
            f"`{name}` must give probabilities, but runs from {values.min():g} to {values.max():g}.{remedy}"
        )
    return np.broadcast_to(values, count).copy()
