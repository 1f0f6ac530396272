"""The highly adaptive lasso."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice, product
from typing import Literal

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.learners.base import TunedLearner
from tmlekit_plugins.learners.lasso import Lasso
from tmlekit_plugins.learners.views import MOST_TERMS, fit_on_view, owners, refuse_too_many, with_terms

Factor = tuple[int, float]  # a column and a knot
Term = tuple[Factor, ...]


@dataclass(frozen=True)
class TensorBasis:
    """Main terms, and products of steps 1{x > knot} or of hinges max(x - knot, 0)."""

    terms: Sequence[Term]
    smoothness: int

    def __call__(self, features: tk.Features) -> tk.Features:
        columns = np.ones((len(self.terms), len(features)))
        for values, term in zip(columns, self.terms, strict=True):
            for column, knot in term:
                beyond = features.matrix[:, column] - knot
                values *= np.maximum(beyond, 0) if self.smoothness else beyond > 0
        return with_terms(features, columns.T)


class HAL(TunedLearner):
    """The highly adaptive lasso: a lasso on products of hinges or steps, with knots at quantiles."""

    smoothness: Literal[0, 1] = 1
    """0 for steps, 1 for hinges."""
    max_degree: int = pydantic.Field(default=2, ge=1, le=4)
    """How many columns a product may have."""
    knots: int = pydantic.Field(default=16, ge=1, le=MOST_TERMS)
    """For each column on its own; products get fewer."""
    max_terms: int = pydantic.Field(default=400, ge=1, le=MOST_TERMS)
    """Knots are thinned to keep within this; if that is not enough, only the treatment enters products."""

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        features = folded.task.features
        terms: list[Term] = []
        for degree in range(1, self.max_degree + 1):
            room = (self.max_terms - len(terms)) // (1 if degree == self.max_degree else 2)
            terms += self._finest_terms(features, degree, room)
        refuse_too_many(features.matrix.shape[1] + len(terms), features, "The highly adaptive lasso")
        return fit_on_view(Lasso(), TensorBasis(terms, self.smoothness), folded)

    def _finest_terms(self, features: tk.Features, degree: int, room: int) -> list[Term]:
        """The terms of one degree, on the finest grid of knots that fits in the room."""
        finest = max(1, self.knots // degree**2)
        counts = [finest >> halvings for halvings in range(finest.bit_length())]
        for only_treatment, count in product((False, True), counts):
            terms = list(islice(self._terms(features, degree, count, only_treatment), room + 1))
            if len(terms) <= room:
                return terms
        return []

    def _terms(self, features: tk.Features, degree: int, count: int, only_treatment: bool) -> Iterator[Term]:
        matrix, owner = features.matrix, owners(features)
        # A hinge at the minimum is the column itself. A step there would say little, so steps start higher.
        levels = np.arange(count) / count if self.smoothness else np.arange(1, count + 1) / (count + 1)
        quantiles = np.quantile(matrix, levels, axis=0, method="inverted_cdf")
        factors: dict[int, list[Factor]] = {}
        for column, (low, high) in enumerate(zip(matrix.min(axis=0), matrix.max(axis=0), strict=True)):
            knots = np.unique(np.where(quantiles[:, column] < high, quantiles[:, column], low))
            is_linear = self.smoothness or not ((matrix[:, column] > low) & (matrix[:, column] < high)).any()
            if low < high:
                factors[column] = [(column, k) for k in knots.tolist() if degree > 1 or k > low or not is_linear]
        groups: Iterator[tuple[int, ...]] = combinations(factors, degree)
        if only_treatment:
            treated = [column for column in range(len(owner))[features.treatment_columns] if column in factors]
            groups = ((column, *others) for column in treated for others in combinations(factors, degree - 1))
        for group in groups:
            if len(set(owner[list(group)])) == degree:
                yield from product(*(factors[column] for column in group))
