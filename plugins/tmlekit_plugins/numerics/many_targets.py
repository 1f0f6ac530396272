"""Least squares for many targets at once, each of which may have gaps of its own."""

import numpy as np

import tmlekit as tk
from tmlekit_plugins.numerics.linear import LinearPredictor, Standardised
from tmlekit_plugins.numerics.newton import TINY_RIDGE, of_the_others

MOST_CELLS = 1 << 18  # of the products that are made at once for targets with gaps


def fit_many(folded: tk.FoldedTask, targets: tk.Floats) -> list[LinearPredictor]:
    """A predictor per fold, with a column for each target. Those without gaps share their normal equations."""
    task, design = folded.task, Standardised(folded.task.features.matrix)
    weights = np.ones(design.size) if task.weights is None else task.weights / task.weights.mean()
    ridge = np.diag([TINY_RIDGE] + [TINY_RIDGE * design.size] * (design.width - 1))
    observed = ~np.isnan(targets)
    # Measuring from one of its own values keeps a fit accurate when the target is far from zero.
    levels = np.take_along_axis(targets, observed.argmax(axis=1)[:, None], axis=1)
    deviations = np.where(observed, targets - levels, 0)

    terms = design.rows(slice(None))
    by_fold = [(rows, terms[:, rows], terms[:, rows] * weights[rows]) for rows in folded.held_out]
    moments = of_the_others(np.array([weighted @ deviations[:, rows].T for rows, _, weighted in by_fold]))
    products = of_the_others(np.array([weighted @ own.T for _, own, weighted in by_fold]))
    coefficients = np.linalg.solve(products + ridge, moments)  # (folds, terms, targets)

    gappy = np.flatnonzero(~observed.all(axis=1))
    step = max(1, MOST_CELLS * folded.count // terms.size)
    for some in (gappy[start : start + step] for start in range(0, len(gappy), step)):
        seen = observed[some]
        parts = np.array([(weighted * seen[:, None, rows]) @ own.T for rows, own, weighted in by_fold])
        own_moments = moments[:, :, some].transpose(0, 2, 1)[..., None]
        coefficients[:, :, some] = np.linalg.solve(of_the_others(parts) + ridge, own_moments)[..., 0].transpose(0, 2, 1)

    slopes = coefficients[:, 1:] * design.factor[:, None]
    intercepts = coefficients[:, 0] + levels.T - design.centre @ slopes
    return [LinearPredictor(intercept, own, "continuous") for intercept, own in zip(intercepts, slopes, strict=True)]
