"""A MARS-like learner: a regression on the bends, steps and products that the data call for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

import tmlekit as tk
from tmlekit_plugins.learners.base import TunedLearner, class_by_class, standardised_target
from tmlekit_plugins.numerics.basis import Columns, Dictionary, Scaler, Singles, Term
from tmlekit_plugins.numerics.linear import mean_of
from tmlekit_plugins.numerics.losses import Risk, convex_weights
from tmlekit_plugins.numerics.stepwise import Model, Search

THRESHOLDS = (60, 22, 14, 9, 6, 4)  # of the chi-squared statistic that a term must reach
ROWS_PER_MAIN_TERM = 4


@dataclass(frozen=True)
class Expansion:
    scaler: Scaler
    fixed: tk.Indices
    terms: tuple[Term, ...]

    def design(self, matrix: tk.Floats) -> Singles:
        standard = self.scaler.standard(matrix)
        terms = Columns(self.scaler.trimmed(standard)).matrix(self.terms)
        return np.concatenate([np.ones((1, len(matrix)), dtype=np.float32), standard[self.fixed], terms])


@dataclass(frozen=True)
class BasisPredictor:
    expansion: Expansion
    coefficients: tk.Floats
    kind: tk.TargetKind

    def predict(self, features: tk.Features) -> tk.Floats:
        return mean_of(self.coefficients @ self.expansion.design(features.matrix), self.kind)


class AdaptiveBasis(TunedLearner):
    """Stepwise selection over hinges, steps, bumps, powers and their products, refitted without shrinkage.

    The treatment is always kept. How much a term must show to get in is chosen by held-out risk.
    """

    main_terms: Literal["auto", "all", "selected"] = "auto"
    """Whether every column keeps its straight line; by default if there are 4 rows, or events, for each."""
    interactions: bool = True

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        if folded.task.kind == "categorical":
            return class_by_class(self, folded)
        folded, centre, scale = standardised_target(folded)
        task, matrix = folded.task, folded.task.features.matrix
        scaler = Scaler(matrix)
        treatment = range(matrix.shape[1])[task.features.treatment_columns]
        fixed = np.array(range(matrix.shape[1]) if self._keeps_main_terms(task) else treatment, dtype=np.intp)
        dictionary = Dictionary(scaler, scaler.standard(matrix), treatment, self.interactions)
        base = Expansion(scaler, fixed, ()).design(matrix)
        weights = np.ones(len(matrix)) if task.weights is None else task.weights / task.weights.mean()

        def start(fold: int) -> Search:
            return Search(dictionary, base, folded.target(fold), weights * (folded.fold != fold), task.kind)

        searches = task.workers.map(start, range(folded.count))
        risk, rows = Risk(task), np.arange(len(matrix))
        path, held_out, risks = [], [], []
        for threshold in (np.inf, *THRESHOLDS):
            models = task.workers.map(lambda s, t=threshold: s.advance(t) if t < np.inf else s.model, searches)
            path.append(models)
            held_out.append(mean_of(np.array([model.linear for model in models])[folded.fold, rows], task.kind))
            risks.append(risk(held_out[-1]))
            if threshold <= 14 and risks[-1] > min(risks):
                break
        shares = convex_weights(np.array(held_out), risk)
        predictors = []
        for models in zip(*path, strict=True):
            terms, coefficients = _blend(models, shares, len(base))
            coefficients = scale * coefficients
            coefficients[0] += centre
            predictors.append(BasisPredictor(Expansion(scaler, fixed, terms), coefficients, task.kind))
        return predictors

    def _keeps_main_terms(self, task: tk.Task) -> bool:
        size, width = task.features.matrix.shape
        information = size if task.kind == "continuous" else min(task.target.sum(), size - task.target.sum())
        return self.main_terms == "all" or (self.main_terms == "auto" and information >= ROWS_PER_MAIN_TERM * width)


def _blend(models: Sequence[Model], shares: tk.Floats, fixed: int) -> tuple[tuple[Term, ...], tk.Floats]:
    """One regression equal to a weighted mean of several."""
    used = [(model, share) for model, share in zip(models, shares, strict=True) if share > 0]
    terms = tuple(dict.fromkeys(term for model, _ in used for term in model.terms))
    coefficients = np.zeros(fixed + len(terms))
    for model, share in used:
        coefficients[[*range(fixed), *(fixed + terms.index(term) for term in model.terms)]] += share * model.coefficients
    return terms, coefficients
