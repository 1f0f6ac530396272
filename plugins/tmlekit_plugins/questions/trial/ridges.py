"""Ridge regressions whose slopes are also known without each row or cluster, and their average."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

import tmlekit as tk

from .terms import totals_by

NEGLIGIBLE = 0.005  # of the weight of the best regression
MOST_GROUPS = 40  # further clusters are left out several at a time


class Slopes(NamedTuple):
    overall: tk.Floats  # (terms,)
    changes: tk.Floats  # (units, terms) what to take off them to leave a unit out


@dataclass(frozen=True, eq=False)
class Regression:
    """Weighted least squares, once the fixed columns have been regressed out of the terms and the target."""

    terms: tk.Floats
    target: tk.Floats
    weights: tk.Floats  # with a mean of 1
    fixed: tk.Floats  # (rows, columns), orthonormal under the weights
    groups: tk.Indices | None

    @cached_property
    def units(self) -> tk.Indices:
        """What is left out together with each row."""
        if self.groups is None:
            return np.arange(len(self.target))
        return np.unique(self.groups, return_inverse=True)[1] % MOST_GROUPS

    @cached_property
    def _moments(self) -> tuple[tk.Floats, tk.Floats]:
        weighted = self.terms.T * self.weights
        return weighted @ self.terms, weighted @ self.target

    @cached_property
    def _moments_without_groups(self) -> tuple[tk.Floats, tk.Floats]:
        """Those of the other rows, with the fixed columns regressed out of those rows alone."""
        columns = np.column_stack([self.terms, self.target])
        whole, each = (columns.T * self.weights) @ columns, []
        for unit in range(self.units.max() + 1):
            rows = self.units == unit
            own, fixed, weights = columns[rows], self.fixed[rows], self.weights[rows]
            shared, rest = (fixed.T * weights) @ own, np.eye(fixed.shape[1]) * (1 + 1e-8) - (fixed.T * weights) @ fixed
            each.append(whole - (own.T * weights) @ own - shared.T @ np.linalg.solve(rest, shared))
        moments = np.array(each)
        return moments[:, :-1, :-1], moments[:, :-1, -1]

    def ridge(self, penalties: tk.Floats) -> Slopes:
        """A term with an infinite penalty is left out."""
        kept = np.flatnonzero(np.isfinite(penalties))
        gram, scores = self._moments
        terms, penalty = self.terms[:, kept], np.diag(penalties[kept])
        inverse = np.linalg.inv(gram[np.ix_(kept, kept)] + penalty)
        slopes = inverse @ scores[kept]
        errors = self.target - terms @ slopes
        if self.groups is None:
            pulls = terms @ inverse
            leverage = self.weights * (np.vecdot(pulls, terms) + np.vecdot(self.fixed, self.fixed))
            changes = pulls * (self.weights * errors / np.maximum(1 - leverage, 1e-8))[:, None]
        else:
            grams, others = self._moments_without_groups
            changes = slopes - np.linalg.solve(grams[:, kept[:, None], kept] + penalty, others[:, kept, None])[..., 0]
        overall, spread = np.zeros(len(penalties)), np.zeros((len(changes), len(penalties)))
        overall[kept], spread[:, kept] = slopes, changes
        return Slopes(overall, spread)

    def _losses(self, slopes: Slopes) -> tk.Floats:
        """Each unit's squared error when it is left out. A cluster's is that of its total, as in the variance."""
        errors = self.target - self.terms @ slopes.overall + np.vecdot(self.terms, slopes.changes[self.units])
        if self.groups is None:
            return np.asarray(self.weights * errors**2)
        return np.bincount(self.units, self.weights * errors) ** 2 / np.bincount(self.units, self.weights)

    def average(self, families: list[list[tk.Floats]]) -> tuple[Slopes, list[tuple[float, float]]]:
        """The regressions, each weighted by the normal likelihood of its errors; and each family's weight and risk.

        A unit's own error has no part in the weights that predict it, or they would favour whatever flatters it.

        Parameters
        ----------
        families
            Lists of penalties. Beforehand, each family is as likely as any other.
        """
        candidates = [penalties for family in families for penalties in family]
        sizes = [len(family) for family in families]
        losses = np.array([self._losses(self.ridge(penalties)) for penalties in candidates])
        totals, count = losses.sum(axis=1, keepdims=True), tk.effective_size(totals_by(self.units, self.weights))
        prior = 1 / np.repeat(sizes, sizes)[:, None]
        shares, by_unit = _shares(totals, count, prior)[:, 0], _shares(totals - losses, count - 1, prior)
        overall, left_out = np.zeros(self.terms.shape[1]), np.zeros((losses.shape[1], self.terms.shape[1]))
        for at in np.flatnonzero(shares + by_unit.max(axis=1)):
            slopes = self.ridge(candidates[at])
            overall += shares[at] * slopes.overall
            left_out += by_unit[at, :, None] * (slopes.overall - slopes.changes)
        ends = np.cumsum(sizes)[:-1]
        by_family = zip(np.split(shares, ends), np.split(totals / losses.shape[1], ends), strict=True)
        return Slopes(overall, overall - left_out), [(float(own.sum()), float(risks.min())) for own, risks in by_family]


def _shares(totals: tk.Floats, count: float, prior: tk.Floats) -> tk.Floats:
    """From sums of squared errors, with a line for each regression, weights that add up to 1 in each column."""
    totals = np.maximum(totals, 1e-300)
    shares = prior * (totals.min(axis=0) / totals) ** (count / 2)
    shares[shares < NEGLIGIBLE * shares.max(axis=0)] = 0
    return np.asarray(shares / shares.sum(axis=0))
