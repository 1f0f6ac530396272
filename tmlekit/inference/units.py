"""The independent units of a sample, and the variance that they give a mean."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Mask

BLOCK_UNITS = 1 << 14


@dataclass(frozen=True, eq=False)
class Units:
    """What was sampled independently: clusters, or else rows; within the strata of a survey, if it has any."""

    size: int
    """The number of rows."""
    clusters: Indices | None = None
    """Each row's cluster, numbered from 0."""
    row_strata: Indices | None = None
    """Each row's stratum, numbered from 0."""

    @cached_property
    def of_row(self) -> Indices:
        """Each row's unit."""
        return np.arange(self.size) if self.clusters is None else self.clusters

    @cached_property
    def count(self) -> int:
        """The number of units."""
        return self.size if self.clusters is None else int(self.clusters.max()) + 1

    @cached_property
    def strata(self) -> Indices | None:
        """Each unit's stratum."""
        if self.row_strata is None:
            return None
        strata = np.empty(self.count, dtype=np.intp)
        strata[self.of_row] = self.row_strata
        return strata

    @property
    def degrees_of_freedom(self) -> int:
        """Units less strata."""
        return self.count - (1 if self.strata is None else int(self.strata.max()) + 1)

    def total_beside(self, rows: Indices, values: Floats) -> Floats:
        """For each of some rows, the total of their values in its unit.

        Parameters
        ----------
        rows
            Positions in the table.
        values
            One for each of those rows.
        """
        if self.clusters is None:
            return values
        return np.asarray(np.bincount(self.clusters[rows], values)[self.clusters[rows]], dtype=float)

    def totals(self, values: Floats | Mask) -> Floats:
        """Each unit's total, along the last axis.

        Parameters
        ----------
        values
            Shape (..., rows).
        """
        if self.clusters is None:
            return np.asarray(values, dtype=float)
        totals = [np.bincount(self.clusters, line) for line in values.reshape(-1, self.size)]
        return np.array(totals, dtype=float).reshape(*values.shape[:-1], self.count)

    def covariance_of_mean(self, influence: Floats) -> Floats:
        """Sum over strata of m / (m - 1) times the cross-products of its m units' centred totals, over rows squared.

        A stratum with one unit has no centre of its own, so it is measured from that of all units, which errs on
        the side of a larger variance.

        Parameters
        ----------
        influence
            Shape (rows, estimates).
        """
        totals = self.totals(influence.T).T
        centre = totals.sum(axis=0) / self.count
        if self.strata is None:
            # In blocks, since a centred copy of all the values can be the largest array of a fit.
            blocks = (totals[start : start + BLOCK_UNITS] - centre for start in range(0, self.count, BLOCK_UNITS))
            return np.asarray(sum(block.T @ block for block in blocks) * (self.count / (self.count - 1) / self.size**2))
        deviations = totals - centre
        sizes = np.bincount(self.strata)[self.strata, None]
        sums = np.column_stack([np.bincount(self.strata, column) for column in deviations.T])[self.strata]
        within = (deviations - sums / sizes) * np.sqrt(sizes / np.maximum(sizes - 1, 1))
        deviations = np.where(sizes > 1, within, deviations)
        return np.asarray(deviations.T @ deviations / self.size**2)
