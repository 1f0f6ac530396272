"""Sums over the rows at risk. Time is counted in moments: positions among the table's distinct times."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

import tmlekit as tk

CERTAIN_HAZARD = 1e4  # stands for the infinite hazard of a moment that empties the risk set
ROUNDS_FOR_TIES = 2


@dataclass(frozen=True, eq=False)
class RiskSets:
    """Who is at risk of one kind of ending, over a range of moments. Sums have shape (arms, moments in the range)."""

    rows: tk.Indices
    """Positions in the table. The next five fields have a value for each."""
    arm: tk.Indices
    first: tk.Indices
    """The first moment at which the row is at risk."""
    last: tk.Indices
    """The last."""
    ends: tk.Mask
    """Whether the row has this ending, at its last moment."""
    weights: tk.Floats
    arms: int
    moments: range

    def within(self, moments: range) -> RiskSets:
        """The same over a shorter range, without the rows that are never at risk there or have no weight."""
        first, last = np.maximum(self.first, moments.start), np.minimum(self.last, moments.stop - 1)
        ends = self.ends & (last == self.last)
        kept = np.flatnonzero((first <= last) & (self.weights > 0))
        return RiskSets(
            self.rows[kept], self.arm[kept], first[kept], last[kept], ends[kept], self.weights[kept], self.arms, moments
        )

    def split(self, count: int) -> list[RiskSets]:
        """Consecutive periods with about equal numbers of endings; fewer if ties leave no place to cut."""
        if count <= 1:
            return [self]
        cuts = np.quantile(self.last[self.ends], np.arange(1, count) / count, method="lower") + 1
        bounds = np.unique([self.moments.start, *cuts[cuts <= self.last[self.ends].max()], self.moments.stop])
        return [self.within(range(start, stop)) for start, stop in pairwise(bounds)]

    def at_risk(self, values: tk.Floats) -> tk.Floats:
        """The sum of a value over the rows at risk at each moment."""
        # Summing from the end keeps the small late risk sets free of the rounding errors of the large early ones.
        changes = self._sum_at(self._last, values)
        changes[:, :-1] -= self._sum_at(self._first, values)[:, 1:]
        return np.cumsum(changes[:, ::-1], axis=1)[:, ::-1]

    def ending(self, values: tk.Floats) -> tk.Floats:
        """The sum of a value over the rows that have the ending at each moment."""
        return self._sum_at(self._last, values * self.ends)

    @cached_property
    def is_contested(self) -> tk.Mask:
        """The moments at which some rows have the ending and some do not. Only those tell who is at higher risk."""
        ones = np.ones(len(self.rows))
        ending = self.ending(ones)
        return (ending > 0) & (ending < self.at_risk(ones))

    @cached_property
    def has_ties(self) -> bool:
        """Whether two rows of one arm have the ending at one moment."""
        return bool(self.ending(np.ones(len(self.rows))).max(initial=0) > 1)

    def exposures(self) -> tuple[tk.Floats, tk.Floats]:
        """Each row's number of endings at contested moments, and the number expected of it if its arm were all alike.

        The second is the arm's Nelson-Aalen hazard over the row's time at risk, in which a row's own ending counts as
        coming halfway through its moment.
        """
        ending = self.ending(self.weights)
        midway = self.at_risk(self.weights) - ending / 2
        hazard = np.divide(ending, midway, out=np.zeros_like(ending), where=self.is_contested)
        cumulative = hazard.cumsum(axis=1)
        observed = (self.ends & self.is_contested.take(self._last)).astype(float)
        expected = cumulative.take(self._last) - (cumulative - hazard).take(self._first)
        return observed, np.maximum(expected - observed * hazard.take(self._last) / 2, 0)

    def baseline(self, rates: tk.Floats) -> tk.Floats:
        """The hazard of each moment, as minus the log of the chance of getting through it, for a relative rate of 1.

        This is the estimator of Kalbfleisch and Prentice, which is Kaplan and Meier's if all rates are 1.
        """
        weighted, at = self.weights * rates, self.is_contested
        ending, ending_rates = self.ending(self.weights), self.ending(weighted)[at]
        hazard, at_risk = np.where(ending > 0, CERTAIN_HAZARD, 0.0), self.at_risk(weighted)[at]
        # This is exact where those who end at one moment have one rate. Rounds of EM mend the other moments.
        hazard[at] = -np.log1p(-np.minimum(ending_rates / at_risk, 1 - 1e-12)) * ending[at] / ending_rates
        for _ in range(ROUNDS_FOR_TIES if self.has_ties else 0):
            hazard[at] = ending[at] / (at_risk - self.ending(weighted * self.unspent(rates, hazard))[at])
        return hazard

    def unspent(self, rates: tk.Floats, baseline: tk.Floats) -> tk.Floats:
        """The share of its last moment that each row is expected not to see, if it has the ending: a half, or more."""
        hazard = (rates * baseline.take(self._last)).clip(1e-5, 500)
        return np.asarray(1 - 1 / hazard + 1 / np.expm1(hazard))

    @cached_property
    def _first(self) -> tk.Indices:
        """Each row's first moment, as a position in a flattened sum."""
        return self.arm * len(self.moments) + self.first - self.moments.start

    @cached_property
    def _last(self) -> tk.Indices:
        return self.arm * len(self.moments) + self.last - self.moments.start

    def _sum_at(self, places: tk.Indices, values: tk.Floats) -> tk.Floats:
        sums = np.bincount(places, values, minlength=self.arms * len(self.moments))
        return sums.astype(float, copy=False).reshape(self.arms, len(self.moments))
