"""A learner that needs no folds and no seed: each row is predicted with slopes that were fitted without it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

import tmlekit as tk

from .ridges import Regression, Slopes
from .terms import Shapes, Term, clear_terms

PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.001)  # for each row, on terms in standard units
LIGHT_PENALTY = 0.3  # in all, on a term that was chosen
UNITS_PER_STRATUM = 8  # on average, for each stratum to have an intercept of its own
LOGIT_RIDGE = 0.05  # keeps an arm or a stratum without events finite


def has_large_levels(levels: int, units: int) -> bool:
    """Whether an intercept for each level of a stratifying column costs next to nothing."""
    return units >= UNITS_PER_STRATUM * levels


class LeaveOneOut(tk.Options):
    """An average of ridge regressions, on straight lines and on any clear curves and products. It is not random.

    A row that it was fitted on is predicted with slopes that leave out that row, or its cluster, so it needs no folds.
    It shrinks freely, which suits a randomised trial but would leave bias in an observational study.
    """

    strata: tuple[tk.Name, ...] = ()
    """Columns that the design balances. Their levels have intercepts, as the arms do; or none, if they are small."""

    supports: ClassVar[tk.Supports] = tk.Supports(weights=True)
    description: ClassVar[str] = (
        "an average of ridge regressions on main terms and on any clear curves and products, weighted by "
        "leave-one-out error, with each row predicted by slopes that were fitted without it or its cluster"
    )

    def fit(self, task: tk.Task) -> tk.Predictor:
        is_fixed, is_used = self._columns(task)
        matrix, size = task.features.matrix, len(task.target)
        weights = np.ones(size) if task.weights is None else task.weights / task.weights.mean()
        fixed = _with_intercept(matrix[:, is_fixed])
        _, singular, directions = np.linalg.svd(fixed * np.sqrt(weights)[:, None], full_matrices=False)
        whitening = (directions.T / singular.clip(1e-300))[:, singular > 1e-8 * singular[0]]
        fixed = fixed @ whitening

        used = matrix[:, is_used]
        shapes = Shapes.of(used, task.target)
        terms, families = _candidates(shapes, used, fixed, task)
        values = shapes.terms(terms, used)
        explained, means = (fixed.T * weights) @ values, (fixed.T * weights) @ task.target
        regression = Regression(values - fixed @ explained, task.target - fixed @ means, weights, fixed, task.groups)
        slopes, outcomes = regression.average(list(families.values()))
        report = tk.LearnerReport(
            [
                {"learner": name, "weight": weight, "risk": risk, "loss": "squared"}
                for name, (weight, risk) in zip(families, outcomes, strict=True)
            ]
        )
        index = _Index(is_fixed, is_used, whitening, shapes, terms, explained, slopes, task.features, regression.units)
        if task.kind == "continuous":
            return _Predictor(index, np.append(means, 1.0), (task.target.min(), task.target.max()), report)
        return _Predictor(index, _logistic(index(task.features), task.target, weights), None, report)

    def _columns(self, task: tk.Task) -> tuple[tk.Mask, tk.Mask]:
        """The columns that are fitted on all rows without a penalty, and those that terms are made of."""
        units = len(task.target) if task.groups is None else len(np.unique(task.groups))
        variables, is_fixed, is_used = task.features.variables, [], []
        for variable in variables:
            is_stratum = variable.name in self.strata and variable.levels is not None
            is_used.append(not is_stratum or has_large_levels(variable.width + 1, units))
            is_fixed.append(variable.is_treatment or (is_stratum and is_used[-1]))
        widths = [variable.width for variable in variables]
        return np.repeat(np.array(is_fixed, dtype=bool), widths), np.repeat(np.array(is_used, dtype=bool), widths)


def _candidates(
    shapes: Shapes, matrix: tk.Floats, fixed: tk.Floats, task: tk.Task
) -> tuple[list[Term], dict[str, list[tk.Floats]]]:
    """Every term that any regression has; and by the name of each family of regressions, their penalties."""
    (size, lines), columns = matrix.shape, shapes.columns
    chosen = clear_terms(shapes, matrix, fixed, task) if lines else []
    curved = {columns[shape] for term in chosen for shape in term if shape >= lines}
    singles: list[Term] = [(at,) for at, column in enumerate(columns) if at < lines or column in curved]
    terms = list(dict.fromkeys([*singles, *chosen]))
    is_line, is_chosen = np.arange(len(terms)) < lines, np.array([term in chosen for term in terms], dtype=bool)
    families = {
        "no covariates": [np.full(len(terms), np.inf)],
        "main terms": [np.where(is_line, penalty * size, np.inf) for penalty in PENALTIES],
    }
    if chosen:
        families["clear terms"] = [np.where(is_chosen, LIGHT_PENALTY, rest * size) for rest in (np.inf, *PENALTIES)]
    return terms, families


def _with_intercept(matrix: tk.Floats) -> tk.Floats:
    return np.column_stack([np.ones(len(matrix)), matrix])


@dataclass(frozen=True, eq=False)
class _Index:
    """Gives the fixed columns, and then a score: what the terms add to those."""

    is_fixed: tk.Mask
    is_used: tk.Mask
    whitening: tk.Floats
    shapes: Shapes
    terms: list[Term]
    explained: tk.Floats  # (fixed columns, terms)
    slopes: Slopes
    fitted: tk.Features
    units: tk.Indices  # of the fitted rows

    def __call__(self, features: tk.Features) -> tk.Floats:
        fixed = _with_intercept(features.matrix[:, self.is_fixed]) @ self.whitening
        values = self.shapes.terms(self.terms, features.matrix[:, self.is_used]) - fixed @ self.explained
        scores = values @ self.slopes.overall
        own, among_fitted = self._fitted_rows(features)
        scores[own] -= np.vecdot(values[own], self.slopes.changes[self.units[among_fitted]])
        return np.column_stack([fixed, scores])

    def _fitted_rows(self, features: tk.Features) -> tuple[tk.Mask, tk.Indices]:
        """Which rows it was fitted on, and where those lie. A new row may share a position, but not the covariates."""
        order = np.argsort(self.fitted.rows, kind="stable")
        found = order[np.searchsorted(self.fitted.rows, features.rows, sorter=order).clip(max=len(order) - 1)]
        are_alike = (self.fitted.matrix[found] == features.matrix)[:, ~self.is_fixed].all(axis=1)
        own = (self.fitted.rows[found] == features.rows) & are_alike
        return own, found[own]


@dataclass(frozen=True, eq=False)
class _Predictor:
    index: _Index
    coefficients: tk.Floats
    limits: tk.Bounds | None  # None if the coefficients are log odds
    report: tk.LearnerReport

    def predict(self, features: tk.Features) -> tk.Floats:
        linear = self.index(features) @ self.coefficients
        return np.asarray(expit(linear) if self.limits is None else linear.clip(*self.limits))


def _logistic(index: tk.Floats, target: tk.Floats, weights: tk.Floats) -> tk.Floats:
    """Coefficients of the log odds. The score's is held to what discriminant analysis gives, so it stays shrunk."""
    mean = np.average(target, weights=weights)
    spread = mean * (1 - mean)
    steepest = 1 / max(spread - np.average(index[:, -1] ** 2, weights=weights), spread / 10)
    start = np.append(logit(mean) * (weights @ index[:, :-1]), 0.0)
    coefficients = _newton(index, 0.0, start, target, weights)
    if 0 <= coefficients[-1] <= steepest:
        return coefficients
    slope = coefficients[-1].clip(0, steepest)
    return np.append(_newton(index[:, :-1], slope * index[:, -1], start[:-1], target, weights), slope)


def _newton(
    columns: tk.Floats, offset: tk.Floats | float, start: tk.Floats, target: tk.Floats, weights: tk.Floats
) -> tk.Floats:
    ridge = LOGIT_RIDGE * np.average(columns**2, axis=0, weights=weights) + 1e-12
    coefficients = start
    for _ in range(50):
        chances = expit(offset + columns @ coefficients)
        score = columns.T @ (weights * (target - chances)) - ridge * (coefficients - start)
        step = np.linalg.solve((columns.T * (weights * chances * (1 - chances))) @ columns + np.diag(ridge), score)
        longest = np.abs(columns @ step).max()
        coefficients = coefficients + step / max(longest / 3, 1)
        if longest < 1e-6:
            break
    return coefficients
