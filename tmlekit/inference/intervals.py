"""Intervals and tests from estimates and their covariance."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import inf, nan, sqrt

import numpy as np
from scipy import special

from tmlekit._base.arrays import Bounds, Floats

DRAWS = 100_000
BLOCKS = 20  # of draws, so that a long curve needs no second copy of them all
LARGEST_MULTIPLE = 40.0
FEWEST_EVENTS = 0.1  # with an effective count below this, the standard error says more than the estimate


@dataclass(frozen=True)
class Estimate:
    """One estimand's value and its uncertainty."""

    estimate: float
    """The value."""
    std_error: float
    """Its standard error; that of its logarithm, if ``log_scale``."""
    ci: Bounds
    """The two ends of the confidence interval."""
    p_value: float = field(compare=False)
    """Against no effect; NaN for a mean, which has no null value."""
    log_scale: bool
    """Whether the interval was found for the logarithm, as it is for ratios."""
    degrees_of_freedom: float
    """Of the t distribution; infinite for the normal."""
    excluded: Bounds | None = None
    """If the interval inverts a test and is the whole line, any stretch inside it that the test does reject."""

    def __repr__(self) -> str:
        shown = [f"{self.estimate:.6g}", f"std_error={self.std_error:.3g}", f"ci=({self.ci[0]:.6g}, {self.ci[1]:.6g})"]
        if self.excluded is not None:
            shown.append(f"excluded=({self.excluded[0]:.6g}, {self.excluded[1]:.6g})")
        if not np.isnan(self.p_value):
            shown.append(f"p_value={self.p_value:.2g}")
        if self.log_scale:
            shown.append("log_scale=True")
        return f"Estimate({', '.join(shown)})"


@dataclass(frozen=True)
class WaldTest:
    statistic: float
    degrees_of_freedom: int
    p_value: float
    left_out: tuple[str, ...] = ()  # the labels of subgroups that are too small to take part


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


def score_interval(mean: float, std_error: float, multiple: float, bounds: Bounds) -> Floats:
    """Wilson's interval, which lies inside the bounds: all p with (mean - p)^2 <= multiple^2 p (1 - p) / m.

    Means are taken as shares of the range, and m = mean (1 - mean) / std_error^2 is the effective number of rows.
    """
    low, high = bounds
    share, error = (mean - low) / (high - low), std_error / (high - low)
    spread = share * (1 - share)
    if not (error > 0 and spread > 0 and spread * min(share, 1 - share) >= FEWEST_EVENTS * error**2):
        return clipped_interval(mean, std_error, multiple, bounds)
    pull = (multiple * error) ** 2 / spread
    margin = sqrt(pull * spread + pull**2 / 4)
    return np.asarray(low + (high - low) * (share + pull / 2 + np.array([-margin, margin])) / (1 + pull))


def hybrid_interval(sides: Floats, covariance: Floats, multiple: float, bounds: Bounds) -> Floats:
    """Newcombe's interval for sides[0] - sides[1]: each end joins a margin of each side's Wilson interval.

    With few events an arm's standard error is smallest just when its estimate is too low. This allows for that.

    Parameters
    ----------
    sides, covariance
        Two risks, and their covariance.
    multiple
        The quantile of the t or normal distribution.
    bounds
        The outcome's two values.
    """
    errors = np.sqrt(covariance.diagonal())
    first, second = (np.abs(score_interval(*own, multiple, bounds) - own[0]) for own in zip(sides, errors, strict=True))
    correlation = covariance[0, 1] / errors.prod()
    margins = np.sqrt(first**2 + second[::-1] ** 2 - 2 * correlation * first * second[::-1])
    return np.asarray(sides[0] - sides[1] + margins * [-1, 1])


def p_value_of(interval: Callable[[float], Floats], freedom: float) -> float:
    """One less the level at which an interval, as a function of its multiple of the standard error, reaches 0."""
    from scipy.optimize import brentq

    def clearance(multiple: float) -> float:
        low, high = interval(multiple)
        return float(max(low, -high))

    if clearance(0) <= 0:
        return 1.0
    multiple = LARGEST_MULTIPLE if clearance(LARGEST_MULTIPLE) > 0 else brentq(clearance, 0, LARGEST_MULTIPLE)
    return 2 * float(special.stdtr(freedom, -multiple))


def clipped_interval(value: float, std_error: float, multiple: float, bounds: Bounds) -> Floats:
    """The usual interval without its impossible part. It always holds the estimate."""
    ends = value + multiple * std_error * np.array([-1.0, 1.0])
    return np.asarray(ends.clip(min(bounds[0], value), max(bounds[1], value)))


def quantile(level: float, freedom: float) -> float:
    return float(special.ndtri((1 + level) / 2) if freedom == inf else special.stdtrit(freedom, (1 + level) / 2))


def simultaneous_level(covariance: Floats, level: float, seed: int) -> float:
    """The pointwise level at which all intervals cover together, from the largest |z| of correlated normal draws."""
    if np.count_nonzero(covariance.diagonal() > 0) < 2:
        return level
    return max(level, 2 * float(special.ndtr(np.quantile(largest_deviations(covariance, seed), level))) - 1)


def largest_deviations(covariance: Floats, seed: int) -> Floats:
    """Draws of the largest |z| among normal estimates with this covariance, leaving out those that do not vary."""
    varying = covariance.diagonal() > 0
    scale = np.sqrt(covariance.diagonal()[varying])
    eigenvalues, vectors = np.linalg.eigh(covariance[np.ix_(varying, varying)] / np.outer(scale, scale))
    root = vectors * np.sqrt(eigenvalues.clip(0))
    draws = np.random.default_rng(seed).standard_normal((len(scale), DRAWS))
    return np.concatenate([np.abs(root @ block).max(axis=0) for block in np.array_split(draws, BLOCKS, axis=1)])


def equality_test(values: Floats, covariance: Floats, freedom: float) -> WaldTest:
    """Wald's test that all the values are equal; an F test when the degrees of freedom are finite."""
    contrasts = np.diff(np.eye(len(values)), axis=0)
    return _zero_test(contrasts @ values, contrasts @ covariance @ contrasts.T, freedom)


def hotelling_test(values: Floats, covariance: Floats, freedom: float) -> WaldTest:
    """The test that all the values are 0, if their covariance is a Wishart matrix with these degrees of freedom."""
    if freedom == inf:
        return _zero_test(values, covariance, freedom)
    left = max(freedom - len(values) + 1, 1.0)
    test = _zero_test(values, covariance * freedom / left, left)
    return replace(test, statistic=test.statistic * freedom / left)


def _zero_test(values: Floats, covariance: Floats, freedom: float) -> WaldTest:
    """Wald's test that all the values are 0, whatever their units."""
    count = len(values)
    if count == 0 or not np.isfinite(covariance).all():
        return WaldTest(nan, count, nan)
    units = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1.0))
    statistic = float((values / units) @ np.linalg.pinv(covariance / np.outer(units, units)) @ (values / units))
    tail = special.chdtrc(count, statistic) if freedom == inf else special.fdtrc(count, freedom, statistic / count)
    return WaldTest(statistic, count, float(tail))
