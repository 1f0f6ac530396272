"""A propensity learner that gives weights, not probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.learners.balancing.riesz import fit_odds, odds_of
from tmlekit_plugins.learners.balancing.terms import CovariateTerms, DoseTerms
from tmlekit_plugins.learners.base import TunedLearner
from tmlekit_plugins.numerics.linear import LinearPredictor


@dataclass(frozen=True)
class GroupWeights:
    """A row stands for itself, and for as many rows outside its group as the odds say."""

    terms: CovariateTerms
    log_odds: Sequence[LinearPredictor]  # for each level, or for the observed rows alone

    def predict_weights(self, features: tk.Features) -> tk.Floats:
        terms = self.terms(features)
        weights = [1 + odds_of(own.predict_matrix(terms)) for own in self.log_odds]
        return weights[0] if len(weights) == 1 else np.column_stack(weights)


@dataclass(frozen=True)
class ShiftWeights:
    """The odds that make the natural doses resemble the shifted ones are the density ratio."""

    terms: DoseTerms
    expected_dose: tk.Predictor
    log_odds: LinearPredictor

    def predict_weights(self, features: tk.Features) -> tk.Floats:
        expected = self.expected_dose.predict(features.without_treatment())
        return odds_of(self.log_odds.predict_matrix(self.terms(features, expected)))


class Balancing(TunedLearner):
    """A Riesz regression: weights that balance the covariates, their splines and their products.

    How closely they balance is chosen by the held-out Riesz loss, which is the squared error of the weights.
    """

    max_terms: pydantic.NonNegativeInt = 80
    """Terms beyond the main ones. Products are the first to be left out."""
    dose_learner: tk.AnyLearner = pydantic.Field(default="adaptive_basis", validate_default=True)
    """For a dose, the regression on the covariates whose residual is balanced."""

    description: ClassVar[str] = "a Riesz regression that balances the covariates"

    @property
    def supports(self) -> tk.Supports:
        return replace(tk.Supports.of(self.dose_learner), kinds=tk.ALL_KINDS)

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[Any]:
        task = folded.task
        if task.kind == "continuous":
            return tk.cross_fit(self.dose_learner, folded).predictors
        if task.is_shift:
            return self._fit_shift(folded)
        if task.kind == "categorical":
            groups = [(task.target == level).astype(float) for level in range(task.classes)]
        else:
            groups = [task.target] if task.models == "observed" else [1 - task.target, task.target]
        terms = CovariateTerms.of(task.features, self.max_terms)
        matrix = terms(task.features)
        by_group = task.workers.map(lambda group: fit_odds(matrix, terms.roughness, group, folded), groups)
        return [GroupWeights(terms, log_odds) for log_odds in zip(*by_group, strict=True)]

    def _fit_shift(self, folded: tk.FoldedTask) -> list[ShiftWeights]:
        features, is_natural = folded.task.features, 1 - folded.task.target
        natural = folded.take(is_natural.nonzero()[0])
        dose = natural.task.features.matrix[:, features.treatment_columns][:, 0]
        task = replace(natural.task, features=natural.task.features.without_treatment(), target=dose, kind="continuous")
        regression = tk.cross_fit(self.dose_learner, replace(natural, task=task, targets=dose[None]))
        expected = regression.predict_by_fold(features.without_treatment(), folded.fold)[0]
        terms = DoseTerms.of(features, expected, self.max_terms)
        log_odds = fit_odds(terms(features, expected), terms.roughness, is_natural, folded)
        return [ShiftWeights(terms, *fitted) for fitted in zip(regression.predictors, log_odds, strict=True)]
