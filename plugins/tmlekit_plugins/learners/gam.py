"""A generalised additive model with penalised splines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.learners.base import TunedLearner
from tmlekit_plugins.learners.ridge import best_ridge, falling_strengths, ridge_on_main_terms
from tmlekit_plugins.learners.views import Viewed, refuse_too_many, with_terms


@dataclass(frozen=True)
class Bends:
    """Natural cubic splines of one column: orthogonal to a line and to each other, the smoothest first."""

    column: int
    spline: Any

    @staticmethod
    def of(column: int, values: tk.Floats, knots: tk.Floats) -> "Bends":
        from scipy.interpolate import CubicSpline

        cardinal = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
        basis = cardinal(values)
        # Starting from a constant and a line, ever faster waves over the knots are made orthogonal in the data.
        waves = np.cos(np.pi * np.outer(np.linspace(0, 1, len(knots)), np.arange(len(knots))))
        waves[:, 1] = (knots - knots[0]) / (knots[-1] - knots[0])
        heights = waves @ np.linalg.pinv(np.linalg.qr(basis @ waves, mode="r"))
        return Bends(column, CubicSpline(knots, heights[:, 2:], bc_type="natural"))

    @property
    def roughness(self) -> tk.Floats:
        """The integral of a wave's squared second derivative grows as the fourth power of its frequency."""
        return (np.arange(2.0, len(self.spline.x)) / 2) ** 4

    def __call__(self, matrix: tk.Floats) -> tk.Floats:
        bends: tk.Floats = self.spline(matrix[:, self.column].clip(self.spline.x[0], self.spline.x[-1]))
        return bends


@dataclass(frozen=True)
class Splines:
    bends: Sequence[Bends]

    def __call__(self, features: tk.Features) -> tk.Features:
        return with_terms(features, *(bends(features.matrix) for bends in self.bends))


class GAM(TunedLearner):
    """Main terms plus a natural spline of each numeric column, with a penalty for each part chosen by held-out risk."""

    knots: int = pydantic.Field(default=8, ge=3, le=50)
    """For each column, at its quantiles; fewer if the terms would outnumber the rows."""

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        features = folded.task.features
        count = np.clip(1 + len(features) // max(1, features.matrix.shape[1]), 3, self.knots)
        quantiles = np.quantile(features.matrix, np.linspace(0, 1, count), axis=0, method="inverted_cdf")
        knots = {column: own for column, own in enumerate(map(np.unique, quantiles.T)) if len(own) > 2}
        refuse_too_many(features.matrix.shape[1] + sum(len(own) - 2 for own in knots.values()), features, "A gam")
        splines = Splines([Bends.of(column, features.matrix[:, column], own) for column, own in knots.items()])
        linear = ridge_on_main_terms(folded).penalty
        penalties = (
            np.concatenate([linear, *(strength * bends.roughness for bends in splines.bends)])
            for strength in falling_strengths(4.0 * len(features))
        )
        best = best_ridge(folded.with_features(splines(features)), penalties)
        return [Viewed(predictor, splines) for predictor in best.predictors]
