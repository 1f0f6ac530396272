"""Equations in some means, whose roots a formula can stand for. Each is plain data, so a saved result holds it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from tmlekit._base.arrays import Floats

Scale = Literal["identity", "log", "logit"]

MOST_ITERATIONS = 200
SETTLED = 1e-10  # a step that moves no fitted value by more, on the link's scale, is the last
AT_LIMIT = 1e-9  # a risk this near to 0 or 1, or a mean this small beside the largest, is taken to be there
LONGEST_STEP = 1.0  # on the link's scale; within it, Newton's method cannot overshoot by much


@dataclass(frozen=True)
class ScoreEquation:
    """The coefficients b of link(mean) = terms b that solve  sum over means of  weight x terms x (mean - fitted) = 0.

    The link is applied to no mean, so a mean of 0 does no harm.
    """

    link: Scale
    """The scale on which the fit is linear."""
    terms: tuple[tuple[float, ...], ...]
    """By mean and term, with the intercept first."""
    weights: tuple[float, ...]
    """By mean."""

    def inverse_link(self, linear: Floats) -> Floats:
        """The means that go with values on the link's scale.

        Parameters
        ----------
        linear
            Any shape.
        """
        if self.link == "identity":
            return linear
        return np.asarray(np.exp(linear) if self.link == "log" else special.expit(linear))

    def solve(self, means: Floats) -> tuple[Floats, Floats]:
        """The coefficients, shape (terms,), and their derivatives in the means, shape (terms, means).

        Both are NaN for a coefficient that has no finite value, as when it rests only on risks of 0.

        Parameters
        ----------
        means
            Shape (means,).
        """
        terms, weights = np.array(self.terms), np.array(self.weights)
        # An orthonormal basis keeps the fit exact whatever the units and origins of the terms.
        basis, triangle = np.linalg.qr(terms)
        to_terms = np.linalg.inv(triangle)
        unit = 1.0 if self.link == "logit" else np.abs(means).max()
        coordinates, slopes = self._newton(basis, weights, means, unit)

        inside = slopes > 0
        information = (basis.T * weights * slopes) @ basis
        # The implicit function theorem. Means whose fit is at a limit have no say in what is still finite.
        derivatives = np.linalg.pinv(information, rtol=1e-13, hermitian=True) @ (basis.T * weights * inside)
        coefficients, derivatives = to_terms @ coordinates, to_terms @ derivatives
        undetermined = to_terms - to_terms @ np.linalg.pinv(basis[inside], rtol=1e-9) @ basis[inside]
        is_lost = np.linalg.norm(undetermined, axis=1) > 1e-6 * np.linalg.norm(to_terms, axis=1)
        coefficients[is_lost], derivatives[is_lost] = np.nan, np.nan
        return coefficients, derivatives

    def _newton(self, basis: Floats, weights: Floats, means: Floats, unit: float) -> tuple[Floats, Floats]:
        """Newton's method. Gives the coordinates, and each fitted mean's slope: 0 at a limit, or without a root."""
        if self.link == "identity":
            solution = np.linalg.solve((basis.T * weights) @ basis, basis.T @ (weights * means))
            return np.asarray(solution, dtype=float), np.ones(len(means))
        if not (np.isfinite(means).all() and unit > 0):
            return np.zeros(basis.shape[1]), np.zeros(len(means))
        means = np.where(np.abs(means) < AT_LIMIT * unit, 0.0, means)
        if self.link == "logit":
            means = np.where(np.abs(1 - means) < AT_LIMIT, 1.0, means)
        coordinates = basis.sum(axis=0) * np.log(unit)
        for _ in range(MOST_ITERATIONS):
            fitted = self.inverse_link(basis @ coordinates)
            slopes = fitted if self.link == "log" else fitted * (1 - fitted)
            inside = slopes > AT_LIMIT * unit
            information = (basis.T * weights * slopes * inside) @ basis
            step = np.linalg.pinv(information, rtol=1e-13, hermitian=True) @ (basis.T @ (weights * (means - fitted)))
            length = np.abs(basis @ step).max()
            coordinates = coordinates + step / max(length / LONGEST_STEP, 1.0)
            if length < SETTLED:
                return coordinates, slopes * inside
        return coordinates, np.zeros(len(means))
