"""Wrappers that decide what another learner sees, or which one is used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import Any, ClassVar

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.learners.views import fit_on_view


class Wrapper(tk.Options):
    """A learner built around one other."""

    learner: tk.AnyLearner
    """The learner inside."""

    @staticmethod
    def example_options() -> dict[str, Any]:
        return {"learner": "glm"}

    @property
    def supports(self) -> tk.Supports:
        return tk.Supports.of(self.learner)


class SharingWrapper(Wrapper):
    """A wrapper that chooses nothing from the target, so its learner may share work between folds."""

    def fit(self, task: tk.Task) -> tk.Predictor:
        return self.fit_folds(task.as_one_fold())[0]

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        return tk.cross_fit(self.learner, folded).predictors


class Subset(SharingWrapper):
    """A learner that sees only these covariates, and the treatment."""

    covariates: tuple[Any, ...]
    """The columns that it may see."""

    @staticmethod
    def example_options() -> dict[str, Any]:
        return {"learner": "glm", "covariates": ["x1", "x2"]}

    @property
    def label(self) -> str:
        return f"{tk.name_of(self.learner)} on {len(self.covariates)} covariates"

    @property
    def supports(self) -> tk.Supports:
        inner = tk.Supports.of(self.learner)
        return replace(inner, covariates=(*inner.covariates, *self.covariates))

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        return fit_on_view(self.learner, methodcaller("select", self.covariates), folded)


@dataclass(frozen=True)
class PerArm:
    treatment: tk.Variable
    predictors: Mapping[int, tk.Predictor]  # by position in the levels
    report: tk.LearnerReport

    def predict(self, features: tk.Features) -> tk.Floats:
        rows_by_arm = _rows_by_arm(features, self.treatment)
        for arm in rows_by_arm.keys() - self.predictors.keys():
            raise tk.DataError(
                f"Too few rows have {self.treatment.name!r} = {(self.treatment.levels or ())[arm]!r} for `by_arm` to "
                "fit that arm in every fold. Use a learner that pools the arms."
            )
        parts = [self.predictors[arm].predict(features.take(rows)) for arm, rows in rows_by_arm.items()]
        return np.concatenate(parts)[np.concatenate(list(rows_by_arm.values())).argsort()]


class ByArm(SharingWrapper):
    """A separate fit for each arm. A model that does not see the treatment is fitted once."""

    @property
    def label(self) -> str:
        return f"{tk.name_of(self.learner)} by arm"

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        features = folded.task.features
        # At a step without a treatment of its own, the latest one is still in force.
        treatments = [variable for variable in features.variables if variable.is_treatment]
        if not treatments or isinstance(folded.task.models, tk.Treatment):
            return super().fit_folds(folded)
        treatment = treatments[-1]
        if treatment.levels is None:
            raise tk.OptionError(f"`by_arm` needs a treatment with arms, but {treatment.name!r} is a dose.")
        fits = {}
        for arm, rows in _rows_by_arm(features, treatment).items():
            if folded.count == 1 or np.ptp(folded.fold[rows]) > 0:
                fits[arm] = tk.cross_fit(self.learner, folded.take(rows))
        report = tk.LearnerReport(
            [
                {**row, "learner": f"{row.get('learner', '')} in arm {treatment.levels[arm]}"}
                for arm, fit in fits.items()
                for row in fit.report.candidates
            ],
            [warning for fit in fits.values() for warning in fit.report.warnings],
        )
        return [
            PerArm(treatment, {arm: fit.predictors[fold] for arm, fit in fits.items()}, report)
            for fold in range(folded.count)
        ]


def _rows_by_arm(features: tk.Features, treatment: tk.Variable) -> dict[int, tk.Indices]:
    arms = features.values_of(treatment)
    return {int(arm): (arms == arm).nonzero()[0] for arm in np.unique(arms)}


class ByStep(tk.Options):
    """A learner for each time step; the last serves any later steps too."""

    learners: tuple[tk.AnyLearner, ...] = pydantic.Field(min_length=1)
    """One for each time step."""

    pools_steps: ClassVar[bool] = False

    @staticmethod
    def example_options() -> dict[str, Any]:
        return {"learners": ["glm", "mean"]}

    @property
    def supports(self) -> tk.Supports:
        return tk.Supports.of(*self.learners)

    def fit(self, task: tk.Task) -> tk.Predictor:
        return self.fit_folds(task.as_one_fold())[0]

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        return tk.cross_fit(self.learners[min(folded.task.step, len(self.learners) - 1)], folded).predictors
