"""The loss of a generalised linear model and its derivatives, on the training rows of every fold at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

import tmlekit as tk
from tmlekit_plugins.numerics.linear import LARGEST_LOGIT, expit, softmax

BLOCK_CELLS = 1 << 17  # a pass works on blocks of rows that stay in the processor's cache
ALL_FOLDS = slice(None)


@dataclass(frozen=True)
class Block:
    design: tk.Floats  # (columns, rows)
    targets: tk.Floats  # (folds, rows); if categorical, indicators of shape (folds, classes, rows)
    weights: Any  # (folds, rows), 0 where a fold holds the row out


class Likelihood:
    """Half the deviance under the canonical link. Coefficients have shape (folds, columns x linear predictors)."""

    def __init__(
        self, design: tk.Floats, targets: tk.Floats, task: tk.Task, weights: Any, kind: tk.TargetKind | None = None
    ) -> None:
        self.kind = kind or task.kind
        self.width = len(design) * (task.classes - 1 if self.kind == "categorical" else 1)
        if self.kind == "categorical":
            targets = (targets[:, None, :] == np.arange(task.classes)[:, None]).astype(float)
        if len(targets) < len(weights):
            targets = np.broadcast_to(targets, (len(weights), *targets.shape[1:]))
        size = max(2048, BLOCK_CELLS // len(design))
        cuts = [slice(start, start + size) for start in range(0, design.shape[1], size)]
        self.blocks = [Block(design[:, cut], targets[..., cut], weights[:, cut]) for cut in cuts]

    @staticmethod
    def of_folds(design: tk.Floats, folded: tk.FoldedTask) -> Likelihood:
        return Likelihood(design, folded.targets, folded.task, training_weights(folded))

    def evaluate(self, coefficients: tk.Floats, folds: Any = ALL_FOLDS) -> tuple[tk.Floats, tk.Floats]:
        """The loss of these folds, and its downhill direction sum(w x (y - mean))."""
        loss: Any = 0.0
        score: Any = 0.0
        for block in self.blocks:
            weights = block.weights[folds]
            losses, residuals = self._misfit(self._linear(coefficients, block), block.targets[folds])
            residuals *= weights[:, None] if self.kind == "categorical" else weights
            loss = loss + np.vecdot(losses, weights)
            score = score + residuals @ block.design.T
        return loss, score.reshape(len(coefficients), self.width)

    def hessian(self, coefficients: tk.Floats, fold: int) -> tk.Floats:
        """One fold's second derivative at one vector of coefficients."""
        total: Any = 0.0
        for block in self.blocks:
            total = total + self.curvature(coefficients, block.design, block.weights[fold])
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

    def _linear(self, coefficients: tk.Floats, block: Block) -> tk.Floats:
        if self.kind == "categorical":
            coefficients = coefficients.reshape(len(coefficients), -1, len(block.design))
        return coefficients @ block.design

    def _misfit(self, linear: tk.Floats, targets: tk.Floats) -> tuple[tk.Floats, tk.Floats]:
        if self.kind == "continuous":
            residuals = targets - linear
            return residuals**2 / 2, residuals
        if self.kind == "categorical":
            chances = softmax(linear)
            return -(targets * np.log(chances)).sum(axis=1), (targets - chances)[:, 1:]
        # With e = 1 + exp(-x), the mean is 1 / e and the loss is ln(e) + (1 - y) x.
        np.maximum(linear, -20 * LARGEST_LOGIT, out=linear)
        e = np.exp(-linear)
        e += 1
        return np.log(e) + (1 - targets) * linear, targets - 1 / e


def training_weights(folded: tk.FoldedTask) -> Any:
    """Each fold's weight on each row, shape (folds, rows). Without row weights a large table keeps them as bits."""
    trains = (
        np.ones((1, len(folded.fold)), dtype=bool)
        if folded.count == 1
        else folded.fold != np.arange(folded.count)[:, None]
    )
    if folded.task.weights is not None:
        return trains * (folded.task.weights / folded.task.weights.mean())
    return trains if trains.size > BLOCK_CELLS else trains.astype(float)
