"""Recalibrating another learner's predictions, from the training rows alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

import tmlekit as tk
from tmlekit_plugins.learners.base import as_probabilities, task_per_class
from tmlekit_plugins.learners.wrappers import Wrapper
from tmlekit_plugins.numerics.newton import fit_glm

Curve = Callable[[tk.Floats], tk.Floats]

SMALLEST_CHANCE = 1e-4  # keeps the logit of a prediction of 0 or 1 in reach of the others


@dataclass(frozen=True)
class Recalibrated:
    predictor: tk.Predictor
    curves: Sequence[Curve]  # one, or one for each class
    report: tk.LearnerReport

    def predict(self, features: tk.Features) -> tk.Floats:
        raw = np.asarray(self.predictor.predict(features), dtype=float)
        if len(self.curves) == 1:
            return self.curves[0](raw)
        return as_probabilities([curve(column) for curve, column in zip(self.curves, raw.T, strict=True)])


class Calibrated(Wrapper):
    """A learner whose predictions pass through a rising curve, fitted on inner folds of each training set."""

    method: Literal["sigmoid", "isotonic"] = "sigmoid"
    """A line on the logit scale (or the outcome's own, if it is continuous), or any rising curve."""

    @property
    def label(self) -> str:
        return f"{tk.name_of(self.learner)} calibrated"

    def fit(self, task: tk.Task) -> tk.Predictor:
        fit = tk.cross_fit(self.learner, task.with_inner_folds())
        held_out = fit.predict_held_out().reshape(len(task.target), -1).T
        fit_curve = _sigmoid if self.method == "sigmoid" else _isotonic
        curves = list(map(fit_curve, held_out, task_per_class(task)))
        return Recalibrated(fit.predictors[-1], curves, fit.report)


def _on_link(predictions: tk.Floats, kind: tk.TargetKind) -> tk.Floats:
    if kind == "continuous":
        return predictions[:, None]
    chances = predictions.clip(SMALLEST_CHANCE, 1 - SMALLEST_CHANCE)[:, None]
    logits: tk.Floats = np.log(chances / (1 - chances))
    return logits


def _sigmoid(held_out: tk.Floats, task: tk.Task) -> Curve:
    line = fit_glm(_on_link(held_out, task.kind), task.as_one_fold(), ridge=0.1)[0]
    # Without a signal, held-out predictions fall as the target rises; the best rising line is then flat.
    if line.slopes[0] <= 0:
        return partial(np.full_like, fill_value=np.average(task.target, weights=task.weights))
    return lambda predictions: line.predict_matrix(_on_link(predictions, task.kind))


def _isotonic(held_out: tk.Floats, task: tk.Task) -> Curve:
    from scipy.optimize import isotonic_regression

    weights = np.ones(len(held_out)) if task.weights is None else task.weights / task.weights.mean()
    points, ties = np.unique(held_out, return_inverse=True)
    sizes, totals = np.bincount(ties, weights), np.bincount(ties, weights * task.target)
    # One more row of the mean at each end keeps probabilities off 0 and 1, where a density ratio is infinite.
    for end in (0, -1):
        sizes[end] += 1
        totals[end] += np.average(task.target, weights=weights)
    heights = isotonic_regression(totals / sizes, weights=sizes).x
    return lambda predictions: np.interp(predictions, points, heights)
