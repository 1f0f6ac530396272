"""Choosing covariates before a fit, from the training rows alone."""

from dataclasses import replace
from operator import methodcaller
from typing import Literal

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.learners.base import target_columns, task_per_class
from tmlekit_plugins.learners.lasso import Lasso
from tmlekit_plugins.learners.views import fit_on_view, owners
from tmlekit_plugins.learners.wrappers import Wrapper
from tmlekit_plugins.numerics.linear import LinearPredictor

CRITICAL_Z = 1.645  # a two-sided p-value of 0.1
FEWEST = 2


class Screen(Wrapper):
    """A learner that sees the treatment and the covariates most related to the target, chosen in each fold."""

    method: Literal["correlation", "lasso"] = "correlation"
    """How the covariates are ranked."""
    keep: pydantic.PositiveInt | None = None
    """How many covariates; by default those with p < 0.1, or those that the lasso keeps, and at least two."""
    always: tuple[tk.Name, ...] = ()
    """Covariates that are never screened out."""

    @property
    def label(self) -> str:
        return f"{tk.name_of(self.learner)} screened by {self.method}"

    @property
    def supports(self) -> tk.Supports:
        inner = tk.Supports.of(self.learner)
        return replace(inner, covariates=(*inner.covariates, *self.always))

    def fit(self, task: tk.Task) -> tk.Predictor:
        view = methodcaller("select", {*self.supports.covariates, *self._chosen(task)})
        return fit_on_view(self.learner, view, task.as_one_fold())[0]

    def _chosen(self, task: tk.Task) -> list[tk.Name]:
        if task.features.matrix.shape[1] == 0:
            return []
        z_scores = _z_scores(task)
        evidence = _lasso_effects(task) if self.method == "lasso" else np.where(z_scores > CRITICAL_Z, z_scores, 0)
        # A covariate ranks as the best of its columns, the indicator of its gaps among them.
        ranked: dict[tk.Name, bool] = {}
        owner = owners(task.features)
        for column in np.lexsort([-z_scores, -evidence]):
            if not (variable := task.features.variables[owner[column]]).is_treatment:
                ranked.setdefault(variable.name if variable.gaps_of is None else variable.gaps_of, evidence[column] > 0)
        return list(ranked)[: self.keep or max(FEWEST, sum(ranked.values()))]


def _z_scores(task: tk.Task) -> tk.Floats:
    """Each column's weighted correlation with the target, or with its closest class, in standard errors."""
    shares = np.ones(len(task.target)) if task.weights is None else task.weights
    shares = shares / shares.sum()

    def standard(columns: tk.Floats) -> tk.Floats:
        centred = (columns - shares @ columns) * np.sqrt(shares)[:, None]
        scaled: tk.Floats = centred / np.where(np.ptp(columns, axis=0) > 0, np.linalg.norm(centred, axis=0), np.inf)
        return scaled

    correlations = standard(task.features.matrix).T @ standard(target_columns(task).reshape(len(shares), -1))
    z_scores: tk.Floats = np.abs(correlations).max(axis=1) / np.linalg.norm(shares)
    return z_scores


def _lasso_effects(task: tk.Task) -> tk.Floats:
    """The size of each column's standardised slope, summed over the classes."""
    slopes = np.zeros(task.features.matrix.shape[1])
    for own in task_per_class(task):
        if isinstance(fit := tk.fit_task(Lasso(), own), LinearPredictor):
            slopes += np.abs(fit.slopes)
    effects: tk.Floats = slopes * task.features.matrix.std(axis=0)
    return effects
