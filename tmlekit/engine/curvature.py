"""How much confounding the models found beyond straight lines.

An estimate's bias is the mean of (Q - Q0) (g - g0) / g. A model errs mostly in its curves and products, and its
errors also make its folds differ. So each model is measured by how far its held-out predictions lie from their best
straight line in the covariates, and the product of the two distances bounds the confounding that rests on such parts.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from tmlekit._base.arrays import Floats, Indices
from tmlekit.data.sample import Sample
from tmlekit.engine.nuisance import Predictions
from tmlekit.estimands.plan import Plan

MOST_ROWS = 2_000
MOST_COLUMNS = 500
SMALLEST_CHANCE = 1e-4


@dataclass(frozen=True, eq=False)
class StraightLines:
    """The straight lines in the covariates, on some evenly spaced rows."""

    rows: Indices
    """The rows' positions."""
    basis: Floats
    """Shape (those rows, terms), orthonormal."""

    @staticmethod
    def of(covariates: Floats, sample: Sample) -> StraightLines | None:
        """None if the distance from a line would say nothing of the models' errors.

        That is so if the columns are too many for the rows, or if the models have an effect for each cluster or level.

        Parameters
        ----------
        covariates
            Shape (rows, encoded columns).
        sample
            The rows, of which only those with weight count.
        """
        rows = np.arange(sample.size) if sample.weights is None else np.flatnonzero(sample.weights)
        rows = rows[:: -(-len(rows) // MOST_ROWS)]
        if covariates.shape[1] > min(len(rows) / 2, MOST_COLUMNS) or sample.splits_clusters or sample.summarised:
            return None
        centred = covariates[rows] - covariates[rows[0]]
        terms = np.column_stack([np.ones(len(rows)), centred / np.abs(centred).max(axis=0).clip(1e-300)])
        squares, directions = np.linalg.eigh(terms.T @ terms)
        kept = squares > 1e-10 * squares[-1]
        return StraightLines(rows, terms @ (directions[:, kept] / np.sqrt(squares[kept])))

    def curved_confounding(self, outcomes: Floats, are_risks: bool, ratios: Floats) -> Floats:
        """The root mean square of the curved part of Q, times that of g over g. The last axis, of rows, is removed.

        Parameters
        ----------
        outcomes
            The regression Q under one treatment.
        are_risks
            If so, Q is straight on the scale of log odds, as g is.
        ratios
            1 / g, where g is the chance of having that treatment and being observed.
        """
        outcomes, chances = outcomes[..., self.rows], _within_bounds(1 / ratios[..., self.rows].clip(1))
        if are_risks:
            outcomes = _within_bounds(outcomes)
            of_outcome = self._distance(logit(outcomes), slopes=outcomes * (1 - outcomes))
        else:
            of_outcome = self._distance(outcomes)
        return of_outcome * self._distance(logit(chances), slopes=1 - chances)

    def _distance(self, values: Floats, slopes: Floats | None = None) -> Floats:
        residuals = values - values @ self.basis @ self.basis.T
        if slopes is not None:
            residuals *= slopes
        return np.asarray(np.sqrt(np.vecdot(residuals, residuals) / len(self.rows)))


def _within_bounds(chances: Floats) -> Floats:
    return chances.clip(SMALLEST_CHANCE, 1 - SMALLEST_CHANCE)


def measure_curved_confounding(sample: Sample, covariates: Floats, plan: Plan, predictions: Predictions) -> None:
    """Keep it with the predictions, for each mean of giving everybody one level at a single step."""
    is_plain = len(sample.steps) == 1 and predictions.selection is None and predictions.population_ratio is None
    if not is_plain or (lines := StraightLines.of(covariates, sample)) is None:
        return
    for (policy, position, _), outcomes in predictions.outcomes.items():
        (given,), endpoint = plan.assignments[policy], plan.endpoints[position]
        is_static = given.kind == "set" and given.factor is None and np.ptp(given.values) == 0
        if is_static and not endpoint.is_modelled:
            staying = predictions.staying(policy, 0, position)
            ratios = predictions.treatment_ratios[policy, 0] / (1 if staying is None else staying)
            outcome = sample.at(endpoint).outcome
            low, high = outcome.bounds if outcome.kind == "binary" else (0, 1)
            found = lines.curved_confounding((outcomes[0] - low) / (high - low), outcome.kind == "binary", ratios[0])
            predictions.curved_confounding[policy, position] = float(found) * (high - low)
