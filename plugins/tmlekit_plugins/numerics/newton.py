"""Unpenalised or ridge fits of a generalised linear model, sharing work between folds."""

from typing import Any

import numpy as np

import tmlekit as tk
from tmlekit_plugins.numerics.likelihood import ALL_FOLDS, Likelihood, training_weights
from tmlekit_plugins.numerics.linear import LinearPredictor, Standardised

# Per row, on standardised columns. It settles redundant columns and moves nothing else by more than rounding.
TINY_RIDGE = 1e-10
TOLERANCE = 1e-10  # of the fall in loss that a further step promises, relative to the loss
MOST_ITERATIONS = 60
PILOT_ROWS = 40_000


def fit_glm(matrix: Any, folded: tk.FoldedTask, ridge: float | tk.Floats = 0.0) -> list[LinearPredictor]:
    """A predictor per fold. ``ridge`` adds ridge x slope^2 / 2 to the loss, for all standardised columns or each."""
    design = Standardised(matrix)
    penalty = np.zeros(len(design.rows))
    penalty[1:] = ridge + TINY_RIDGE * len(matrix)
    fit = _least_squares if folded.task.kind == "continuous" else _maximum_likelihood
    return design.predictors(fit(design.rows, folded, penalty), folded.task.kind)


def _least_squares(design: tk.Floats, folded: tk.FoldedTask, penalty: tk.Floats) -> tk.Floats:
    """Each fold's normal equations are the whole table's, less those of the rows that it holds out."""
    weights = folded.task.weights
    level = folded.task.target[0]
    targets = folded.targets - level
    if weights is not None:
        roots = np.sqrt(weights / weights.mean())
        design, targets = np.multiply(design, roots, out=design), targets * roots
    grams = (design @ design.T + np.diag(penalty))[None].repeat(folded.count, axis=0)
    moments = (targets @ design.T).repeat(folded.count // len(targets), axis=0)
    for fold, rows in enumerate(folded.held_out if folded.count > 1 else ()):
        part = design.take(rows, axis=1)
        grams[fold] -= part @ part.T
        moments[fold] -= part @ targets[fold % len(targets), rows]
    coefficients: tk.Floats = np.linalg.solve(grams, moments[..., None])[..., 0]
    coefficients[:, 0] += level
    return coefficients


def _maximum_likelihood(design: tk.Floats, folded: tk.FoldedTask, penalty: tk.Floats) -> tk.Floats:
    task, (columns, size) = folded.task, design.shape
    likelihood = Likelihood.of_folds(design, folded)
    start = np.zeros((1, likelihood.width))
    if task.kind == "categorical":
        penalty = np.tile(penalty, task.classes - 1)
    else:
        mean = (task.target.sum() + 0.5) / (size + 1)
        start[0, 0] = np.log(mean / (1 - mean))
    penalty = np.maximum(penalty, TINY_RIDGE)

    stride = max(1, size // max(PILOT_ROWS, 100 * columns))
    if (folded.count > 1 or stride > 1) and size >= 20 * likelihood.width:
        # A pilot fit that ignores folds gives them all a start and a Hessian. Each then converges to its own optimum.
        rows = np.ascontiguousarray(design[:, ::stride])
        weights = training_weights(task.as_one_fold())[:, ::stride] * float(stride)
        pilot = Likelihood(rows, task.target[None, ::stride], task, weights)
        found, loss = _descend(pilot, start, penalty, tolerance=1e-4)
        # If the classes separate, there is no one optimum, and held-out rows would leak through the start.
        if np.abs(found).max() < 10 and loss[0] > 1e-4 * size:
            parts = [(folded.fold[::stride] == fold).nonzero()[0] for fold in range(folded.count)]
            held = np.array([pilot.curvature(found[0], rows.take(part, axis=1), weights[0, part]) for part in parts])
            hessians = held if folded.count == 1 else held.sum(axis=0) - held
            return _descend(likelihood, found.repeat(folded.count, axis=0), penalty, hessians)[0]
    return _descend(likelihood, start.repeat(folded.count, axis=0), penalty)[0]


def _descend(
    likelihood: Likelihood,
    coefficients: tk.Floats,
    penalty: tk.Floats,
    hessians: tk.Floats | None = None,
    tolerance: float = TOLERANCE,
) -> tuple[tk.Floats, tk.Floats]:
    """Newton's method with step halving, for every fold. Hessians that are given are reused while they serve."""
    ridge, count = np.diag(penalty), len(coefficients)

    def evaluate(at: tk.Floats, folds: Any) -> tuple[tk.Floats, tk.Floats]:
        loss, score = likelihood.evaluate(at, folds)
        pull = penalty * at
        return loss + np.vecdot(pull, at) / 2, score - pull

    def fresh_hessians(at: tk.Floats, folds: tk.Indices, which: tk.Indices) -> tk.Floats:
        return np.array([likelihood.hessian(at[index], folds[index]) for index in which]) + ridge

    solution, losses, folds = coefficients.copy(), np.zeros(count), np.arange(count)
    inverses = None if hessians is None else np.linalg.inv(hessians + ridge)
    loss, score = evaluate(coefficients, ALL_FOLDS)
    promised = np.full(count, np.inf)
    for _ in range(MOST_ITERATIONS):
        if inverses is None:
            step = np.linalg.solve(fresh_hessians(coefficients, folds, np.arange(len(folds))), score[..., None])[..., 0]
        else:
            step = (inverses @ score[..., None])[..., 0]
            if len(stale := (np.vecdot(step, score) > promised / 8).nonzero()[0]):
                inverses[stale] = np.linalg.inv(fresh_hessians(coefficients, folds, stale))
                step = (inverses @ score[..., None])[..., 0]
        promised = np.vecdot(step, score)
        going = promised > tolerance * (loss + 0.1)
        if not going.all():
            solution[folds], losses[folds] = coefficients + step, loss
            if not going.any():
                return solution, losses
            folds, coefficients, step, loss, promised = (a[going] for a in (folds, coefficients, step, loss, promised))
            inverses = None if inverses is None else inverses[going]
        for _ in range(40):
            trial_loss, score = evaluate(coefficients + step, ALL_FOLDS if len(folds) == count else folds)
            worse = trial_loss > loss
            if not worse.any():
                break
            step[worse] /= 2
        coefficients, loss = coefficients + step, trial_loss
    solution[folds], losses[folds] = coefficients, loss
    return solution, losses
