"""Fitting a learner on a view of the features: some of them, or terms built from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import tmlekit as tk

View = Callable[[tk.Features], tk.Features]

MOST_TERMS = 5_000
MOST_CELLS = 500_000_000


@dataclass(frozen=True)
class Viewed:
    predictor: tk.Predictor
    view: View

    @property
    def report(self) -> tk.LearnerReport | None:
        return getattr(self.predictor, "report", None)

    def predict(self, features: tk.Features) -> tk.Floats:
        return self.predictor.predict(self.view(features))


@dataclass(frozen=True)
class ViewedWeights(Viewed):
    """The same for a predictor that gives weights."""

    predictor: Any

    def predict_weights(self, features: tk.Features) -> tk.Floats:
        weights: tk.Floats = self.predictor.predict_weights(self.view(features))
        return weights


def fit_on_view(learner: tk.Learner, view: View, folded: tk.FoldedTask) -> list[tk.Predictor]:
    """All folds share the view, so it must not have been chosen by looking at the target."""
    fit = tk.cross_fit(learner, folded.with_features(view(folded.task.features)))
    return [(ViewedWeights if hasattr(p, "predict_weights") else Viewed)(p, view) for p in fit.predictors]


def with_terms(features: tk.Features, *blocks: tk.Floats) -> tk.Features:
    """The features, followed by further columns."""
    matrix = np.column_stack([features.matrix, *blocks])
    terms = (tk.Variable(("term", column)) for column in range(features.matrix.shape[1], matrix.shape[1]))
    return replace(features, matrix=matrix, variables=(*features.variables, *terms))


def owners(features: tk.Features) -> tk.Indices:
    """For each column of the matrix, the position of its variable."""
    widths = np.array([variable.width for variable in features.variables], dtype=np.intp)
    return np.repeat(np.arange(len(widths)), widths)


def refuse_too_many(terms: int, features: tk.Features, cause: str) -> None:
    if terms > MOST_TERMS or terms * len(features) > MOST_CELLS:
        raise tk.OptionError(
            f"{cause} would make {terms:,} terms on {len(features):,} rows; the limits are {MOST_TERMS:,} terms and "
            f"{MOST_CELLS:,} cells. Give it fewer covariates, through `subset` or `screen`."
        )
