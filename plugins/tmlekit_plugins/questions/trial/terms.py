"""The terms of the leave-one-out regressions: straight lines, and the curves and products that clearly predict."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil

import numpy as np

import tmlekit as tk

KNOTS = (0.15, 0.3, 0.5, 0.7, 0.85)  # as quantiles
TAIL = 0.005  # beyond this quantile a curve stays level, so that no single row decides it
MOST_BENT = 30  # columns: those most tied to the target
MOST_TERMS, UNITS_PER_TERM = 30, 10
SHORTLIST = 24
SEARCH_ROWS = 5_000
MARGIN = 2.0  # by which a squared score must pass what the best of as many useless terms would reach

Term = tuple[int, ...]  # the shapes whose product it is


@dataclass(frozen=True, eq=False)
class Shapes:
    """Functions of one column each. The first are the columns themselves, in standard units."""

    centre: tk.Floats
    scale: tk.Floats
    limits: tk.Floats  # (2, columns) in standard units
    bent: tk.Indices  # the columns that also have a square, a step at the median, and a hinge at each knot
    knots: tk.Floats  # (knots, bent columns)

    @staticmethod
    def of(matrix: tk.Floats, target: tk.Floats) -> Shapes:
        centre, scale = matrix.mean(axis=0), matrix.std(axis=0)
        scale = np.where(np.ptp(matrix, axis=0) > 0, scale, np.inf)
        standard = (matrix - centre) / scale
        quantiles = np.quantile(standard, [TAIL, 1 - TAIL, *KNOTS], axis=0)
        is_inner = (standard > standard.min(axis=0)) & (standard < standard.max(axis=0))
        bent = np.flatnonzero(is_inner.any(axis=0))
        if len(bent) > MOST_BENT:
            centred = target - target.mean()
            ties = (centred @ standard[:, bent]) ** 2 + (centred @ np.abs(standard[:, bent])) ** 2 / 0.36
            bent = bent[np.argsort(-ties, kind="stable")[:MOST_BENT]]
        return Shapes(centre, scale, quantiles[:2], bent, quantiles[2:, bent])

    @property
    def columns(self) -> tk.Indices:
        """The column of each shape."""
        return np.concatenate([np.arange(len(self.centre)), np.tile(self.bent, len(KNOTS) + 2)])

    def __call__(self, matrix: tk.Floats) -> tk.Floats:
        """Shape (rows, shapes)."""
        standard = (matrix - self.centre) / self.scale
        inner = standard[:, self.bent].clip(*self.limits[:, self.bent])
        step = (inner > self.knots[len(KNOTS) // 2] + 1e-9) - 0.5
        return np.hstack([standard, (inner**2 - 1) / 2, step, *(np.abs(inner - knots) - 1 for knots in self.knots)])

    def terms(self, terms: list[Term], matrix: tk.Floats) -> tk.Floats:
        """Shape (rows, terms). The shapes are many more, so they are made for a block of rows at a time."""
        starts = range(0, len(matrix), SEARCH_ROWS)
        return np.vstack([_values_of(terms, self(matrix[start : start + SEARCH_ROWS])) for start in starts])


def _values_of(terms: list[Term], shapes: tk.Floats) -> tk.Floats:
    """Shape (rows, terms)."""
    values = shapes[:, [term[0] for term in terms]]
    for at, term in enumerate(terms):
        for shape in term[1:]:
            values[:, at] *= shapes[:, shape]
    return values


def clear_terms(shapes_of: Shapes, matrix: tk.Floats, fixed: tk.Floats, task: tk.Task) -> list[Term]:
    """Forward selection, by a score test that is robust to skew and clusters.

    The bar is so high that noise seldom passes it, which is why the choice need not be made anew without each row.

    Parameters
    ----------
    shapes_of, matrix
        The shapes, and the columns that they are functions of.
    fixed
        Shape (rows, columns): what the regression holds already.
    task
        The target, its weights and any clusters.
    """
    rows, lines = np.arange(0, len(matrix), ceil(len(matrix) / SEARCH_ROWS)), matrix.shape[1]
    shapes, groups = shapes_of(matrix[rows]), None if task.groups is None else task.groups[rows]
    roots = np.ones(len(rows)) if task.weights is None else np.sqrt(task.weights[rows])
    basis, singular, _ = np.linalg.svd(fixed[rows] * roots[:, None], full_matrices=False)
    basis = basis[:, singular > 1e-8 * singular[0]]
    residuals = _beyond(basis, task.target[rows] * roots)
    noise_floor = 1e-12 * (residuals @ residuals)
    ties = np.abs((residuals * roots) @ shapes[:, :lines])
    parents: list[Term] = [(int(line),) for line in np.argsort(-ties, kind="stable")[:MOST_BENT]]
    chosen: list[Term] = []
    while len(chosen) < min(MOST_TERMS, len(rows) // UNITS_PER_TERM) and residuals @ residuals > noise_floor:
        singles: list[Term] = [(shape,) for shape in range(shapes.shape[1])]
        candidates = singles + _likely_products(parents, shapes, residuals * roots)
        values = _values_of(candidates, shapes) * roots[:, None]
        new = _beyond(basis, values)
        sizes = np.vecdot(new.T, new.T)
        parts = new * residuals[:, None]
        if groups is not None:
            parts = totals_by(groups, parts)
        scores = parts.sum(axis=0) ** 2 / (np.vecdot(parts.T, parts.T) + 1e-300)
        rivals = [lines if term[0] < lines else len(singles) for term in singles]
        rivals += [len(singles) * len(parents)] * (len(candidates) - len(singles))
        bars = 2 * np.log(np.maximum(rivals, 5)) + MARGIN
        passes = (scores > bars) & (sizes > 1e-8 * np.vecdot(values.T, values.T))
        if not passes.any():
            break
        gains = (residuals @ new) ** 2 / (sizes + 1e-300) / np.mean(residuals**2)
        best = int(np.argmax(np.where(passes, gains - bars, -np.inf)))
        chosen.append(candidates[best])
        if len(candidates[best]) < 3 and candidates[best] not in parents:
            parents.append(candidates[best])
        basis = np.column_stack([basis, new[:, best] / np.sqrt(sizes[best])])
        residuals = _beyond(basis[:, -1:], residuals)
    return chosen


def totals_by(groups: tk.Indices, values: tk.Floats) -> tk.Floats:
    """From shape (rows, columns), the totals of each group that has rows."""
    order = np.argsort(groups, kind="stable")
    return np.add.reduceat(values[order], np.flatnonzero(np.diff(groups[order], prepend=-1)))


def _beyond(basis: tk.Floats, values: tk.Floats) -> tk.Floats:
    """What an orthonormal basis does not explain."""
    return values - basis @ (basis.T @ values)


def _likely_products(parents: list[Term], shapes: tk.Floats, residuals: tk.Floats) -> list[Term]:
    """The products of a parent and a shape that are most tied to the residuals, before any adjustment."""
    values = _values_of(parents, shapes)
    ties = ((values.T * residuals) @ shapes) ** 2 / ((values**2).T @ shapes**2 + 1e-300)
    best = np.argsort(-ties.ravel())[:SHORTLIST]
    return [(*parents[at // shapes.shape[1]], int(at % shapes.shape[1])) for at in best]
