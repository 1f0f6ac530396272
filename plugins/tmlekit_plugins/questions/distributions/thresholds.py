"""Each arm's distribution: adjusted chances at some thresholds, and the arm's own rows for its shape between them."""

from dataclasses import dataclass
from functools import partial
from math import inf, sqrt
from typing import Any

import numpy as np

import tmlekit as tk

from .model import threshold_learner

MOST_VALUES = 30  # with no more, every value is a threshold
SHARES = np.linspace(0.05, 0.95, 19)  # of the rows, below each threshold
TAILS = np.array([0.005, 0.01, 0.025])  # further shares at each end, if they hold enough rows
FEWEST_IN_TAIL = 20
HEAP = 0.03  # a value that this share of the rows have gets a cell of its own
FEWEST_POINTS = 1000


@dataclass(frozen=True, eq=False)
class Curve:
    """One arm's distribution function. Cell k holds the values above threshold k - 1, up to threshold k."""

    thresholds: tk.Floats
    chances: list[tk.Formula]
    """The adjusted chance of a value at or below each threshold."""
    values: tk.Floats
    """The distinct values that the arm has, in order."""
    crude: tk.Floats
    """Its unadjusted distribution function at those."""
    rows: int
    bounds: tk.Bounds = (-inf, inf)

    def crude_at(self, values: tk.Floats, side: Any = "right") -> tk.Floats:
        """The unadjusted share at or below some values; or, from the left, below them."""
        return np.append(0.0, self.crude)[self.values.searchsorted(values, side)]

    def within_cell(self, values: tk.Floats, side: Any = "right") -> tk.Floats:
        """The same, as a share of the arm's rows in each value's own cell."""
        edges, cell = np.array([0.0, *self.crude_at(self.thresholds), 1.0]), self.thresholds.searchsorted(values)
        mass = edges[cell + 1] - edges[cell]
        return np.asarray(
            np.divide(self.crude_at(values, side) - edges[cell], mass, out=np.ones(len(cell)), where=mass > 0)
        )

    @property
    def shares(self) -> list[tk.Formula]:
        """The adjusted chance of each cell."""
        between = [above - below for below, above in zip(self.chances, self.chances[1:], strict=False)]
        return [self.chances[0], *between, 1 - self.chances[-1]]

    def quantile(self, probability: float) -> tk.Formula:
        """The least value at which the distribution function reaches a probability."""
        # A result keeps these points, so a large arm gives only as many as leave a gap well below the standard error.
        wanted = np.append(np.linspace(0, 1, max(FEWEST_POINTS, int(10 * sqrt(self.rows)))), probability - 1e-9)
        points = self.values[np.unique(self.crude.searchsorted(wanted).clip(max=len(self.values) - 1))]
        points = np.union1d(points, self.values[-1:])
        places = self.thresholds.searchsorted(points) + self.within_cell(points)
        bandwidth = 2 * sqrt(probability * (1 - probability) / self.rows)
        crossing = tk.Crossing(probability, tuple(points.tolist()), tuple(places.tolist()), bandwidth, self.bounds)
        return tk.Formula.solving(crossing, self.chances)


def outcome_curve(planner: tk.Planner, level: Any) -> Curve:
    """The distribution of a measured outcome, if everybody were given one level."""
    sample = planner.sample
    if sample.roles.survival:
        raise tk.OptionError(
            "Wins and shares of a scale need a measured outcome. For a time to an event, use 'ate', 'rmst', 'median' "
            "or 'average_hazard_ratio'."
        )
    last, thresholds = sample.steps[-1], thresholds_of(planner)
    learner = partial(threshold_learner, str(sample.roles.steps[-1].outcome), last)
    chances = [planner.at_most(value, learner=learner).mean(tk.Static(level)) for value in thresholds.tolist()]
    weights = arm_weights(planner, level)[last.rows] * last.observed
    values, positions = np.unique(last.outcome[weights > 0], return_inverse=True)
    if not len(values):
        raise tk.DataError(f"No row with the treatment {level!r} has an outcome, so its distribution is unknown.")
    crude = np.bincount(positions, weights[weights > 0]).cumsum()
    bounds = sample.outcome.bounds if sample.outcome.bounds_are_known else (-inf, inf)
    return Curve(thresholds, chances, values, crude / crude[-1], int(np.count_nonzero(weights)), bounds)


def arm_weights(planner: tk.Planner, level: Any) -> tk.Floats:
    """Each row's sampling weight, if it is in the subgroup and had this level whenever it was treated."""
    sample = planner.sample
    weights = planner.members * (1.0 if sample.weights is None else sample.weights)
    for step, received in zip(sample.steps, sample.received, strict=True):
        if received is not None:
            weights[step.rows] *= received == sample.treatment.code(level)
    return np.asarray(weights)


def thresholds_of(planner: tk.Planner) -> tk.Floats:
    """Values of the outcome, spread evenly over every arm's rows. All subgroups and imputations share them."""
    sample, last = planner.sample, planner.sample.steps[-1]
    seen = last.observed if sample.weights is None else last.observed & (sample.weights[last.rows] > 0)
    values, positions = np.unique(last.outcome[seen], return_inverse=True)
    if len(values) <= MOST_VALUES:
        return values[: max(len(values) - 1, 1)]
    recorded = planner.table.recorded.column(sample.roles.treatments[-1], last.rows[seen]).values
    _, arms, sizes = np.unique(recorded, return_inverse=True, return_counts=True)
    masses = np.bincount(positions, 1 / sizes[arms]) / len(sizes)
    tails = TAILS[TAILS * seen.sum() >= FEWEST_IN_TAIL]
    heaps = np.flatnonzero(masses >= HEAP)
    chosen = np.unique([*masses.cumsum().searchsorted([*SHARES, *tails, *(1 - tails)]), *heaps, *(heaps - 1)])
    return np.asarray(values[chosen[(chosen >= 0) & (chosen < len(values) - 1)]])
