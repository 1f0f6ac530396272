"""Where a rising curve of chances reaches a level, as a quantile does, and intervals that invert the curve's own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, nan, sqrt
from typing import NamedTuple

import numpy as np

from tmlekit._base.arrays import Bounds, Floats
from tmlekit.estimands.inversions import Accepted, AnyFormula, Inversion, MomentsOf

ROUNDING = 1e-8  # a chance this near to a level has reached it
LARGEST_MULTIPLE = 40.0
HALVINGS = 24


@dataclass(frozen=True)
class Crossing:
    """The first of some points at which a rising curve of chances reaches a level. It is NaN if none does.

    The chances are estimated at a few thresholds, and ``places`` says how the curve runs between those.
    """

    level: float
    """The chance to be reached."""
    points: tuple[float, ...]
    """Where the curve can rise, in order."""
    places: tuple[float, ...]
    """For each point, where its height lies along (0, the chances in order, 1): 2.5 is midway from the second chance
    to the third."""
    bandwidth: float
    """The slope that the standard error needs is measured this far above and below the level."""
    bounds: Bounds = (-inf, inf)
    """What is known of the crossing without any data."""

    def solve(self, chances: Floats) -> tuple[Floats, Floats]:
        """The crossing, shape (1,), and its derivatives in the chances, shape (1, chances).

        Parameters
        ----------
        chances
            The curve at its thresholds.
        """
        heights = self.heights(chances)
        if not heights[-1] >= self.level - ROUNDING:
            return np.array([nan]), np.full((1, len(chances)), nan)
        below, above = max(self.level - self.bandwidth, 0.0), min(self.level + self.bandwidth, heights[-1])
        slope = (self.first_at(heights, above) - self.first_at(heights, below)) / (above - below)
        return np.array([self.first_at(heights, self.level)]), -slope * self.nearby(chances)[None]

    def heights(self, chances: Floats) -> Floats:
        """The curve at each point.

        Parameters
        ----------
        chances
            The curve at its thresholds.
        """
        rising = np.maximum.accumulate([0.0, *chances.clip(0, 1), 1.0])
        return np.interp(self._places, np.arange(len(rising)), rising)

    def first_at(self, heights: Floats, level: float) -> float:
        """The first point at which the curve is at least at a level; or else the last point.

        Parameters
        ----------
        heights, level
            The curve at each point, and the level.
        """
        return self.points[min(int(heights.searchsorted(level - ROUNDING)), len(self.points) - 1)]

    def nearby(self, chances: Floats) -> Floats:
        """Weights that interpolate between the chances on either side of the level. One of 0 or 1 gets none.

        Parameters
        ----------
        chances
            The curve at its thresholds.
        """
        inside, weights = np.flatnonzero((chances > ROUNDING) & (chances < 1 - ROUNDING)), np.zeros(len(chances))
        if len(inside):
            place = np.interp(self.level, np.maximum.accumulate(chances[inside]), np.arange(len(inside)))
            weights[inside] = np.maximum(1 - np.abs(np.arange(len(inside)) - place), 0)
        return weights

    @cached_property
    def _places(self) -> Floats:
        return np.array(self.places)


class _Side(NamedTuple):
    """One estimated curve, and the error of its height at the crossing."""

    crossing: Crossing
    heights: Floats
    nearby: Floats
    std_error: float
    degrees_of_freedom: float

    @staticmethod
    def of(formula: AnyFormula, moments_of: MomentsOf) -> _Side:
        crossing, moments = formula.equation, moments_of(formula.parts)
        assert isinstance(crossing, Crossing)
        nearby = crossing.nearby(moments.values)
        used = nearby > 0
        chances, variances = moments.values[used], moments.covariance.diagonal()[used]
        # A chance's variance is p (1 - p) over an effective number of rows, which changes slowly along the curve.
        per_row = nearby[used] @ (variances / (chances * (1 - chances)))
        error = sqrt(crossing.level * (1 - crossing.level) * per_row)
        freedom = float(moments.degrees_of_freedom[used].min(initial=inf))
        return _Side(crossing, crossing.heights(moments.values), nearby, error, freedom)

    def at_least(self, errors: float) -> float:
        """A lower limit: where the curve reaches the level less so many standard errors."""
        level = self.crossing.level - errors * self.std_error
        return self.crossing.bounds[0] if level <= 0 else self.crossing.first_at(self.heights, level)

    def at_most(self, errors: float) -> float:
        """An upper limit: where the curve reaches the level and so many standard errors."""
        level = self.crossing.level + errors * self.std_error
        is_reached = self.heights[-1] >= level - ROUNDING
        return self.crossing.first_at(self.heights, level) if is_reached else self.crossing.bounds[1]


@dataclass(frozen=True)
class Woodruff(Inversion):
    """For a crossing, the points at which the curve lies within the margin of error of the level.

    It needs no density, so it holds where many rows share a value; and it is open above if the curve ends too soon.
    """

    def accepted(self, formula: AnyFormula, moments_of: MomentsOf, multiple: float) -> Accepted:
        side = _Side.of(formula, moments_of)
        return Accepted((side.at_least(multiple), side.at_most(multiple)))

    def degrees_of_freedom(self, formula: AnyFormula, moments_of: MomentsOf) -> float:
        return _Side.of(formula, moments_of).degrees_of_freedom


@dataclass(frozen=True)
class JoinedWoodruff(Inversion):
    """For one crossing less another, the differences that the two curves' joint margin of error allows.

    Where both curves are straight this is Newcombe's interval, whose margin is the root of the summed squares of the
    two sides' margins. His would be too short where both curves jump, so they are read at the errors that it implies.
    """

    def tested(self, formula: AnyFormula) -> Sequence[AnyFormula]:
        return [chance for side in formula.parts for chance in side.parts]

    def accepted(self, formula: AnyFormula, moments_of: MomentsOf, multiple: float) -> Accepted:
        first, second, correlation = self._sides(formula, moments_of)
        return Accepted((-_most(second, first, correlation, multiple), _most(first, second, correlation, multiple)))

    def degrees_of_freedom(self, formula: AnyFormula, moments_of: MomentsOf) -> float:
        """Welch and Satterthwaite's."""
        sides = [_Side.of(side, moments_of) for side in formula.parts]
        spread = sum(side.std_error**4 / side.degrees_of_freedom for side in sides)
        welch = sum(side.std_error**2 for side in sides) ** 2 / spread if spread else inf
        return min(welch, float(moments_of(self.tested(formula)).degrees_of_freedom.max()))

    def statistic(self, formula: AnyFormula, moments_of: MomentsOf) -> float:
        """The least multiple at which the interval holds 0. Its ends move in jumps, so that is found by halving."""
        first, second, correlation = self._sides(formula, moments_of)
        rejecting, accepting = 0.0, LARGEST_MULTIPLE
        for _ in range(HALVINGS):
            middle = (rejecting + accepting) / 2
            if min(_most(first, second, correlation, middle), _most(second, first, correlation, middle)) < 0:
                rejecting = middle
            else:
                accepting = middle
        return rejecting

    def _sides(self, formula: AnyFormula, moments_of: MomentsOf) -> tuple[_Side, _Side, float]:
        first, second = (_Side.of(side, moments_of) for side in formula.parts)
        nearby = np.zeros((2, len(first.nearby) + len(second.nearby)))
        nearby[0, : len(first.nearby)], nearby[1, len(first.nearby) :] = first.nearby, second.nearby
        covariance = nearby @ moments_of(self.tested(formula)).covariance @ nearby.T
        scale = sqrt(covariance.diagonal().prod())
        return first, second, float(covariance[0, 1] / scale) if scale > 0 else 0.0


def _most(first: _Side, second: _Side, correlation: float, multiple: float) -> float:
    """The upper limit of first - second, from three points on the ellipse of their errors."""
    if first.at_most(multiple) == inf or second.at_least(multiple) == -inf:
        return inf
    margins = (first.at_most(multiple) - first.at_most(0), second.at_least(0) - second.at_least(multiple))
    limits = []
    for up, down in ((1.0, 0.0), (0.0, 1.0), margins):
        joined = sqrt(max(up**2 + down**2 - 2 * correlation * up * down, 0))
        reach = multiple / joined if joined else 0.0
        limits.append(
            first.at_most(reach * (up - correlation * down)) - second.at_least(reach * (down - correlation * up))
        )
    return max(limits)
