"""The functions of the covariates and the dose that the weights are made to balance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import tmlekit as tk
from tmlekit_plugins.learners.adaptive_basis.basis import Scaler
from tmlekit_plugins.learners.gam import Bends
from tmlekit_plugins.learners.views import owners

KNOTS = 5
LARGEST_FACTOR = 3.0  # in standard deviations, so that no product explodes on one row
PRODUCT_ROUGHNESS = 2.0  # as a multiple of the penalty on a single bend


def bends_of(matrix: tk.Floats, count: int) -> list[Bends]:
    """A spline, with up to ``count`` knots, of each column that has enough values."""
    quantiles = np.quantile(matrix, np.linspace(0, 1, count), axis=0, method="inverted_cdf")
    knots = enumerate(map(np.unique, quantiles.T))
    return [Bends.of(column, matrix[:, column], own) for column, own in knots if len(own) > 2]


@dataclass(frozen=True)
class CovariateTerms:
    """Each column, then splines of the columns, then products of pairs, as far as a limit on the terms allows."""

    scaler: Scaler
    bends: Sequence[Bends]
    left: tk.Indices
    right: tk.Indices
    with_treatment: tk.Mask  # for each product

    @staticmethod
    def of(features: tk.Features, max_terms: int) -> "CovariateTerms":
        scaler = Scaler(features.matrix)
        per_column = min(KNOTS - 2, max_terms // max(1, int((scaler.distinct > 2).sum())))
        bends = bends_of(scaler.standard(features.matrix).T.astype(float), per_column + 2)
        owner = owners(features)
        left, right = (owner[:, None] < owner).nonzero()
        columns = np.arange(len(owner))[features.treatment_columns]
        with_treatment = np.isin(left, columns) | np.isin(right, columns)
        room = max_terms - sum(len(own.roughness) for own in bends)
        kept = (len(left) <= room) | (with_treatment & (with_treatment.sum() <= max_terms))
        return CovariateTerms(scaler, bends, left[kept], right[kept], with_treatment[kept])

    @property
    def roughness(self) -> tk.Floats:
        """Each term's share of the penalty on curves, and 0 for a main term.

        Products with the treatment count as main terms, so that the observed rows are balanced within each arm.
        """
        main, products = np.zeros(len(self.scaler.centre)), np.where(self.with_treatment, 0, PRODUCT_ROUGHNESS)
        return np.concatenate([main, *(own.roughness for own in self.bends), products])

    def __call__(self, features: tk.Features) -> tk.Floats:
        standard = self.scaler.standard(features.matrix).T.astype(float)
        factors = np.where(self.scaler.distinct > 2, standard.clip(-LARGEST_FACTOR, LARGEST_FACTOR), standard)
        products = factors[:, self.left] * factors[:, self.right]
        return np.column_stack([standard, *(own(standard) for own in self.bends), products])


@dataclass(frozen=True)
class DoseTerms:
    """Terms for the log density ratio of a shift, which is linear in the residual if doses are normal.

    All are smooth in the dose, and in double precision, so that a tiny shift gives a ratio as near to 1.
    """

    scaler: Scaler  # of the covariates
    centre: tk.Floats  # of the residual, the dose and the expected dose
    spread: tk.Floats
    bends: Sequence[Bends]
    modifiers: int  # how many covariates multiply the residual

    @staticmethod
    def of(features: tk.Features, expected: tk.Floats, max_terms: int) -> "DoseTerms":
        doses = _doses(features, expected)
        centre, spread = doses.mean(axis=0), doses.std(axis=0)
        spread[spread <= 1e-9 * spread.max()] = np.inf
        covariates = features.without_treatment().matrix
        modifiers = covariates.shape[1] if covariates.shape[1] <= max_terms else 0
        return DoseTerms(Scaler(covariates), centre, spread, bends_of((doses - centre) / spread, KNOTS), modifiers)

    @property
    def roughness(self) -> tk.Floats:
        products = np.full(2 + self.modifiers, PRODUCT_ROUGHNESS)
        # A single 0: the residual is the one main term.
        lines = np.r_[0, np.ones(1 + len(self.scaler.centre))]
        return np.concatenate([lines, *(own.roughness for own in self.bends), products])

    def __call__(self, features: tk.Features, expected: tk.Floats) -> tk.Floats:
        doses = (_doses(features, expected) - self.centre) / self.spread
        covariates = self.scaler.standard(features.without_treatment().matrix).T.astype(float)
        residual, level = LARGEST_FACTOR * np.tanh(doses[:, [0, 2]].T / LARGEST_FACTOR)
        factors = covariates[:, : self.modifiers].clip(-LARGEST_FACTOR, LARGEST_FACTOR)
        products = residual[:, None] * np.column_stack([level, residual * level, factors])
        return np.column_stack([doses[:, :2], covariates, *(own(doses) for own in self.bends), products])


def _doses(features: tk.Features, expected: tk.Floats) -> tk.Floats:
    """The residual, the dose and the expected dose, shape (rows, 3)."""
    dose = features.matrix[:, features.treatment_columns][:, 0]
    return np.column_stack([dose - expected, dose, expected])
