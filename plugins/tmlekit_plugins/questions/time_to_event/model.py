"""One hazard: a baseline for each arm at every moment, times a relative rate for each row that a learner predicts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

import tmlekit as tk

from .risk_sets import RiskSets

FEWEST_ENDINGS = 10  # with fewer, covariates are left out of the hazard
ENDINGS_PER_FIT = 2_000
ENDINGS_PER_SLOPE = 100
MOST_PERIODS = 3  # of each kind
SLOPE_PRECISION = 4.0  # a prior with a standard deviation of 0.5 keeps a slope near 1 unless the data say otherwise
LARGEST_LOG_RATE = 6.0

# Given a period's number (0 if it is the only one), some rows, a fractional target and weights: the held-out
# predictions for every row of the table under each treatment, shape (treatments, rows).
Learn = Callable[[int, tk.Indices, tk.Floats, tk.Floats], tk.Floats]


@dataclass(frozen=True, eq=False)
class Period:
    """A range of moments over which a row's relative rate is exp(slope (score - its arm's centre))."""

    moments: range
    scores: tk.Floats
    """The learner's log rates, shape (treatments, rows)."""
    centres: tk.Floats
    """Shape (arms,)."""
    slope: float


@dataclass(frozen=True, eq=False)
class Hazard:
    """A row gets through a moment with the chance exp(-baseline x relative rate)."""

    baseline: tk.Floats
    """Shape (arms, moments)."""
    periods: tuple[Period, ...]

    @cached_property
    def cumulative(self) -> tk.Floats:
        """The baseline summed through each moment."""
        return self.baseline.cumsum(axis=1)

    def rates(self, treatment: int, arm: int, rows: tk.Indices) -> tk.Floats:
        """Relative rates under one of the treatments that were predicted. Shape (periods, rows)."""
        return np.array([_rates(p.scores[treatment, rows] - p.centres[arm], p.slope) for p in self.periods])

    def period_of(self, moments: tk.Indices) -> tk.Indices:
        """The period in which each moment lies."""
        return np.searchsorted([period.moments.start for period in self.periods], moments, side="right") - 1

    def accrued(self, arm: int, moments: tk.Indices) -> tk.Floats:
        """How much of the baseline each period has contributed by each of these moments. Shape (moments, periods)."""
        starts = [period.moments.start for period in self.periods]
        before = np.array([self.cumulative[arm, start - 1] if start else 0.0 for start in starts])
        return np.asarray(np.clip(self.cumulative[arm, moments, None], before, [*before[1:], np.inf]) - before)


def count_fits(endings: int) -> int:
    """In how many periods the learner is fitted."""
    return min(max(endings // ENDINGS_PER_FIT, 1), MOST_PERIODS)


def fit_hazard(sets: RiskSets, reach: int, own: tk.Indices, learn: Learn) -> Hazard:
    """Fit a hazard as far as the moment ``reach``.

    The learner is fitted once, or in up to three periods if endings abound. It judges each row against its arm as a
    whole, which flattens strong effects, and it cannot see effects that wane within its period. A slope for each of up
    to three shorter periods mends both.

    Parameters
    ----------
    sets
        Who is at risk, from moment 0.
    reach
        The last moment that is needed.
    own
        Each row's actual treatment, as a position among those that ``learn`` predicts under.
    learn
        Cross-fits the learner.
    """
    baseline, periods = np.zeros((sets.arms, reach + 1)), []
    fits = sets.split(count_fits(int(sets.ends.sum())))
    for number, fit in enumerate(fits, start=1):
        if fit.moments.start > reach:
            break
        scores = _log_rates(fit, number if len(fits) > 1 else 0, learn)
        for part in fit.split(min(int(fit.ends.sum()) // ENDINGS_PER_SLOPE, MOST_PERIODS)):
            if part.moments.start > reach:
                break
            held_out = scores[own[part.rows], part.rows]
            sizes = np.bincount(part.arm, part.weights, minlength=sets.arms)
            centres = np.bincount(part.arm, part.weights * held_out, minlength=sets.arms) / np.where(sizes, sizes, 1)
            centred = held_out - centres[part.arm]
            slope = _slope(part, centred)
            periods.append(Period(part.moments, scores, centres, slope))
            needed = baseline[:, part.moments.start : part.moments.stop]
            needed[:] = part.baseline(_rates(centred, slope))[:, : needed.shape[1]]
    return Hazard(baseline, tuple(periods))


def _log_rates(sets: RiskSets, number: int, learn: Learn) -> tk.Floats:
    """For d endings in an exposure t, the target d / (d + t) with the weight d + t has the rate as its odds."""
    observed, expected = sets.exposures()
    usable = np.flatnonzero(expected > 0)
    if observed.sum() < FEWEST_ENDINGS:
        usable = usable[:0]
    observed, expected = observed[usable], expected[usable]
    # With a mean exposure of one, the task is as noisy as a binary one, which is what learners are tuned for.
    total = observed + expected * len(usable) / (expected.sum() or 1)
    chances = learn(number, sets.rows[usable], observed / total, sets.weights[usable] * total)
    return np.asarray(logit(chances.clip(1e-9, 1 - 1e-9)))


def _rates(centred: tk.Floats, slope: float) -> tk.Floats:
    return np.asarray(np.exp((slope * centred).clip(-LARGEST_LOG_RATE, LARGEST_LOG_RATE)))


def _slope(sets: RiskSets, scores: tk.Floats) -> float:
    """Cox's regression on the held-out scores, by Newton's method. A moment's tied endings are spread through it."""
    if np.abs(scores).max(initial=0) < 1e-9:
        return 1.0
    scores = scores.clip(-LARGEST_LOG_RATE, LARGEST_LOG_RATE)
    contested = np.flatnonzero(sets.is_contested)
    endings = sets.ending(sets.weights).take(contested)
    observed = sets.ending(sets.weights * scores).take(contested).sum()
    slope = 1.0
    for _ in range(20):
        rates = _rates(scores, slope)
        unspent = sets.unspent(rates, sets.baseline(rates)) if sets.has_ties else 0.5
        total, first, second = (
            (sets.at_risk(values) - sets.ending(values * unspent)).take(contested)
            for values in (sets.weights * rates * scores**power for power in range(3))
        )
        score = observed - endings @ (first / total) - SLOPE_PRECISION * (slope - 1)
        step = score / (endings @ (second / total - (first / total) ** 2) + SLOPE_PRECISION)
        slope += float(np.clip(step, -0.5, 0.5))
        if abs(step) < 0.01:
            break
    return slope
