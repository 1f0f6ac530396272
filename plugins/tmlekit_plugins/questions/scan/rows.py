"""From a block's models, in each imputation, to its rows of the result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

import tmlekit as tk

from .ground import Exposure, Ground
from .tails import score_statistics
from .targeting import Predicted, targeted

NUMBERS = ("estimate", "std_error", "ci_lower", "ci_upper", "p_value", "effective_size")


class Found(NamedTuple):
    """What one version of the table says of some scaled outcomes. The first axis of each array is the outcome."""

    means: tk.Floats  # (outcomes, 2)
    covariances: tk.Floats  # (outcomes, 2, 2)
    contrast: tk.Floats  # in the outcome's units; a ratio is on the log scale
    variance: tk.Floats
    freedom: tk.Floats
    deviate: tk.Floats  # of the score test
    newcombe: tk.Mask
    effective_size: tk.Floats  # of the arm in which it is less


def infer(
    estimator: tk.TMLE, estimand: str, ground: Ground, exposure: Exposure, predicted: Predicted, bounds: tk.Floats
) -> Found:
    """Target, and find the contrast with its variance and test. ``bounds`` has the shape (outcomes, 2)."""
    means = targeted(estimator, ground, exposure, predicted)
    low, width = bounds[:, :1], np.diff(bounds)
    values = low + width * means.values.T
    with np.errstate(all="ignore"):
        if estimand == "ate":
            linked, slopes = width * means.values.T, np.ones_like(values)
        elif estimand == "rr":
            linked, slopes = np.log(values * np.sign(values[:, :1])), 1 / values
        else:
            linked, slopes = special.logit(values), 1 / (values * (1 - values))
        contrast = linked[:, 1] - linked[:, 0]
    if estimand != "ate":
        at_limit = (values == low) if estimand == "rr" else (values == low) | (values == low + width)
        contrast[((at_limit | means.are_constant.T) & (np.abs(linked) > 30)).any(axis=1)] = np.nan
    gradient = np.where(np.isfinite(contrast)[:, None], slopes * width, 1) * [-1, 1]
    variance = estimator.components.variance
    assert variance is not None
    found = variance.estimate_many(means, gradient)  # type: ignore[attr-defined]
    return Found(
        means.values.T,
        found.covariance,
        contrast,
        np.einsum("ka,kab,kb->k", gradient, found.covariance, gradient).clip(0),
        np.broadcast_to(found.degrees_of_freedom, contrast.shape),
        score_statistics(exposure, predicted, means),
        means.suit_newcombe & (found.within_bounds and estimand == "ate"),
        np.broadcast_to(means.effective_sizes.min(axis=0), contrast.shape),
    )


def numbers_of(
    versions: Sequence[Found], estimator: tk.TMLE, estimand: str, ground: Ground, bounds: tk.Floats, is_binary: bool
) -> tk.Floats:
    """Pool the imputations by Rubin's rules, and give each outcome's ``NUMBERS``."""
    each, count = Found(*map(np.array, zip(*versions, strict=True))), len(versions)
    contrast, variance, freedom = _pooled(each.contrast, each.variance, each.freedom)
    errors = np.sqrt(variance)
    multiples = special.stdtrit(freedom, (1 + estimator.confidence_level) / 2)
    ends = contrast[:, None] + (multiples * errors)[:, None] * [-1, 1]
    if is_binary and estimand == "ate" and tk.name_of(estimator.components.variance) != "influence":
        width = np.diff(bounds)
        ends = ends.clip(-width, width)
        for index in np.flatnonzero(each.newcombe.mean(axis=0) >= 0.5):
            covariance = each.covariances[:, index].mean(axis=0)
            if count > 1:
                covariance += (1 + 1 / count) * np.cov(each.means[:, index].T)
            sides = each.means[:, index].mean(axis=0)[::-1]
            ends[index] = width[index] * tk.hybrid_interval(sides, covariance[::-1, ::-1], multiples[index], (0, 1))

    deviate, spread, score_freedom = _pooled(
        each.deviate, np.ones_like(each.deviate), np.full_like(each.deviate, np.inf)
    )
    p_values = 2 * special.stdtr(score_freedom, -np.abs(deviate) / np.sqrt(spread))
    units = ground.units
    if not is_binary or ground.weights is not None or units.clusters is not None or units.row_strata is not None:
        # The score test takes rows as independent draws whose spread the treatment leaves alone. The t test does not.
        with np.errstate(all="ignore"):
            p_values = np.maximum(p_values, 2 * special.stdtr(freedom, -np.abs(contrast) / errors))
    shown = np.column_stack([contrast, ends])
    with np.errstate(over="ignore"):
        estimate, lower, upper = (shown if estimand == "ate" else np.exp(shown)).T
    errors[np.isnan(contrast)] = np.nan
    return np.column_stack([estimate, errors, lower, upper, p_values, each.effective_size.mean(axis=0)])


def _pooled(values: tk.Floats, variances: tk.Floats, freedom: tk.Floats) -> tuple[tk.Floats, tk.Floats, tk.Floats]:
    if (count := len(values)) == 1:
        return values[0], variances[0], freedom[0]
    with np.errstate(invalid="ignore"):
        between = (1 + 1 / count) * values.var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    return values.mean(axis=0), total, tk.imputed_freedom(between, total, freedom.mean(axis=0), count)[0]
