"""Each baseline covariate in each arm, from the values that were measured. Nothing here is imputed."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Indices, Mask
from tmlekit._base.errors import DataError
from tmlekit.data.covariates import MISSING_LEVEL
from tmlekit.data.design import BASELINE, Design
from tmlekit.data.features import Variable
from tmlekit.results.diagnostics.weights import visits
from tmlekit.results.record import Record

SKEWED = 1.0  # the skewness beyond which a median describes a column better than a mean
QUARTILES = (0.25, 0.5, 0.75)
COLUMNS = [
    *("covariate", "level", "kind", "arm", "rows", "measured", "count"),
    *("mean", "sd", "lower_quartile", "median", "upper_quartile", "smd_before", "smd_after"),
]


class Arm(NamedTuple):
    """The rows that received one level of the first treatment; or, under a blank name, everybody."""

    name: str
    rows: Indices
    sampled: Floats  # their sampling weights
    weighted: Floats | None  # those times the estimator's weights


def measured(result: Record) -> pd.DataFrame:
    """A row for each covariate, level and arm. For a level, ``mean`` is its share of the measured values."""
    nuisance = result.nuisance
    if nuisance.saved_baseline is not None:
        return nuisance.saved_baseline.copy()
    if nuisance.recorded is None:
        raise DataError(
            "This result does not hold the covariates as they were measured: it was pooled from tables that were "
            "imputed elsewhere, or saved by a release before 0.4.0. Fit the table with its gaps to get them."
        )
    arms = _arms(result, nuisance.recorded.has_treatment)
    lines = [line for column in _columns(nuisance.recorded.design) for line in _lines(*column, arms)]
    return pd.DataFrame(lines, columns=COLUMNS)


def _arms(result: Record, has_treatment: Mask | None) -> list[Arm]:
    sample = result.nuisance.sample
    weights = np.ones(sample.size) if sample.weights is None else sample.weights
    counted = weights > 0 if has_treatment is None else (weights > 0) & has_treatment
    arms = [Arm("", np.flatnonzero(counted), weights[counted], None)]
    for position, level in enumerate(sample.treatment.levels or ()):
        rows = np.flatnonzero(counted & (np.asarray(sample.received[0]) == position))
        ratios = _ratios(result, position)
        if len(rows):
            arms.append(Arm(str(level), rows, weights[rows], None if ratios is None else (weights * ratios)[rows]))
    return arms


def _ratios(result: Record, level: int) -> Floats | None:
    """The weights with which one arm stands for the population of the first estimand, or else for everybody."""
    population = result.inference.plan.means[0].population
    for visit in visits(result, 0):
        if visit.step == 0 and visit.track.key.population == population and visit.stage.assignment.fixed_level == level:
            return visit.ratios
    chances = result.nuisance.fits[0].predictions.propensities.get(0)
    return None if chances is None else 1 / chances[level].clip(1e-12)


def _columns(design: Design) -> Iterator[tuple[Variable, Floats]]:
    """Each baseline covariate, with NaN in its gaps."""
    starts = np.cumsum([0, *(variable.width for variable in design.variables)])
    gaps = {v.gaps_of: start for v, start in zip(design.variables, starts, strict=False) if v.gaps_of is not None}
    for variable, step, start in zip(design.variables, design.measured_at, starts, strict=False):
        if step != BASELINE or variable.gaps_of is not None or variable.summary_of is not None:
            continue
        values = variable.values(design.matrix[:, start : start + variable.width])
        if variable.name in gaps:
            values = np.where(design.matrix[:, gaps[variable.name]] == 1, np.nan, values)
        elif variable.levels is not None and variable.levels[-1] == MISSING_LEVEL:
            values = np.where(values == len(variable.levels) - 1, np.nan, values)
        yield variable, values


def _lines(variable: Variable, values: Floats, arms: list[Arm]) -> Iterator[dict[str, Any]]:
    is_measured = ~np.isnan(values)
    if variable.levels is not None:
        levels = [(str(level), values == code) for code, level in enumerate(variable.levels) if level != MISSING_LEVEL]
        terms = [(level, "share", has_it.astype(float)) for level, has_it in levels]
    elif np.isin(values[is_measured], (0, 1)).all():
        terms = [("", "share", values)]
    else:
        terms = [("", "date" if variable.is_date else _centre(values, arms[0]), values)]
    for level, kind, term in terms:
        described = [_describe(term[arm.rows], is_measured[arm.rows], arm, kind) for arm in arms]
        differences = {
            "smd_before": _standardised_difference(described[1:], "mean"),
            "smd_after": _standardised_difference(described[1:], "weighted_mean"),
        }
        for own in described:
            yield {"covariate": str(variable.name), "level": level, "kind": kind, **own, **differences}


def _centre(values: Floats, everybody: Arm) -> str:
    """Which to show: the "mean", or for a skewed column the "median"."""
    own = values[everybody.rows]
    own, weights = own[~np.isnan(own)], everybody.sampled[~np.isnan(own)]
    if len(own) == 0:
        return "mean"
    deviations = own - np.average(own, weights=weights)
    second, third = (np.average(deviations**power, weights=weights) for power in (2, 3))
    return "median" if abs(third) > SKEWED * second**1.5 else "mean"


def _describe(values: Floats, is_measured: Mask, arm: Arm, kind: str) -> dict[str, Any]:
    values, weights = values[is_measured], arm.sampled[is_measured]
    found: dict[str, Any] = {"arm": arm.name, "rows": len(arm.rows), "measured": len(values), "count": 0}
    if len(values) == 0:
        return found
    mean = np.average(values, weights=weights)
    variance = float(np.average((values - mean) ** 2, weights=weights))
    if kind == "share":
        found["count"] = int(values.sum())
    else:
        found["count"] = len(values) - int(np.count_nonzero(values == np.median(values)))
        unshared = 1 - np.square(weights).sum() / weights.sum() ** 2  # (n - 1) / n, without weights
        variance = variance / unshared if unshared > 1e-12 else np.nan
        if weights.min() == weights.max():
            quartiles = np.quantile(values, QUARTILES)
        else:  # a share that is exactly a quarter must not be lost to rounding
            quartiles = np.quantile(values, np.subtract(QUARTILES, 1e-12), weights=weights, method="inverted_cdf")
        found |= dict(zip(("lower_quartile", "median", "upper_quartile"), quartiles, strict=True))
    if arm.weighted is not None and (after := arm.weighted[is_measured]).any():
        found["weighted_mean"] = np.average(values, weights=after)
    return found | {"mean": mean, "sd": np.sqrt(variance)}


def _standardised_difference(arms: list[dict[str, Any]], mean: str) -> float:
    """(one mean - the other) / root of the mean of their variances before weighting; the largest over the pairs."""
    differences = []
    for reference, other in combinations([arm for arm in arms if mean in arm], 2):
        gap, spread = other[mean] - reference[mean], np.sqrt((other["sd"] ** 2 + reference["sd"] ** 2) / 2)
        differences.append(gap / spread if spread > 0 else np.nan)
    return float(max((found for found in differences if not np.isnan(found)), key=abs, default=np.nan))
