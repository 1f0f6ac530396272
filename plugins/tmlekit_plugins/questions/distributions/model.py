"""P(Y <= t | treatment, history) at every threshold t, for the price of one regression.

The outcome learner is cross-fitted once, to the normal scores of the outcome's ranks. At each threshold, each arm then
has a logistic regression on that held-out prediction and on the logit of the propensity.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

import tmlekit as tk

PENALTY = 0.25  # on the squared slopes of standardised terms; it keeps them finite where a threshold separates the rows
MOST_ITERATIONS = 50
SETTLED = 1e-4
LONGEST_STEP = 2.0
LEAST_PROPENSITY = 1e-3


def threshold_learner(name: str, follow_up: tk.FollowUp, models: tk.Models) -> "OnScores":
    """The learner of every threshold of one outcome, which is made once in each split."""
    if (__name__, follow_up) not in models.shared:
        models.shared[__name__, follow_up] = OnScores(_terms(name, follow_up, models))
    learner: OnScores = models.shared[__name__, follow_up]
    return learner


def _terms(name: str, follow_up: tk.FollowUp, models: tk.Models) -> tk.Floats:
    """Shape (arms, rows of the table, 3): 1, the predicted score in that arm, and the logit of the chance of it."""
    step, seen = len(models.sample.steps) - 1, follow_up.observed
    _, ranks, counts = np.unique(follow_up.outcome[seen], return_inverse=True, return_counts=True)
    scores = np.zeros(len(seen))
    scores[seen] = special.ndtri((counts.cumsum() - counts / 2) / seen.sum())[ranks]
    features = models.design.features(step, with_treatment=True)
    described = tk.Outcome("continuous", (scores.min(), scores.max()), False)
    model = models.fit(f"outcome: normal scores of {name}", step, described, features, scores[None], "continuous", seen)

    arms = 1 if features.treatment is None else len(models.sample.treatment.levels or ())
    given = np.arange(float(arms))[:, None].repeat(len(features), axis=1)
    varying = np.zeros((2, arms, len(features)))
    varying[0] = model.predict_by_fold(features, models.folds_of(features), given)
    if features.treatment is not None and (propensities := models.predictions.propensities.get(step)) is not None:
        varying[1] = special.logit(propensities.clip(LEAST_PROPENSITY, 1 - LEAST_PROPENSITY))
    spread = varying.std(axis=2, keepdims=True)
    varying = (varying - varying.mean(axis=2, keepdims=True)) / np.where(spread > 1e-9, spread, np.inf)
    terms = np.ones((arms, models.sample.size, 3))
    terms[:, features.rows, 1:] = varying.transpose(1, 2, 0)
    return terms


@dataclass(frozen=True, eq=False)
class OnScores:
    """A logistic regression in each arm. Its terms are held-out predictions, so one fit serves all folds."""

    terms: tk.Floats
    supports: ClassVar[tk.Supports] = tk.Supports(weights=True)

    def fit(self, task: tk.Task) -> tk.Predictor:
        arms, rows = _arms(task.features), task.features.rows
        weights = np.ones(len(rows)) if task.weights is None else task.weights
        chances = np.empty(self.terms.shape[:2])
        for arm, terms in enumerate(self.terms):
            own = arms == arm if (arms == arm).any() else arms >= 0
            if np.ptp(target := task.target[own]) == 0:
                chances[arm] = target[0]
            else:
                chances[arm] = special.expit(terms @ _logistic(terms[rows[own]], target, weights[own]))
        return _Chances(chances)

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        return [self.fit(folded.task)] * folded.count


@dataclass(frozen=True, eq=False)
class _Chances:
    by_arm_and_row: tk.Floats

    def predict(self, features: tk.Features) -> tk.Floats:
        return self.by_arm_and_row[_arms(features), features.rows]


def _arms(features: tk.Features) -> tk.Indices:
    for variable in features.variables:
        if variable.name == features.treatment:
            return features.values_of(variable).astype(np.intp)
    return np.zeros(len(features), dtype=np.intp)


def _logistic(terms: tk.Floats, target: tk.Floats, weights: tk.Floats) -> tk.Floats:
    """The coefficients, by Newton's method."""
    weights, penalty = weights / weights.mean(), np.diag([1e-9, PENALTY, PENALTY])
    coefficients = np.array([special.logit(np.average(target, weights=weights)), 0.0, 0.0])
    for _ in range(MOST_ITERATIONS):
        fitted = special.expit(terms @ coefficients)
        information = (terms.T * (weights * fitted * (1 - fitted))) @ terms + penalty
        step = np.linalg.solve(information, terms.T @ (weights * (target - fitted)) - penalty @ coefficients)
        length = np.abs(step).max()
        coefficients += step / max(length / LONGEST_STEP, 1.0)
        if length < SETTLED:
            break
    return coefficients
