"""Unpenalised or ridge fits of a generalised linear model, sharing work between folds."""

from math import log
from typing import Any, Protocol

import numpy as np

import tmlekit as tk
from tmlekit_plugins.numerics.likelihood import ALL_FOLDS, Likelihood, training_weights
from tmlekit_plugins.numerics.linear import LinearPredictor, Standardised

# Per row, on standardised columns. It settles redundant columns and moves nothing else by more than rounding.
TINY_RIDGE = 1e-10
TOLERANCE = 1e-12  # of the fall in loss that is left, relative to the loss
SMALL_STEP = 2e-4  # a fall of this share of the loss hardly changes the Hessian
SLOW_PACE = 1 / 8  # a Hessian that shrinks the promised fall by less has gone stale
TOLERANCE_WHEN_LARGE = 1e-9  # it saves a pass over the rows, and what is left is far below a standard error
REUSE_MARGIN = 16  # steps on an old Hessian gain less than those before them suggest
MOST_SHORTFALL = 0.25
MOST_ITERATIONS, MOST_HALVINGS = 60, 40
PILOT_ROWS = 80_000
ROWS_PER_PILOT_COLUMN = 20


class Objective(Protocol):
    """A convex loss that is never negative, on the training rows of each fold."""

    @property
    def weights(self) -> Any:
        """Each fold's weight on each row, shape (folds, rows)."""

    def evaluate(self, coefficients: tk.Floats, folds: Any, curved: bool) -> tuple[tk.Floats, tk.Floats, tk.Floats]:
        """The loss of these folds, its downhill direction and, if ``curved``, its Hessians."""


def fit_glm(matrix: Any, folded: tk.FoldedTask, ridge: float | tk.Floats = 0.0) -> list[LinearPredictor]:
    """A predictor per fold. ``ridge`` adds ridge x slope^2 / 2 to the loss, for all standardised columns or each."""
    design = Standardised(matrix)
    penalty = np.full(design.width, TINY_RIDGE)
    penalty[1:] = ridge + TINY_RIDGE * design.size
    fit = _least_squares if folded.task.kind == "continuous" else _maximum_likelihood
    return design.predictors(fit(design, folded, penalty), folded.task.kind)


def _least_squares(design: Standardised, folded: tk.FoldedTask, penalty: tk.Floats) -> tk.Floats:
    """Each row enters one fold's cross-products, and a fold's normal equations are the sum of the others'."""
    weights, count = training_weights(folded), folded.count
    roots = None if folded.task.weights is None else np.sqrt(folded.task.weights / folded.task.weights.mean())
    # Measuring from one of its own targets keeps a fold accurate when the outcome is far from zero.
    levels = folded.targets[np.arange(count) % len(folded.targets), weights.argmax(axis=1), None]
    parts, moments = np.zeros((count, design.width, design.width)), np.zeros((count, design.width))
    for cut, block in design.blocks():
        moments += (weights[:, cut] * (folded.targets[:, cut] - levels)) @ block.T
        scaled = block if roots is None else block * roots[cut]
        for fold in range(count):
            part = scaled if count == 1 else scaled.compress(folded.fold[cut] == fold, axis=1)
            parts[fold] += part @ part.T
    coefficients = np.linalg.solve(of_the_others(parts) + np.diag(penalty), moments[..., None])[..., 0]
    coefficients[:, :1] += levels
    return np.asarray(coefficients)


def of_the_others(parts: tk.Floats) -> tk.Floats:
    """Each fold's sum over the rest. Subtracting its part from the total would leave that part's rounding errors."""
    count = len(parts)
    return parts if count == 1 else ((1 - np.eye(count)) @ parts.reshape(count, -1)).reshape(parts.shape)


def _maximum_likelihood(design: Standardised, folded: tk.FoldedTask, penalty: tk.Floats) -> tk.Floats:
    task, size = folded.task, design.size
    likelihood = Likelihood(design.blocks, folded.targets, training_weights(folded), task)
    if task.kind == "categorical":
        penalty = np.tile(penalty, task.classes - 1)
    start = np.zeros((1, len(penalty)))
    if task.kind != "categorical":
        events = float(task.target.sum()) + 0.5
        start[0, 0] = log(events / (size + 1 - events))

    stride = max(1, size // max(PILOT_ROWS, 100 * design.width))
    if (folded.count > 1 or stride > 1) and size >= ROWS_PER_PILOT_COLUMN * len(penalty):
        # A pilot fit that ignores folds gives them all a start and a Hessian. Each then converges to its own optimum.
        rows = design.rows(slice(None, None, stride))
        weights = training_weights(task.as_one_fold())[:, ::stride] * stride
        pilot = Likelihood(lambda: [(slice(None), rows)], task.target[None, ::stride], weights, task)
        found, loss = descend(pilot, start, penalty, tolerance=1e-5)
        # If the classes separate, there is no one optimum, and held-out rows would leak through the start.
        if np.abs(found).max() < 10 and loss > 1e-4 * size:
            labels, means = np.maximum(folded.fold[::stride], 0), pilot.misfit(found, rows, pilot.targets)[1][0]
            parts = [(labels == fold).nonzero()[0] for fold in range(folded.count)]
            held = [pilot.curvature(rows.take(p, axis=1), means.take(p, axis=-1), weights[0, p]) for p in parts]
            hessians, tolerance = of_the_others(np.array(held)), TOLERANCE if stride == 1 else TOLERANCE_WHEN_LARGE
            return descend(likelihood, found.repeat(folded.count, axis=0), penalty, hessians, tolerance)[0]
    return descend(likelihood, start.repeat(folded.count, axis=0), penalty)[0]


def descend(
    likelihood: Objective,
    coefficients: tk.Floats,
    penalty: tk.Floats,
    hessians: tk.Floats | None = None,
    tolerance: float = TOLERANCE,
) -> tuple[tk.Floats, float]:
    """Newton's method with step halving, for every fold. Hessians, if given or once near the end, are reused."""
    ridge, count = np.diag(penalty), len(coefficients)

    def evaluate(at: tk.Floats, folds: tk.Indices, curved: bool) -> tuple[tk.Floats, tk.Floats, tk.Floats]:
        loss, score, curvatures = likelihood.evaluate(at, ALL_FOLDS if len(at) == count else folds, curved)
        pull = penalty * at
        return loss + np.vecdot(pull, at) / 2, score - pull, curvatures

    solution, folds, renew, before = coefficients.copy(), np.arange(count), hessians is None, None
    loss, score, latest = evaluate(coefficients, folds, renew)
    for _ in range(MOST_ITERATIONS):
        hessians = latest if renew or hessians is None else hessians
        step = np.linalg.solve(hessians + ridge, score[..., None])[..., 0]
        # What this step will leave undone follows from how fast its promised fall in loss is shrinking.
        promised = np.vecdot(step, score)
        pace = 1.0 if before is None else promised / before
        going = promised * (pace**1.5 if renew else REUSE_MARGIN * pace) > tolerance * (loss + 0.1)
        is_slow = before is not None and bool(np.count_nonzero(going & (pace > SLOW_PACE)))
        renew = is_slow or (renew and bool(np.count_nonzero(promised > SMALL_STEP * loss)))
        if (remaining := np.count_nonzero(going)) < len(folds):
            solution[folds] = coefficients + step
            if not remaining:
                return solution, float(loss[0])
            state = folds, coefficients, step, loss, promised, hessians
            folds, coefficients, step, loss, promised, hessians = (part[going] for part in state)
        if before is None and renew:
            # From a constant, the step is least squares, which falls short by 1 - R^2 if the columns are normal.
            step /= 1 - np.minimum(promised / likelihood.weights[0].sum(), MOST_SHORTFALL)[:, None]
        trial_loss, score, latest = evaluate(coefficients + step, folds, renew)
        if len(worse := (trial_loss > loss).nonzero()[0]):
            for _ in range(MOST_HALVINGS):
                step[worse] /= 2
                worse = worse[evaluate(coefficients[worse] + step[worse], folds[worse], False)[0] > loss[worse]]
                if not len(worse):
                    break
            trial_loss, score, latest = evaluate(coefficients + step, folds, renew)
        coefficients, loss, before = coefficients + step, trial_loss, promised
    solution[folds] = coefficients
    return solution, float(loss[0])
