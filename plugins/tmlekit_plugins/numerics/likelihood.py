"""The loss of a generalised linear model and its derivatives, on the training rows of every fold at once."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import tmlekit as tk
from tmlekit_plugins.numerics.linear import BLOCK_CELLS, expit, softmax

ALL_FOLDS = slice(None)
LARGEST_EXPONENT = 700.0

Blocks = Callable[[], Iterable[tuple[slice, tk.Floats]]]


class Likelihood:
    """Half the deviance under the canonical link. Coefficients have shape (folds, columns x linear predictors)."""

    def __init__(self, blocks: Blocks, targets: tk.Floats, weights: Any, task: tk.Task) -> None:
        self.blocks, self.kind = blocks, task.kind
        self.weights = weights  # (folds, rows), 0 where a fold holds the row out
        self.targets = targets  # (folds or 1, rows); if categorical, indicators of shape (1, classes, rows)
        if self.kind == "categorical":
            self.targets = (targets[:, None, :] == np.arange(task.classes)[:, None]).astype(float)

    def evaluate(self, coefficients: tk.Floats, folds: Any = ALL_FOLDS) -> tuple[tk.Floats, tk.Floats]:
        """The loss of these folds, and its downhill direction sum(w x (y - mean))."""
        by_class = self.kind == "categorical"
        if by_class:
            coefficients = coefficients.reshape(len(coefficients), self.targets.shape[1] - 1, -1)
        loss: Any = 0.0
        score: Any = 0.0
        for cut, design in self.blocks():
            weights = self.weights[folds, cut]
            targets = self.targets[folds if len(self.targets) > 1 else ALL_FOLDS, ..., cut]
            losses, residuals = self._misfit(coefficients @ design, targets)
            residuals *= weights[:, None] if by_class else weights
            loss = loss + np.vecdot(losses, weights)
            score = score + residuals @ design.T
        return loss, score.reshape(len(coefficients), -1)

    def hessian(self, coefficients: tk.Floats, fold: int) -> tk.Floats:
        """One fold's second derivative at one vector of coefficients."""
        total: Any = 0.0
        for cut, design in self.blocks():
            total = total + self.curvature(coefficients, design, self.weights[fold, cut])
        return np.asarray(total)

    def curvature(self, coefficients: tk.Floats, design: tk.Floats, weights: Any) -> tk.Floats:
        """The second derivative over any rows."""
        if self.kind == "categorical":
            chances = softmax(coefficients.reshape(-1, len(design)) @ design)[1:]
            pairs = (np.eye(len(chances))[:, :, None] - chances) * (chances * weights)[:, None]
            return np.block([[(design * pair) @ design.T for pair in row] for row in pairs])
        if self.kind != "continuous":
            mean = expit(coefficients @ design)
            weights = weights * mean * (1 - mean)
        scaled = design * np.sqrt(weights, dtype=float)
        gram: tk.Floats = scaled @ scaled.T
        return gram

    def _misfit(self, linear: tk.Floats, targets: tk.Floats) -> tuple[tk.Floats, tk.Floats]:
        """Each row's loss and residual. It overwrites ``linear``."""
        if self.kind == "continuous":
            residuals = targets - linear
            return residuals**2 / 2, residuals
        if self.kind == "categorical":
            chances = softmax(linear)
            return -(targets * np.log(chances)).sum(axis=1), (targets - chances)[:, 1:]
        # The odds are e = exp(x), the mean is e / (1 + e), and the loss is ln(1 + e) - y x.
        odds = np.exp(np.minimum(linear, LARGEST_EXPONENT, out=linear))
        total = odds + 1
        odds /= total
        linear *= targets
        return np.subtract(np.log(total, out=total), linear, out=total), np.subtract(targets, odds, out=odds)


def training_weights(folded: tk.FoldedTask) -> Any:
    """Each fold's weight on each row, shape (folds, rows). Without row weights a large table keeps them as bits."""
    size, weights = len(folded.fold), folded.task.weights
    if folded.count == 1:
        return np.ones((1, size)) if weights is None else weights[None] / weights.mean()
    trains = folded.fold != np.arange(folded.count)[:, None]
    if weights is not None:
        return trains * (weights / weights.mean())
    return trains if trains.size > BLOCK_CELLS else trains.astype(float)
