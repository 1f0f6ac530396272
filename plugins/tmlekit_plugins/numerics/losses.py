"""Risks of predictions, and the convex combination with the least."""

from typing import Literal

import numpy as np

import tmlekit as tk

Loss = Literal["squared", "log"]

SMALLEST_CHANCE = 1e-6  # one confident mistake must not make a risk infinite


def default_loss(kind: tk.TargetKind) -> Loss:
    return "squared" if kind == "continuous" else "log"


class Risk:
    """The weighted mean loss of predictions for a task."""

    def __init__(self, task: tk.Task, loss: Loss | None = None) -> None:
        self.loss = loss or default_loss(task.kind)
        weights = np.ones(len(task.target)) if task.weights is None else task.weights
        self.weights, self.target = weights / weights.sum(), task.target
        self.is_categorical = task.kind == "categorical"
        if self.is_categorical:
            self.weights = self.weights.repeat(task.classes)
            self.target = (task.target[:, None] == np.arange(task.classes)).ravel().astype(float)

    def __call__(self, predictions: tk.Floats) -> float:
        return self.with_slope(predictions.ravel())[0]

    def with_slope(self, predictions: tk.Floats) -> tuple[float, tk.Floats]:
        """The risk, and its derivative in each prediction."""
        if self.loss == "squared":
            errors = predictions - self.target
            slopes = self.weights * errors
            return float(slopes @ errors), 2 * slopes
        chance = SMALLEST_CHANCE + (1 - 2 * SMALLEST_CHANCE) * predictions
        hits = self.weights * self.target
        misses = 0 * hits if self.is_categorical else self.weights - hits
        return -float(hits @ np.log(chance) + misses @ np.log(1 - chance)), misses / (1 - chance) - hits / chance


def convex_weights(predictions: tk.Floats, risk: Risk) -> tk.Floats:
    """The point of the simplex whose mixture of the rows of ``predictions`` has the least risk."""
    from scipy.optimize import LinearConstraint, minimize

    risks = np.array([risk(row) for row in predictions])
    best: tk.Floats = np.eye(len(risks))[risks.argmin()]
    if len(risks) == 1 or risks.min() <= 0:
        return best
    # Differences from the best candidate, each at unit size, keep the problem well scaled even if another is wild.
    base = best @ predictions
    sizes = np.sqrt(np.maximum(risks / risks.min(), 1))
    differences = (predictions - base) / sizes[:, None]

    def objective(scaled: tk.Floats) -> tuple[float, tk.Floats]:
        mixture = base + scaled @ differences
        value, slope = risk.with_slope(mixture if risk.loss == "squared" else mixture.clip(0, 1))
        return value / risks.min(), differences @ slope / risks.min()

    solution = minimize(
        objective,
        best,
        jac=True,
        method="SLSQP",
        bounds=[(0, size) for size in sizes],
        constraints=LinearConstraint(1 / sizes, 1, 1),
        options={"ftol": 1e-10},
    )
    weights: tk.Floats = np.where(solution.x > 1e-4, solution.x / sizes, 0.0)
    weights /= weights.sum() or 1
    return weights if weights.any() and risk(weights @ predictions) <= risks.min() else best


def evened(weights: tk.Floats, predictions: tk.Floats, risk: Risk, slack: float) -> tk.Floats:
    """The weights moved as far toward equal ones as keeps the risk within a share ``slack`` of theirs."""
    if slack == 0:
        return weights
    start, even = weights @ predictions, predictions.mean(axis=0)
    allowed, low, high = risk(start) * (1 + slack), 0.0, 1.0
    for _ in range(8):
        middle = (low + high) / 2
        low, high = (middle, high) if risk(start + middle * (even - start)) <= allowed else (low, middle)
    return weights + low * (1 / len(weights) - weights)
