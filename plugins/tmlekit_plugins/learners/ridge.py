"""Ridge regression."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.learners.base import TunedLearner
from tmlekit_plugins.numerics.losses import Risk
from tmlekit_plugins.numerics.newton import fit_glm

PATIENCE = 2  # penalties tried past the best one


class Ridge(TunedLearner):
    """Ridge regression on standardised main terms. The treatment is not penalised."""

    penalty: pydantic.PositiveFloat | None = None
    """A fixed penalty for each row; by default, the one with the least held-out risk."""

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        return ridge_on_main_terms(folded, self.penalty).predictors


class RidgeFit(NamedTuple):
    predictors: Sequence[tk.Predictor]
    penalty: tk.Floats  # for each column


def ridge_on_main_terms(folded: tk.FoldedTask, penalty: float | None = None) -> RidgeFit:
    features = folded.task.features
    penalised = np.ones(features.matrix.shape[1])
    penalised[features.treatment_columns] = 0
    strengths = [penalty * len(features)] if penalty else falling_strengths(10.0 * len(features))
    return best_ridge(folded, (strength * penalised for strength in strengths))


def falling_strengths(first: float) -> list[float]:
    """Penalties that fall by steps of four, to one that weighs far less than a single row."""
    return [first / 4**step for step in range(int(np.log(first / 1e-3) / np.log(4)) + 1)]


def best_ridge(folded: tk.FoldedTask, penalties: Iterable[tk.Floats]) -> RidgeFit:
    """Each fold's fit under the penalty, one number for each column, with the least pooled held-out risk."""
    features, risk = folded.task.features, Risk(folded.task)
    held_out = [features.matrix[rows] for rows in folded.held_out]
    order = np.concatenate(folded.held_out).argsort()
    best, least, misses = RidgeFit((), np.empty(0)), np.inf, 0
    for penalty in penalties:
        fits = fit_glm(features.matrix, folded, penalty)
        current = risk(np.concatenate([fit.predict_matrix(x) for fit, x in zip(fits, held_out, strict=True)])[order])
        if current < least * (1 - 1e-6):
            best, least, misses = RidgeFit(fits, penalty), current, 0
        elif (misses := misses + 1) >= PATIENCE:
            break
    return best
