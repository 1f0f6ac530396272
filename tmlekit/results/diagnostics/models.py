"""How well the models predict the rows that they were not fitted on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import xlogy

from tmlekit._base.arrays import Floats, Indices, Mask
from tmlekit.engine.nuisance import Fit
from tmlekit.results.diagnostics.steps import when
from tmlekit.results.record import Record

MOST_BINS = 10
FEWEST_IN_BIN = 10
SMALLEST_CHANCE = 1e-6  # one confident mistake must not make a risk infinite


class Scored(NamedTuple):
    model: str
    step: int  # from 0
    is_binary: bool
    predicted: Floats
    actual: Floats
    weights: Floats


def scored(result: Record, repeat: int) -> Iterator[Scored]:
    """Each model's initial predictions beside what happened, wherever the result holds both."""
    fit = result.nuisance.fits[repeat]
    sample, plan, predictions = fit.sample, fit.plan, fit.predictions
    levels, is_binary = sample.treatment.levels, sample.outcome.kind == "binary"
    for step, follow_up in enumerate(sample.steps):
        size = len(follow_up.rows)
        weights = np.ones(size) if sample.weights is None else sample.weights[follow_up.rows]
        if predictions.selection is not None:
            weights = weights * predictions.selection.weights
        everybody = np.ones(size, dtype=bool)
        found: list[tuple[str, bool, Floats, Floats | Mask, Mask]] = []
        if levels is not None and step in predictions.propensities:
            for code, level in [(1, levels[1])] if len(levels) == 2 else enumerate(levels):
                name = "treatment" if len(levels) == 2 else f"treatment[{level}]"
                received = np.asarray(sample.received[step] == code)
                found.append((name, True, predictions.propensities[step][code], received, everybody))
        for policy, by_step in enumerate(plan.assignments):
            if levels is None and by_step[step].kind == "modified":
                # The classifier of natural against shifted copies, recovered from its odds.
                odds = predictions.treatment_ratios[policy, step].ravel()
                name, copies = f"treatment[{plan.policies[policy]}]", np.repeat([0.0, 1.0], size)
                yield Scored(name, step, True, odds / (1 + odds), copies, np.tile(weights, 2))
        staying = {policy: chances for (policy, at), chances in predictions.observation.items() if at == step}
        found.append(("observed", True, _as_treated(fit, step, staying), follow_up.observed, everybody))
        last = {
            policy: means
            for (policy, endpoint, at), means in predictions.outcomes.items()
            if at == step == plan.endpoints[endpoint].step and not plan.endpoints[endpoint].measure
        }
        if predictions.endpoint_values:
            # The risk by the last horizon is compared with its unbiased stand-in, which need not be 0 or 1.
            endpoint = max(predictions.endpoint_values)
            last = {policy: means for (policy, own, _), means in predictions.outcomes.items() if own == endpoint}
            follow_up, is_binary = replace(follow_up, outcome=predictions.endpoint_values[endpoint]), False
        predicted, actual = _as_treated(fit, step, last), follow_up.outcome
        if is_binary:
            predicted, actual = sample.outcome.to_learner(predicted), sample.outcome.to_learner(actual)
        found.append(("outcome", is_binary, predicted, actual, follow_up.observed))
        for name, binary, guess, truth, usable in found:
            if (kept := usable & ~np.isnan(guess) & (weights > 0)).any():
                yield Scored(name, step, binary, guess[kept], truth[kept].astype(float), weights[kept])


def _as_treated(fit: Fit, step: int, by_policy: dict[int, Floats]) -> Floats:
    """Predictions at the treatment that each row received; NaN where no policy gives it that treatment."""
    merged = np.full(len(fit.sample.steps[step].rows), np.nan)
    for policy, predicted in by_policy.items():
        branch, row = fit.plan.assignments[policy][step].received.nonzero()
        merged[row] = predicted[branch, row]
    return merged


def risks(result: Record, repeat: int) -> pd.DataFrame:
    rows = []
    for model in scored(result, repeat):
        constant = np.average(model.actual, weights=model.weights)
        risk, baseline = _risk(model, model.predicted), _risk(model, np.full(1, constant))
        varies = np.ptp(model.actual) > 0
        rows.append(
            {
                "model": model.model,
                **when(result, model.step),
                "rows": len(model.actual),
                "loss": "log" if model.is_binary else "squared",
                "risk": risk,
                "risk_of_mean": baseline,
                "explained": 1 - risk / baseline if varies else np.nan,
                "auc": _area_under_curve(model) if model.is_binary and varies else np.nan,
                "cross_validated": bool(result.nuisance.fits[repeat].predictions.folds.any()),
            }
        )
    return pd.DataFrame(rows)


def _risk(model: Scored, predicted: Floats) -> float:
    if not model.is_binary:
        return float(np.average(np.square(model.actual - predicted), weights=model.weights))
    chance = predicted.clip(SMALLEST_CHANCE, 1 - SMALLEST_CHANCE)
    return float(np.average(-xlogy(model.actual, chance) - xlogy(1 - model.actual, 1 - chance), weights=model.weights))


def _area_under_curve(model: Scored) -> float:
    ranks = np.unique(model.predicted, return_inverse=True)[1]
    ones, zeros = (np.bincount(ranks, model.weights * (model.actual == value)) for value in (1, 0))
    return float(ones @ (zeros.cumsum() - zeros / 2) / (ones.sum() * zeros.sum()))


def calibration(result: Record, repeat: int) -> pd.DataFrame:
    by_model: dict[str, list[Scored]] = {}
    for model in scored(result, repeat):
        by_model.setdefault(model.model, []).append(model)
    frames = []
    for name, parts in by_model.items():
        predicted, actual, weights = np.hstack([(part.predicted, part.actual, part.weights) for part in parts])
        bins = _bins(predicted)
        totals = np.bincount(bins, weights)
        observed = np.bincount(bins, weights * actual) / totals
        columns = {
            "model": name,
            "rows": np.bincount(bins),
            "predicted": np.bincount(bins, weights * predicted) / totals,
            "observed": observed,
            "std_error": np.sqrt(np.bincount(bins, np.square(weights * (actual - observed[bins])))) / totals,
        }
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


def _bins(predicted: Floats) -> Indices:
    """Groups of about equal size, never so small as to show single rows. Ties stay together."""
    ordered, size = np.sort(predicted), max(FEWEST_IN_BIN, len(predicted) // MOST_BINS)
    edges, end = [], 0
    while end + size <= len(ordered):
        end = int(ordered.searchsorted(ordered[end + size - 1], side="right"))
        if len(ordered) - end >= max(FEWEST_IN_BIN, size // 2):
            edges.append(ordered[end - 1])
    return np.searchsorted(edges, predicted)
