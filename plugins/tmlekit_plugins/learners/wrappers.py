"""Wrappers that decide what another learner sees, or which one is used."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pydantic

import tmlekit as tk


@dataclass(frozen=True)
class OnSubset:
    predictor: tk.Predictor
    covariates: tuple[Any, ...]

    @property
    def report(self) -> tk.LearnerReport | None:
        return getattr(self.predictor, "report", None)

    def predict(self, features: tk.Features) -> tk.Floats:
        return self.predictor.predict(features.select(self.covariates))


class Subset(tk.Options):
    """A learner that sees only these covariates, and the treatment."""

    learner: tk.AnyLearner
    covariates: tuple[Any, ...]

    @property
    def label(self) -> str:
        return f"{tk.name_of(self.learner)} on {len(self.covariates)} covariates"

    @property
    def supports(self) -> tk.Supports:
        inner = tk.Supports.of(self.learner)
        return replace(inner, covariates=(*inner.covariates, *self.covariates))

    def fit(self, task: tk.Task) -> tk.Predictor:
        return self.fit_folds(task.as_one_fold())[0]

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        fit = tk.cross_fit(self.learner, folded.with_features(folded.task.features.select(self.covariates)))
        return [OnSubset(predictor, self.covariates) for predictor in fit.predictors]


class ByStep(tk.Options):
    """A learner for each time step; the last serves any later steps too."""

    learners: tuple[tk.AnyLearner, ...] = pydantic.Field(min_length=1)

    @property
    def supports(self) -> tk.Supports:
        return tk.Supports.of(*self.learners)

    def fit(self, task: tk.Task) -> tk.Predictor:
        return self.fit_folds(task.as_one_fold())[0]

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        return tk.cross_fit(self.learners[min(folded.task.step, len(self.learners) - 1)], folded).predictors
