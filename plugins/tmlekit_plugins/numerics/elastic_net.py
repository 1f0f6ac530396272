"""The elastic net's path for every fold at once, by proximal Newton steps with one shared Hessian."""

import numpy as np

import tmlekit as tk
from tmlekit_plugins.numerics.likelihood import Likelihood, training_weights
from tmlekit_plugins.numerics.linear import Standardised, mean_of
from tmlekit_plugins.numerics.losses import Risk

PATIENCE = 3  # penalties tried past the best one
SMALLEST_PENALTY = 1e-4  # relative to the one that keeps every coefficient at zero
STALE_FALL = 0.02  # the share by which the loss falls before the Hessian is renewed
TOLERANCE = 1e-7  # of the fall in mean loss


def best_on_path(
    design: Standardised,
    folded: tk.FoldedTask,
    penalised: tk.Floats,
    l1_ratio: float,
    length: int,
    penalty: float | None,
) -> tk.Floats:
    """Each fold's coefficients at the given penalty, or else at the one with the least pooled held-out risk."""
    task = folded.task
    weights = training_weights(folded)
    likelihood, totals = Likelihood(design.blocks, folded.targets, weights, task), weights.sum(axis=1)
    pooled = Likelihood(design.blocks, task.target[None], training_weights(task.as_one_fold()), task)
    coefficients = np.zeros((folded.count, design.width))
    if task.kind != "continuous":
        means = ((weights * folded.targets).sum(axis=1) + 0.5) / (totals + 1)
        coefficients[:, 0] = np.log(means / (1 - means))
    loss, score, _ = likelihood.evaluate(coefficients)
    largest = np.abs(score * penalised / totals[:, None]).max() / max(l1_ratio, 1e-3) + 1e-12
    smallest = largest * SMALLEST_PENALTY if penalty is None else penalty
    risk, hessian, step_size = Risk(task), np.empty(0), 0.0
    loss_at_hessian = np.inf
    best, least, misses = coefficients, np.inf, 0
    for strength in np.geomspace(max(largest, smallest), smallest, length):
        if not hessian.size or (task.kind != "continuous" and loss.sum() < (1 - STALE_FALL) * loss_at_hessian):
            loss_at_hessian = loss.sum()
            hessian = pooled.evaluate(coefficients.mean(axis=0)[None], curved=True)[2][0] / totals.mean()
            step_size = 1 / _largest_eigenvalue(hessian)
        lasso, ridge = strength * l1_ratio * penalised, strength * (1 - l1_ratio) * penalised
        for _ in range(25):
            before = loss / totals + np.abs(coefficients) @ lasso + coefficients**2 @ ridge / 2
            step = _minimise_quadratic(hessian, step_size, coefficients, score / totals[:, None], lasso, ridge)
            for _ in range(20):
                trial = coefficients + step
                loss, score, _ = likelihood.evaluate(trial)
                fall = before - (loss / totals + np.abs(trial) @ lasso + trial**2 @ ridge / 2)
                if fall.min() > -TOLERANCE:
                    break
                step[fall <= -TOLERANCE] /= 2
            coefficients = trial
            # A step that gains little has left far less, which no held-out risk could notice.
            if fall.max() < (1e-3 * before.mean() if penalty is None else TOLERANCE**2):
                break
        if penalty is None:
            linear = [
                np.take_along_axis(coefficients @ b, folded.fold[None, cut], axis=0) for cut, b in design.blocks()
            ]
            current = risk(mean_of(np.hstack(linear)[0], task.kind))
            best, least, misses = (
                (coefficients, current, 0) if current < least * (1 - 1e-5) else (best, least, misses + 1)
            )
            if misses >= PATIENCE + (strength > largest / 10):
                break
    return best if penalty is None else coefficients


def _largest_eigenvalue(matrix: tk.Floats) -> float:
    vector = np.random.default_rng(0).standard_normal(len(matrix))
    for _ in range(20):
        vector = matrix @ (vector / np.sqrt(vector @ vector))
    return 1.1 * float(np.sqrt(vector @ vector))


def _minimise_quadratic(
    hessian: tk.Floats, size: float, start: tk.Floats, downhill: tk.Floats, lasso: tk.Floats, ridge: tk.Floats
) -> tk.Floats:
    """The step that minimises the penalised quadratic model, by accelerated proximal gradient with restarts."""
    pull, threshold, shrink = size * (downhill + start @ hessian), size * lasso, 1 / (1 + size * ridge)
    transition = np.eye(len(hessian)) - size * hessian
    current = ahead = start
    streak = 0
    for iteration in range(500):
        free = ahead @ transition + pull
        following = (free - np.minimum(np.maximum(free, -threshold), threshold)) * shrink
        move = following - current
        if iteration % 5 == 4:
            if np.abs(move).max() <= 1e-3 * np.abs(following - start).max() + 1e-10:
                return following - start
            streak *= int(np.vdot(ahead - following, move) <= 0)
        streak += 1
        current, ahead = following, following + (streak - 1) / (streak + 2) * move
    return current - start
