"""The weighted fluctuation of both arms' means, for many outcomes. Each outcome is scaled to [0, 1] by its range."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

import tmlekit as tk

from .ground import Exposure, Ground
from .roots import chances_at, solve


@dataclass(frozen=True, eq=False)
class Predicted:
    """Scaled outcomes of one kind, with their models. An axis of outcomes has length 1 if they all agree on it."""

    values: tk.Floats  # (outcomes, rows), with 0 in gaps
    observed: tk.Mask  # (outcomes, rows)
    initial: tk.Floats  # (2, outcomes, rows): Q
    staying: tk.Floats  # (2, outcomes, rows): the chance of being observed
    is_binary: bool


def targeted(estimator: tk.TMLE, ground: Ground, exposure: Exposure, predicted: Predicted) -> tk.ManyMeans:
    """Move each arm's predictions until sum(w H (Y - Q)) = 0, and average them."""
    size, weights = len(ground.folds), ground.row_weights
    ratios = exposure.ratios[:, None] / predicted.staying
    followed = np.array([exposure.treated == 0, exposure.treated == 1])[:, None] & predicted.observed & (ratios > 0)
    if estimator.propensity_bound == "auto":
        bounds = np.vectorize(tk.auto_bound)(size, followed.mean(axis=2, keepdims=True))
    else:
        bounds = np.array(estimator.propensity_bound)
    clever = np.minimum(ratios, 1 / bounds.clip(1e-300))
    counted = weights * clever * followed

    updated = np.empty_like(predicted.initial)
    clips = _clips(estimator, predicted) if estimator.components.link.bounded else None
    for arm, initial in enumerate(predicted.initial):
        total, observed = counted[arm].sum(axis=1), np.vecdot(counted[arm], predicted.values)
        if clips is None:
            updated[arm] = initial + ((observed - np.vecdot(counted[arm], initial)) / total)[:, None]
            continue
        odds = initial.clip(clips, 1 - clips)
        odds /= 1 - odds
        rows = np.flatnonzero(exposure.treated == arm)
        epsilons = solve(odds[:, rows], np.ones((1, 1)), counted[arm][:, rows], observed)
        # If an arm's outcomes all lie at one bound, the root is infinite.
        epsilons[observed == 0], epsilons[observed >= total * (1 - 1e-14)] = -np.inf, np.inf
        updated[arm] = chances_at(odds, epsilons[:, None])
    lines = ground.lines
    curved = None if lines is None else lines.curved_confounding(predicted.initial, predicted.is_binary, ratios)
    return tk.ManyMeans(
        predicted.values, predicted.is_binary, updated, weights, ratios, clever, followed, ground.units, curved
    )


def _clips(estimator: tk.TMLE, predicted: Predicted) -> tk.Floats:
    if estimator.prediction_clip != "auto":
        return np.array(max(estimator.prediction_clip, 1e-16))
    lines = zip(predicted.values, np.broadcast_to(predicted.observed, predicted.values.shape), strict=True)
    return np.array([[tk.clip_for(values[observed], predicted.is_binary)] for values, observed in lines])
