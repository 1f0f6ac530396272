"""The loss of a generalised linear model and its derivatives, on the training rows of every fold at once."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import tmlekit as tk
from tmlekit_plugins.numerics.linear import BLOCK_CELLS, softmax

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

    def evaluate(
        self, coefficients: tk.Floats, folds: Any = ALL_FOLDS, curved: bool = False
    ) -> tuple[tk.Floats, tk.Floats, tk.Floats]:
        """The loss of these folds, its downhill direction sum(w x (y - mean)) and, if ``curved``, its Hessians."""
        totals: Any = None
        if len(self.targets) == 1 and not curved and (coefficients == coefficients[0]).all():
            coefficients = coefficients[:1]  # folds that start from one fit differ only in their weights
        for cut, design in self.blocks():
            weights = self.weights[folds, cut]
            targets = self.targets[folds if len(self.targets) > 1 else ALL_FOLDS, ..., cut]
            losses, means = self.misfit(coefficients, design, targets)
            hessians = [self.curvature(design, means[i], weights[i]) for i in range(len(means))] if curved else ()
            residuals = np.subtract(targets, means, out=means)
            if self.kind == "categorical":
                score = (residuals[:, 1:] * weights[:, None] @ design.T).reshape(len(weights), -1)
            else:
                score = (residuals * weights) @ design.T
            parts = np.vecdot(losses, weights), score, np.array(hessians)
            totals = parts if totals is None else tuple(map(np.add, totals, parts))
        loss, score, curvatures = totals
        return loss, score, curvatures

    def curvature(self, design: tk.Floats, means: tk.Floats, weights: Any) -> tk.Floats:
        """The second derivative over any rows, given one fit's means there."""
        if self.kind == "categorical":
            chances = means[1:]
            pairs = (np.eye(len(chances))[:, :, None] - chances) * (chances * weights)[:, None]
            return np.block([[(design * pair) @ design.T for pair in row] for row in pairs])
        if self.kind != "continuous":
            weights = weights * (means - means * means)
        scaled = design * np.sqrt(weights, dtype=float)
        gram: tk.Floats = scaled @ scaled.T
        return gram

    def misfit(self, coefficients: tk.Floats, design: tk.Floats, targets: tk.Floats) -> tuple[tk.Floats, tk.Floats]:
        """Each row's loss and mean, under each fold's coefficients."""
        if self.kind == "categorical":
            chances = softmax(coefficients.reshape(len(coefficients), -1, len(design)) @ design)
            return -(targets * np.log(chances)).sum(axis=1), chances
        linear = coefficients @ design
        if self.kind == "continuous":
            return (targets - linear) ** 2 / 2, linear
        # The odds are e = exp(x), the mean is e / (1 + e), and the loss is ln(1 + e) - y x.
        odds = np.exp(np.minimum(linear, LARGEST_EXPONENT, out=linear))
        total = odds + 1
        odds /= total
        linear *= targets
        return np.subtract(np.log(total, out=total), linear, out=total), odds


def training_weights(folded: tk.FoldedTask) -> Any:
    """Each fold's weight on each row, shape (folds, rows). Without row weights a large table keeps them as bits."""
    size, weights = len(folded.fold), folded.task.weights
    if folded.count == 1:
        return np.ones((1, size)) if weights is None else weights[None] / weights.mean()
    trains = folded.fold != np.arange(folded.count)[:, None]
    if weights is not None:
        return trains * (weights / weights.mean())
    return trains if trains.size > BLOCK_CELLS else trains.astype(float)
