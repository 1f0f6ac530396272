"""Intervals and tests from estimates and their covariance."""

from dataclasses import dataclass, field
from math import inf, nan

import numpy as np
from scipy import special

from tmlekit._base.arrays import Bounds, Floats

DRAWS = 100_000


@dataclass(frozen=True)
class Estimate:
    estimate: float
    std_error: float  # of the logarithm, if log_scale
    ci: Bounds
    p_value: float = field(compare=False)  # against no effect; NaN for a mean, which has no null value
    log_scale: bool
    degrees_of_freedom: float


@dataclass(frozen=True)
class WaldTest:
    statistic: float
    degrees_of_freedom: int
    p_value: float


def wald_estimate(
    value: float,
    std_error: float,
    freedom: float,
    level: float,
    *,
    log_scale: bool,
    has_null: bool,
    interval: Floats | None = None,
) -> Estimate:
    """An estimate from its working scale, with a t interval unless one is given."""
    margin = quantile(level, freedom) * std_error
    ends = [value, value - margin, value + margin] if interval is None else [value, *interval]
    if log_scale:
        with np.errstate(over="ignore"):  # a ratio that the data leave open has an infinite upper end
            ends = np.exp(ends).tolist()
    estimate, low, high = map(float, ends)
    p_value = 2 * float(special.stdtr(freedom, -abs(value) / std_error)) if has_null and std_error > 0 else nan
    return Estimate(estimate, std_error, (low, high), p_value, log_scale, freedom)


def quantile(level: float, freedom: float) -> float:
    return float(special.ndtri((1 + level) / 2) if freedom == inf else special.stdtrit(freedom, (1 + level) / 2))


def simultaneous_level(covariance: Floats, level: float, seed: int) -> float:
    """The pointwise level at which all intervals cover together, from the largest |z| of correlated normal draws."""
    varying = covariance.diagonal() > 0
    if varying.sum() < 2:
        return level
    scale = np.sqrt(covariance.diagonal()[varying])
    eigenvalues, vectors = np.linalg.eigh(covariance[np.ix_(varying, varying)] / np.outer(scale, scale))
    root = vectors * np.sqrt(eigenvalues.clip(0))
    largest = np.abs(root @ np.random.default_rng(seed).standard_normal((len(scale), DRAWS))).max(axis=0)
    return max(level, 2 * float(special.ndtr(np.quantile(largest, level))) - 1)


def equality_test(values: Floats, covariance: Floats, freedom: float) -> WaldTest:
    """Wald's test that all the values are equal; an F test when the degrees of freedom are finite."""
    count = len(values) - 1
    if not np.isfinite(covariance).all():
        return WaldTest(nan, count, nan)
    contrasts = np.diff(np.eye(len(values)), axis=0)
    gaps = contrasts @ values
    statistic = float(gaps @ np.linalg.pinv(contrasts @ covariance @ contrasts.T) @ gaps)
    tail = special.chdtrc(count, statistic) if freedom == inf else special.fdtrc(count, freedom, statistic / count)
    return WaldTest(statistic, count, float(tail))
