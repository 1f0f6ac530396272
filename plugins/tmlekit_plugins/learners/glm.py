"""Generalised linear models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.learners.base import EVERYTHING
from tmlekit_plugins.learners.views import fit_on_view, owners, refuse_too_many, with_terms
from tmlekit_plugins.numerics.log_linear import Family, fit_log_linear
from tmlekit_plugins.numerics.many_targets import fit_many
from tmlekit_plugins.numerics.newton import fit_glm


@dataclass(frozen=True)
class Products:
    """Main terms, and products of centred columns that belong to different variables."""

    centre: tk.Floats
    left: tk.Indices
    right: tk.Indices

    @staticmethod
    def of(features: tk.Features, only_treatment: bool) -> "Products":
        owner = owners(features)
        paired = owner[:, None] < owner
        if only_treatment:
            is_treatment = np.array([variable.is_treatment for variable in features.variables], dtype=bool)[owner]
            paired &= is_treatment[:, None] | is_treatment
        refuse_too_many(len(owner) + int(paired.sum()), features, "A glm with interactions")
        return Products(features.matrix.mean(axis=0), *paired.nonzero())

    def __call__(self, features: tk.Features) -> tk.Features:
        centred = features.matrix - self.centre
        return with_terms(features, centred[:, self.left] * centred[:, self.right])


class GLM(tk.Options):
    """Unpenalised least squares, logistic, multinomial, Poisson or gamma regression; by default on main terms."""

    formula: str | None = None
    """Terms such as ``a * age + bs(bmi, df=4) + log(`dose (mg)`)``; a dot stands for every column."""
    interactions: Literal["none", "treatment", "all"] = "none"
    """Add the products of the treatment with each covariate, or of all pairs."""
    family: Family | None = None
    """For counts or costs, a model of the log of the mean. By default the target's kind decides."""

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.formula is not None:
            if self.interactions != "none":
                raise ValueError("give a formula or `interactions`, not both")
            tk.FormulaTerms.check(self.formula)
        return self

    @property
    def label(self) -> str:
        return "glm" if self.family is None else f"{self.family} glm"

    @property
    def description(self) -> str:
        changed = [f"{name}: {value}" for name, value in self if value != GLM.model_fields[name].default]
        return f"glm ({'; '.join(changed)})" if changed else "glm"

    @property
    def supports(self) -> tk.Supports:
        supports = EVERYTHING if self.family is None else replace(EVERYTHING, kinds=frozenset({"continuous"}))
        if self.formula is None:
            return supports
        # Indicators of gaps and columns named by numbers can be recognised only once the table is encoded.
        names = [
            name for name in tk.FormulaTerms.columns_in(self.formula) if "_missing" not in name and not name.isdigit()
        ]
        return replace(supports, covariates=tuple(names))

    def fit(self, task: tk.Task) -> tk.Predictor:
        return self.fit_folds(task.as_one_fold())[0]

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        features = folded.task.features
        if self.formula is not None:
            return fit_on_view(GLM(family=self.family), tk.FormulaTerms.of(self.formula, features), folded)
        if self.interactions != "none":
            return fit_on_view(GLM(family=self.family), Products.of(features, self.interactions == "treatment"), folded)
        if self.family is not None:
            return fit_log_linear(folded, self.family)
        return fit_glm(features.matrix, folded)

    def fit_many(self, folded: tk.FoldedTask, targets: tk.Floats) -> Sequence[tk.Predictor] | None:
        """Least squares on main terms, for many targets at once. Any other model is left to be fitted one by one.

        Parameters
        ----------
        folded, targets
            As in ``tk.Learner``.
        """
        is_plain = self.formula is None and self.interactions == "none" and self.family is None
        return fit_many(folded, targets) if is_plain and folded.task.kind == "continuous" else None
