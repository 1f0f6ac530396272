"""Predictions at a dose that is very near the one received.

A model with steps in the dose, such as a tree, says that a small shift changes nothing, except in the rare row that
crosses a step. Most tables have no such row, and would lose the part of the effect that the steps hold.
"""

from dataclasses import dataclass, replace

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit.data.features import Features
from tmlekit.learning.contract import Predictor
from tmlekit.learning.crossfit import CrossFit

REACH = 0.1  # in standard deviations of the dose
COMMON = 10  # rows on one dose; whole groups of rows cross a step at once if doses are this coarse


@dataclass(frozen=True, eq=False)
class _Interpolated:
    """Within ``reach`` of a row's own dose, the parabola through the predictions there and that far to each side."""

    predictor: Predictor
    received: Floats  # for each row of the table
    reach: Floats  # the same; it keeps within the observed doses, outside which a model may be undefined
    common: Floats
    is_share: bool

    def predict(self, features: Features) -> Floats:
        predicted = np.array(self.predictor.predict(features), dtype=float)
        given, received, reach = _dose(features), self.received[features.rows], self.reach[features.rows]
        near = np.flatnonzero((given != received) & (np.abs(given - received) < reach))
        if not len(near := near[~np.isin(given[near], self.common)]):
            return predicted
        rows, own, reach = features.take(near), received[near], reach[near]
        below, at, above = (self.predictor.predict(rows.with_treatment(own + side * reach)) for side in (-1, 0, 1))
        share = (given[near] - own) / reach
        parabola = at + share * (above - below) / 2 + share**2 * (above - 2 * at + below) / 2
        predicted[near] = parabola.clip(0, 1) if self.is_share else parabola
        return predicted


def smooth_over_small_moves(model: CrossFit, features: Features) -> CrossFit:
    """The model, made continuous around each row's dose. ``features`` holds all the rows at risk, as they are."""
    dose = _dose(features)
    received, reach = np.zeros((2, features.rows.max() + 1))
    received[features.rows] = dose
    reach[features.rows] = np.minimum(dose - dose.min(), dose.max() - dose).clip(max=REACH * dose.std())
    values, counts = np.unique(dose, return_counts=True)
    common, is_share = values[counts >= COMMON], model.folded.task.kind != "continuous"
    smoothed: list[Predictor] = [_Interpolated(own, received, reach, common, is_share) for own in model.predictors]
    return replace(model, predictors=smoothed)


def _dose(features: Features) -> Floats:
    return features.matrix[:, features.treatment_columns][:, 0]
