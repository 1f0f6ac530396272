"""The lasso and the elastic net."""

from collections.abc import Sequence

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.learners.base import TunedLearner, class_by_class, standardised_target
from tmlekit_plugins.numerics.elastic_net import best_on_path
from tmlekit_plugins.numerics.linear import Standardised


class Lasso(TunedLearner):
    """An elastic-net path on standardised main terms. The treatment is not penalised."""

    l1_ratio: float = pydantic.Field(default=1.0, ge=0, le=1)
    """1 for the lasso, 0 for ridge."""
    penalty: pydantic.PositiveFloat | None = None
    """A fixed penalty, with a continuous target in standard units; by default, the one with the least held-out risk."""
    path_length: int = pydantic.Field(default=25, ge=2)
    """How many penalties are tried."""

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        if folded.task.kind == "categorical":
            return class_by_class(self, folded)
        features = folded.task.features
        design = Standardised(features.matrix)
        penalised = np.ones(design.width)
        penalised[0] = 0
        penalised[1:][features.treatment_columns] = 0
        standard, centre, scale = standardised_target(folded)
        coefficients = scale * best_on_path(design, standard, penalised, self.l1_ratio, self.path_length, self.penalty)
        coefficients[:, 0] += centre
        return design.predictors(coefficients, folded.task.kind)
