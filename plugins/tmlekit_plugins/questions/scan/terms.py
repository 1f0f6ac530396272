"""The terms that let one least-squares fit stand in for a flexible learner of each outcome.

The learner itself finds the shapes that the outcomes share. A shape that only one has can bias its estimate only if it
also predicts the treatment, so those are sought among the hinges and products that do.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import orth

import tmlekit as tk

from .ground import Ground

COMPONENTS = 5
TERM_FOLDS = 3  # enough for components, which have little noise
KNOTS = (0.2, 0.5, 0.8)
MOST_CURVES = 100
ROWS_PER_CURVE = 20
MOST_CLEAR, CLEAR_EVIDENCE = 10, 4.0  # how many curves may join the main terms, and beyond how many standard errors
WIDEST = 4.0  # standard deviations, beyond which a covariate's curves are flat


def with_terms(features: tk.Features, *terms: tk.Floats) -> tk.Features:
    """The features and then further columns, each given with the shape (terms, rows)."""
    matrix = np.concatenate([features.matrix.T, *terms]).T
    added = (tk.Variable(("term", column)) for column in range(features.matrix.shape[1], matrix.shape[1]))
    return replace(features, matrix=matrix, variables=(*features.variables, *added))


def _span(*columns: tk.Floats) -> tk.Floats:
    """An orthonormal basis of a constant and some columns of shape (columns, rows), with the shape (rows, rank)."""
    lines = np.concatenate(columns)
    return np.asarray(orth(np.vstack([np.ones(lines.shape[1]), _standardised(lines)]).T))


def _standardised(lines: tk.Floats) -> tk.Floats:
    centred, spread = lines - lines.mean(axis=1, keepdims=True), lines.std(axis=1, keepdims=True)
    return np.asarray(centred / np.where(spread > 1e-12 * np.abs(lines).max(axis=1, keepdims=True), spread, np.inf))


def _apart_from(basis: tk.Floats, lines: tk.Floats) -> tk.Floats:
    return np.asarray(lines - lines @ basis @ basis.T)


class Curves:
    """Hinges and steps of each covariate, and products of each pair. Only the products that are chosen are made."""

    def __init__(self, ground: Ground) -> None:
        columns = ground.features.without_treatment().matrix.T
        self.main = _span(columns)
        self._columns = _standardised(columns).clip(-WIDEST, WIDEST)
        self._squares = self._columns**2
        numeric = [column for column in self._columns if len(np.unique(column)) > 2]
        past_knots = [np.maximum(column - knot, 0) for column in numeric for knot in np.quantile(column, KNOTS)]
        steps = [1.0 * (hinge > 0) for hinge in past_knots]
        hinges = _apart_from(self.main, np.reshape(past_knots + steps, (-1, len(self.main))))
        self._hinges = hinges[hinges.std(axis=1) > 1e-6]
        self._left, self._right = np.triu_indices(len(columns))
        self._sizes = np.concatenate([np.vecdot(self._hinges, self._hinges), self._pairs(self._squares, 1.0)])

    def _pairs(self, columns: tk.Floats, weights: tk.Floats | float) -> tk.Floats:
        return np.asarray(((columns * weights) @ columns.T)[self._left, self._right])

    def predicting(self, target: tk.Floats, *, only_clear: bool = False) -> tk.Floats:
        """The curves that best predict what the main terms leave of a target, shape (curves, rows)."""
        residuals = _apart_from(self.main, target)
        scores = np.concatenate([self._hinges @ residuals, self._pairs(self._columns, residuals)])
        evidence = np.abs(scores) / np.sqrt(self._sizes * residuals.var()).clip(1e-150)
        most = min(MOST_CLEAR if only_clear else MOST_CURVES, len(target) // ROWS_PER_CURVE)
        best = np.argsort(-evidence, kind="stable")[:most]
        best = best[evidence[best] > (CLEAR_EVIDENCE if only_clear else 1e-6)]
        is_hinge = best < len(self._hinges)
        pairs = best[~is_hinge] - len(self._hinges)
        products = self._columns[self._left[pairs]] * self._columns[self._right[pairs]]
        return np.concatenate([self._hinges[best[is_hinge]], products])


def shared_terms(ground: Ground, pilot: tk.Floats, learner: tk.Learner, workers: tk.Workers) -> tk.Floats:
    """The learner's held-out predictions of the principal components of what is curved in some columns."""
    covariates = ground.features.without_treatment()
    # A column that some fold never observes is too sparse to teach anything.
    pilot = pilot[
        [
            len(np.unique(ground.folds[~np.isnan(line) & (ground.row_weights > 0)])) > ground.folds.max()
            for line in pilot
        ]
    ]
    if not covariates.variables or not len(pilot):
        return np.empty((0, len(covariates)))
    features = covariates if ground.exposure is None else ground.features
    if len(pilot) > COMPONENTS:
        ground = replace(ground, folds=ground.folds % TERM_FOLDS)
        # Components of the columns themselves would be spent on noise that they share, such as a batch's.
        main, curves = _span(features.matrix.T), Curves(ground)
        pilot = _apart_from(main, np.nan_to_num(pilot))
        guide = pilot[0] if ground.exposure is None else ground.exposure.treated
        curved = pilot @ orth(_apart_from(main, curves.predicting(guide)).T)
        pilot = np.linalg.svd(curved, full_matrices=False)[0][:, :COMPONENTS].T @ pilot

    def predicted(component: tk.Floats) -> tk.Floats:
        outcome = tk.Outcome("continuous", (np.nanmin(component), np.nanmax(component)), bounds_are_known=False)
        model = tk.cross_fit(learner, ground.folded(features, component, "continuous", outcome))
        return model.predict_by_fold(features, ground.folds, np.zeros((1, len(component))))[0]

    return np.reshape(workers.map(predicted, pilot, "shared terms"), (-1, len(covariates)))


@dataclass(frozen=True, eq=False)
class OwnShapes:
    """A second least-squares fit, of each outcome's residuals on the curves that predict the treatment."""

    curves: tk.Floats  # (curves, rows), less their fit on the first's terms, so that no held-out residual leaks back
    by_treatment: tk.Floats  # (curves,): how that makes each change with the treatment
    held_out: list[tk.Indices]  # by fold
    inverses: tk.Floats  # (folds, curves, curves): of the training rows' cross-products
    weights: tk.Floats
    treated: tk.Floats

    @staticmethod
    def of(ground: Ground, features: tk.Features, curves: tk.Floats) -> OwnShapes:
        weights, treated = ground.row_weights, features.matrix[:, features.treatment_columns][:, 0]
        terms = np.vstack([treated, np.ones(len(treated)), _standardised(features.without_treatment().matrix.T)])
        curves = _standardised(curves)
        slopes = curves @ (terms * weights).T @ np.linalg.pinv((terms * weights) @ terms.T, 1e-10, hermitian=True)
        curves -= slopes @ terms
        held_out = [np.flatnonzero(ground.folds == fold) for fold in range(ground.folds.max() + 1)]
        parts = np.array([(curves[:, rows] * weights[rows]) @ curves[:, rows].T for rows in held_out])
        ridge = 1e-3 * len(weights) * np.eye(len(curves))
        inverses = np.asarray(np.linalg.inv(_of_training(parts) + ridge), dtype=float)
        return OwnShapes(curves, -slopes[:, 0], held_out, inverses, weights, treated)

    def add_to(self, predictions: tk.Floats, targets: tk.Floats) -> None:
        """Add to each outcome's predictions by arm as much of its fit as its held-out rows bear out."""
        observed = ~np.isnan(targets)
        residuals = np.where(observed, targets - np.where(self.treated, predictions[1], predictions[0]), 0)
        residuals *= self.weights
        curves = [self.curves[:, rows] for rows in self.held_out]
        moments = np.array([residuals[:, rows] @ own.T for rows, own in zip(self.held_out, curves, strict=True)])
        coefficients = _of_training(moments) @ self.inverses
        fitted, effects = np.empty_like(residuals), np.empty_like(residuals)
        for rows, own, slopes in zip(self.held_out, curves, coefficients, strict=True):
            fitted[:, rows], effects[:, rows] = slopes @ own, (slopes @ self.by_treatment)[:, None]
        share = np.vecdot(fitted, residuals) / np.vecdot(fitted * observed, fitted * self.weights).clip(1e-300)
        # Gaps count as residuals of 0, which shrinks the fit by the share of rows that are observed.
        share = share.clip(0, 1 / observed.mean(axis=1))[:, None]
        for arm, predicted in enumerate(predictions):
            predicted += share * (fitted + (arm - self.treated) * effects)


def _of_training(by_fold: tk.Floats) -> tk.Floats:
    return by_fold if len(by_fold) == 1 else np.asarray(by_fold.sum(axis=0) - by_fold)
