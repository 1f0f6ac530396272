"""Treatment models that give weights in place of probabilities.

Targeting needs a model of treatment only for the weight it puts on each row: the density ratio, or Riesz representer.
A learner may estimate that weight itself, for instance as the one that balances the covariates.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit.data.features import Features
from tmlekit.learning.contract import LearnerReport, Task

SMALLEST_WEIGHT = 1e-12  # keeps every reciprocal finite


class WeightPredictor(Protocol):
    """What a propensity learner may return in place of a ``Predictor``. It may also have a ``report``."""

    def predict_weights(self, features: Features) -> Floats:
        """Each row's weight, which is finite and never negative.

        Parameters
        ----------
        features
            The rows, with the columns that the task had.

        Returns
        -------
        Floats
            For a treatment with levels, shape (rows, levels): the weight that the row would have at each level, an
            estimate of 1 / g. If ``task.is_shift``, shape (rows,): the density of the shifted dose over that of the
            natural one. If ``task.models`` is "observed", shape (rows,): 1 over the chance of staying observed.
        """


@dataclass(frozen=True, eq=False)
class DirectWeights:
    """A ``WeightPredictor`` that also gives the probabilities which its weights imply, for stacks and diagnostics."""

    predictor: WeightPredictor
    is_shift: bool
    is_observation: bool
    classes: int

    @staticmethod
    def of(predictor: WeightPredictor, task: Task) -> "DirectWeights":
        return DirectWeights(predictor, task.is_shift, task.models == "observed", task.classes)

    @property
    def report(self) -> LearnerReport | None:
        return getattr(self.predictor, "report", None)

    def predict_weights(self, features: Features) -> Floats:
        weights = np.asarray(self.predictor.predict_weights(features), dtype=float)
        rows = len(features)
        expected = (rows,) if self.is_shift or self.is_observation else (rows, self.classes or 2)
        if weights.shape != expected:
            raise ValueError(f"its weights have shape {weights.shape}, not {expected}")
        if not 0 <= weights.min() <= weights.max() < np.inf:
            raise ValueError(f"its weights run from {weights.min():g} to {weights.max():g}, and not within [0, inf)")
        return np.asarray(np.maximum(weights, SMALLEST_WEIGHT))

    def predict(self, features: Features) -> Floats:
        weights = self.predict_weights(features)
        if self.is_shift:
            return weights / (1 + weights)
        if self.is_observation:
            return np.asarray(np.minimum(1 / weights, 1))
        chances: Floats = 1 / weights / (1 / weights).sum(axis=1, keepdims=True)
        return chances if self.classes else chances[:, 1]
