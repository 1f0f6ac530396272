"""Whether predicted effects are borne out: the effect within their quantiles, and its slope on them.

Both are ordinary estimands, estimated again from the same models. But a row's prediction was made from the other
folds' errors, and theirs from its error. If the predictions are only noise, each product of two rows' errors therefore
enters a sum over all folds twice, and the sum has twice the variance that its influence values show. If they are
mostly signal, it has no more. So the variance of whatever compares rows by their predictions is doubled.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, nan, sqrt

import numpy as np
import pandas as pd
from scipy import special

import tmlekit as tk

INFLATION = 2.0
SMALLEST_SHARE = 0.05  # of the rows, for a group to be worth treating differently
# The method and the variance are the defaults, which can estimate any subgroup or slope without new models.
KEPT_OPTIONS = ("link", "propensity_bound", "prediction_clip", "confidence_level", "seed", "n_jobs")


@dataclass(frozen=True)
class Calibration:
    """The slope of the true effect on the predicted one: 1 if the predictions are right, 0 if they are noise."""

    slope: float
    """NaN if the predictions do not vary."""
    std_error: float
    """It allows for the folds' dependence on each other."""
    ci: tk.Bounds
    """The confidence interval."""
    p_value: float
    """One-sided, against a slope of 0. If it is small, the effect does vary."""


@dataclass(frozen=True, eq=False)
class Predicted:
    """One fit's held-out effects, and how precisely each row shows its own. Both have shape (rows,)."""

    effects: tk.Floats
    precision: tk.Floats


def every_arm(planner: tk.Planner) -> list[tk.Formula]:
    """The mean of each level. Asked for first, they make each level's policy the one in that position."""
    return [planner.mean(tk.Static(level)) for level in planner.levels]


def calibration(result: tk.Record, predicted: Sequence[Predicted], level: int) -> Calibration:
    """The weighted least-squares slope of the effect on the prediction's departure from its fold's mean."""
    slopes = []
    for fit, own in zip(result.nuisance.fits, predicted, strict=True):
        # A fold's mean prediction falls as its own rows' effects rise, so folds are not compared with each other.
        departures = own.effects - _mean_by(fit.predictions.folds, own.effects, own.precision * weights_of(fit))
        if np.abs(departures[weights_of(fit) > 0]).max() <= 1e-9 * np.abs(own.effects).max():
            return Calibration(nan, nan, (-inf, inf), 1.0)
        slopes.append(_Slope(level, departures, own.precision))
    found = _estimate(result, slopes)["effect"]
    slope, error, freedom = found.estimate, found.std_error * sqrt(INFLATION), found.degrees_of_freedom
    interval = _interval(slope, error, freedom, result.confidence_level)
    return Calibration(slope, error, interval, float(special.stdtr(freedom, -slope / error)))


def by_quantile(result: tk.Record, predicted: Sequence[Predicted], level: int, count: int) -> pd.DataFrame:
    """The mean prediction, and the estimated effect, in equal groups that are ranked within each fold."""
    estimands, means = [], []
    for fit, own in zip(result.nuisance.fits, predicted, strict=True):
        groups = quantile_groups(fit, own.effects, count, result.options["seed"])
        estimands.append(_Groups(level, groups, count))
        means.append(
            np.bincount(groups, weights_of(fit) * own.effects) / np.bincount(groups, weights_of(fit)).clip(1e-300)
        )
    inference = _estimate(result, estimands).inference
    positions = _at_last_horizon(inference.plan)
    covariance, departures = inference.covariance[np.ix_(positions, positions)], np.eye(count) - 1 / count
    variances = (covariance + (INFLATION - 1) * departures @ covariance @ departures).diagonal()
    rows = []
    for at, mean, variance in zip(positions, np.mean(means, axis=0), variances, strict=True):
        value, error, freedom = inference.values[at], sqrt(variance), inference.degrees_of_freedom[at]
        rows.append((mean, value, error, *_interval(value, error, freedom, result.confidence_level)))
    columns = ["predicted", "estimate", "std_error", "ci_lower", "ci_upper"]
    return pd.DataFrame(rows, pd.RangeIndex(1, count + 1, name="quantile"), columns)


def by_sign(result: tk.Record, predicted: Sequence[Predicted], level: int) -> pd.DataFrame | None:
    """What treating only the rows whose predicted effect is negative, or positive, does to everybody's mean outcome.

    It is their share times their effect, against treating nobody. None if nearly all predictions have one sign.
    """
    fits = result.nuisance.fits
    signs = [(own.effects > 0).astype(np.intp) for own in predicted]
    positive = [float(np.average(own, weights=weights_of(fit))) for fit, own in zip(fits, signs, strict=True)]
    if not SMALLEST_SHARE <= min(positive) <= max(positive) <= 1 - SMALLEST_SHARE:
        return None
    inference = _estimate(result, [_Groups(level, own, 2) for own in signs]).inference
    size, rows = tk.effective_size(weights_of(fits[0])), []
    for at, share in zip(_at_last_horizon(inference.plan), (1 - np.mean(positive), np.mean(positive)), strict=True):
        effect, freedom = inference.values[at], inference.degrees_of_freedom[at]
        error = sqrt(INFLATION * share**2 * inference.covariance[at, at] + effect**2 * share * (1 - share) / size)
        rows.append((share, share * effect, error, *_interval(share * effect, error, freedom, result.confidence_level)))
    index = pd.Index(["negative", "positive"], name="predicted effect")
    return pd.DataFrame(rows, index, ["share of rows", "estimate", "std_error", "ci_lower", "ci_upper"])


def _at_last_horizon(plan: tk.Plan) -> list[int]:
    """The positions of the quantities that were asked for."""
    last = max(quantity.horizon for quantity in plan.quantities)
    return [at for at, quantity in enumerate(plan.quantities) if quantity.requested and quantity.horizon == last]


@dataclass(frozen=True, eq=False)
class _Slope:
    level: int
    departures: tk.Floats
    precision: tk.Floats

    def plan(self, planner: tk.Planner) -> tk.Planned:
        every_arm(planner)
        planner = planner.projected(np.column_stack([np.ones(len(self.departures)), self.departures]), 1, "slope")
        treated, reference = (
            planner.mean(tk.Static(planner.levels[arm]), weights=self.precision, label="by precision")
            for arm in (self.level, 0)
        )
        return treated - reference


@dataclass(frozen=True, eq=False)
class _Groups:
    level: int
    groups: tk.Indices
    count: int

    def plan(self, planner: tk.Planner) -> tk.Planned:
        every_arm(planner)
        by_group = {}
        for group in range(self.count):
            within = planner.within(f"predicted effect in group {group + 1} of {self.count}", self.groups == group)
            by_group[str(group)] = within.mean(tk.Static(planner.levels[self.level])) - within.mean(
                tk.Static(planner.levels[0])
            )
        return by_group


def _estimate(result: tk.Record, estimands: Sequence[_Slope | _Groups]) -> tk.Record:
    """Ask each fit a question of its own."""
    nuisance = result.nuisance
    fits = tuple(tk.replan(fit, {"effect": estimand}) for fit, estimand in zip(nuisance.fits, estimands, strict=True))
    options = tk.Targeting(**{name: result.options[name] for name in KEPT_OPTIONS}, progress=False)
    return options.target(replace(nuisance, fits=fits, alternative=None), warn=False)


def _interval(value: float, std_error: float, freedom: float, level: float) -> tuple[float, float]:
    margin = float(special.stdtrit(freedom, (1 + level) / 2)) * std_error
    return value - margin, value + margin


def quantile_groups(fit: tk.Fit, effects: tk.Floats, count: int, seed: int) -> tk.Indices:
    """From 0, for the lowest predictions. Ties are broken at random."""
    folds, weights, rng = fit.predictions.folds, weights_of(fit), np.random.default_rng(seed)
    order = np.lexsort([rng.random(len(effects)), effects, folds])
    totals = np.bincount(folds, weights)
    # A random point within each row's share of its fold spreads the rows of tiny folds over all groups.
    below = (
        np.cumsum(weights[order]) - weights[order] * rng.random(len(order)) - (totals.cumsum() - totals)[folds[order]]
    )
    groups = np.empty(len(order), dtype=np.intp)
    groups[order] = (count * below / totals[folds[order]].clip(1e-300)).clip(0, count - 1)
    return groups


def weights_of(fit: tk.Fit) -> tk.Floats:
    """What each row counts for: its sampling weight, times any for having been selected into the table."""
    weights = np.ones(fit.sample.size) if fit.sample.weights is None else fit.sample.weights
    return weights if fit.predictions.selection is None else weights * fit.predictions.selection.weights


def _mean_by(folds: tk.Indices, values: tk.Floats, weights: tk.Floats) -> tk.Floats:
    return np.asarray((np.bincount(folds, weights * values) / np.bincount(folds, weights).clip(1e-300))[folds])
