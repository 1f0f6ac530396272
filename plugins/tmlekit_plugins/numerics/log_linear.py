"""Poisson and gamma regression: models whose mean is exp(x b)."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import xlogy

import tmlekit as tk
from tmlekit_plugins.numerics.likelihood import ALL_FOLDS, training_weights
from tmlekit_plugins.numerics.linear import LinearPredictor, Standardised
from tmlekit_plugins.numerics.newton import TINY_RIDGE, descend

Family = Literal["poisson", "gamma"]

LARGEST_LOG = 100.0  # of a mean over the target's own mean; it keeps a trial step from overflowing


@dataclass(frozen=True)
class LogLinearPredictor:
    """Predicts ``scale`` times the exponential of a linear predictor."""

    linear: LinearPredictor
    scale: float

    def predict(self, features: tk.Features) -> tk.Floats:
        return self.scale * np.exp(np.minimum(self.linear.predict(features), LARGEST_LOG))


@dataclass(frozen=True)
class Deviance:
    """Half the family's deviance on each fold's training rows, for coefficients of shape (folds, columns)."""

    family: Family
    design: Standardised
    targets: tk.Floats  # (folds, rows)
    weights: Any  # (folds, rows), 0 where a fold holds the row out

    def evaluate(
        self, coefficients: tk.Floats, folds: Any = ALL_FOLDS, curved: bool = False
    ) -> tuple[tk.Floats, tk.Floats, tk.Floats]:
        count, width = coefficients.shape
        loss, score, hessians = np.zeros(count), np.zeros((count, width)), np.zeros((count, width, width))
        for cut, block in self.design.blocks():
            y, weights = self.targets[folds, cut], self.weights[folds, cut]
            mean = np.exp((coefficients @ block).clip(-LARGEST_LOG, LARGEST_LOG))
            if self.family == "poisson":
                losses, slopes, curvatures = xlogy(y, y / mean) - y + mean, y - mean, mean
            else:
                losses, slopes, curvatures = y / mean - np.log(y / mean) - 1, y / mean - 1, y / mean
            loss += np.vecdot(losses, weights)
            score += (slopes * weights) @ block.T
            if curved:
                hessians += [(block * row) @ block.T for row in curvatures * weights]
        return loss, score, hessians


def fit_log_linear(folded: tk.FoldedTask, family: Family) -> list[LogLinearPredictor]:
    """A predictor per fold, by maximum likelihood. The target need not hold whole numbers."""
    smallest = float(folded.targets.min())
    if smallest < 0:
        raise tk.DataError(
            f"A {family} glm cannot fit a negative outcome, and this one falls to {smallest:g}. Leave `family` out."
        )
    if smallest == 0 and family == "gamma":
        raise tk.DataError('A gamma glm cannot fit an outcome with zeros. Use family="poisson", which suits costs too.')
    design, scale = Standardised(folded.task.features.matrix), float(folded.targets.mean())
    targets = np.broadcast_to(folded.targets / scale, (folded.count, design.size))
    deviance = Deviance(family, design, targets, training_weights(folded))
    penalty = np.full(design.width, TINY_RIDGE * design.size)
    coefficients, _ = descend(deviance, np.zeros((folded.count, design.width)), penalty)
    return [LogLinearPredictor(linear, scale) for linear in design.predictors(coefficients, "continuous")]
