"""Least squares by the sweep operator, which moves one candidate into a regression or out of it."""

import numpy as np
from numpy.typing import NDArray

import tmlekit as tk
from tmlekit_plugins.learners.adaptive_basis.basis import Singles

SWAP_MARGIN = 3.0
LEAST_NOVELTY = 3e-4  # the share of itself that a candidate must keep once the regression is swept out


class Tableau:
    """Cross-products of the candidates and, last, the response, with the chosen candidates swept out.

    Most candidates never enter, so the product of two outsiders is completed only when one of them does.
    """

    def __init__(
        self, columns: Singles, gram: tk.Floats, slopes: tk.Floats, score: tk.Floats, total: float, ridge: float
    ) -> None:
        """``columns`` has a row for each fixed column, each chosen candidate with its ``slopes``, and each outsider.

        ``gram`` covers the first two kinds, and ``score`` all three. ``total`` is the residuals' sum of squares.
        """
        inside, fixed = len(gram), len(gram) - len(slopes)
        outsiders, inverse = columns[inside:], np.linalg.inv(gram)
        cross = (columns[:inside] @ outsiders.T).astype(float)
        sizes = np.vecdot(outsiders, outsiders).astype(float) + ridge
        loadings = inverse @ cross
        response = score[inside:] - score[:inside] @ loadings
        self._swept = swept = np.empty((len(columns) - fixed + 1,) * 2)
        chosen, others = slice(len(slopes)), slice(len(slopes), -1)
        swept[chosen, chosen] = -inverse[fixed:, fixed:]
        swept[chosen, others], swept[others, chosen] = loadings[fixed:], loadings[fixed:].T
        swept[others, others] = np.diag(sizes) - cross.T @ loadings
        swept[-1] = swept[:, -1] = np.concatenate([slopes, response, [total]])
        self.chosen = np.arange(len(columns) - fixed) < len(slopes)
        self._incomplete = ~self.chosen
        self._floor = 3 * ridge + LEAST_NOVELTY * np.concatenate([gram.diagonal()[fixed:], sizes])

    @property
    def remaining(self) -> float:
        """The residuals' sum of squares, after the moves so far."""
        return float(self._swept[-1, -1])

    def best_moves(self, costs: tk.Floats, variance: float, slack: float, may_grow: bool) -> list[int]:
        """A candidate to drop, else one to add, else a pair to swap. Each must have a chi-squared above its cost."""
        margins = self._margins(costs, variance)
        weakest = np.where(self.chosen, margins, np.inf)
        if weakest.min() < -slack:
            return [int(weakest.argmin())]
        strongest = np.where(self._may_enter, margins, -np.inf)
        return [int(strongest.argmax())] if strongest.max() > 0 and may_grow else self._swap(margins, costs, variance)

    def runners_up(self, costs: tk.Floats, variance: float) -> tk.Indices:
        """The candidates that could enter, those nearest to their cost first."""
        order = np.argsort(-self._margins(costs, variance))
        return order[self._may_enter[order]]

    @property
    def _may_enter(self) -> NDArray[np.bool_]:
        return self._swept.diagonal()[:-1] > self._floor

    def _margins(self, costs: tk.Floats, variance: float) -> tk.Floats:
        """Each candidate's chi-squared, less its cost."""
        pivots, response = self._swept.diagonal()[:-1], self._swept[-1, :-1]
        margins: tk.Floats = response**2 / (np.abs(pivots) + 1e-30) / variance - costs
        return margins

    def _swap(self, margins: tk.Floats, costs: tk.Floats, variance: float) -> list[int]:
        """A chosen term and a clearly better one to put in its place, such as the same step at a better knot."""
        swept, inside = self._swept, self.chosen.nonzero()[0]
        if not len(inside):
            return []
        loadings, own = swept[inside, :-1], -swept[inside, inside, None]
        pivots = swept.diagonal()[:-1] + loadings**2 / own
        response = swept[-1, :-1] + loadings * swept[inside, -1:] / own
        pivots[(pivots <= self._floor) | self.chosen] = np.inf
        gains = response**2 / pivots / variance - costs - margins[inside, None]
        out, into = divmod(int(gains.argmax()), len(costs))
        return [int(inside[out]), into] if gains[out, into] > SWAP_MARGIN else []

    def bar(self, index: int) -> None:
        self._floor[index] = np.inf

    def move(self, index: int, candidates: Singles) -> None:
        """Move a candidate in or out, given the columns of them all."""
        swept = self._swept
        pivot, row = swept[index, index], swept[index].copy()
        if self._incomplete[index]:
            self._incomplete[index] = False
            row[:-1] += (candidates @ candidates[index]) * self._incomplete
        swept -= row[:, None] * (row / pivot)
        swept[index] = swept[:, index] = row / abs(pivot)
        swept[index, index] = -1 / pivot
        self.chosen[index] = not self.chosen[index]
