"""Intervals that invert a test: all the values that it does not reject. Each is plain data, so a result saves it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import copysign, inf, nan, sqrt
from typing import Any, NamedTuple, TypeAlias

from scipy.special import expit, logit

from tmlekit._base.arrays import Bounds, Floats

AnyFormula: TypeAlias = Any  # a formula holds its inversion, so this module cannot import the class


class Moments(NamedTuple):
    """The estimates of some formulas, pooled over splits and imputations. Ratios are on the log scale."""

    values: Floats
    covariance: Floats
    degrees_of_freedom: Floats


MomentsOf = Callable[[Sequence[AnyFormula]], Moments]


class Accepted(NamedTuple):
    """The values that a test does not reject."""

    ends: Bounds
    excluded: Bounds | None = None  # a stretch between the ends that is rejected


class Inversion:
    """How a formula gets its interval from some others, whose errors are nearer to normal than its own."""

    def tested(self, formula: AnyFormula) -> Sequence[AnyFormula]:
        """The formulas whose ``Moments`` are needed."""
        return tuple(formula.parts)

    def accepted(self, formula: AnyFormula, moments_of: MomentsOf, multiple: float) -> Accepted:
        """The values that a test at this multiple of the standard error does not reject."""
        raise NotImplementedError

    def degrees_of_freedom(self, formula: AnyFormula, moments_of: MomentsOf) -> float | None:
        """Those of the test, if they are not the formula's own."""
        return None

    def statistic(self, formula: AnyFormula, moments_of: MomentsOf) -> float | None:
        """The test statistic of no effect. Without one, it is the multiple at which the interval reaches 0."""
        return None


@dataclass(frozen=True)
class Fieller(Inversion):
    """For a quotient N / D, all q with (N - q D)^2 <= multiple^2 Var(N - q D): Fieller's, or Anderson and Rubin's.

    It is valid however near D is to 0, and is unbounded exactly when the interval of D holds 0.
    """

    def accepted(self, formula: AnyFormula, moments_of: MomentsOf, multiple: float) -> Accepted:
        moments = moments_of(formula.parts)
        (top, bottom), margins = moments.values.tolist(), multiple**2 * moments.covariance
        # The condition is a q^2 - 2 b q + c <= 0.
        a, b, c = float(bottom**2 - margins[1, 1]), float(top * bottom - margins[0, 1]), float(top**2 - margins[0, 0])
        discriminant = b**2 - a * c
        if discriminant <= 0:
            return Accepted((b / a, b / a) if a > 0 else (-inf, inf))
        larger = b + copysign(sqrt(discriminant), b)  # in this form neither root loses its digits
        low, high = sorted([larger / a if a else copysign(inf, b), c / larger])
        return Accepted((low, high)) if a >= 0 else Accepted((-inf, inf), (low, high))

    def degrees_of_freedom(self, formula: AnyFormula, moments_of: MomentsOf) -> float:
        return float(moments_of(formula.parts).degrees_of_freedom[0])

    def statistic(self, formula: AnyFormula, moments_of: MomentsOf) -> float | None:
        moments = moments_of(formula.parts)
        error = sqrt(moments.covariance[0, 0])
        return float(moments.values[0]) / error if error > 0 else None


@dataclass(frozen=True)
class OnLogits(Inversion):
    """For a chance, Wald's test of its logit. Within half a standard error of 0 or 1, it is the test of the chance."""

    no_effect: float | None = None

    def tested(self, formula: AnyFormula) -> Sequence[AnyFormula]:
        return [replace(formula, is_contrast=False, inversion=None)]

    def accepted(self, formula: AnyFormula, moments_of: MomentsOf, multiple: float) -> Accepted:
        chance, error = self._with_error(formula, moments_of)
        if min(chance, 1 - chance) <= error / 2:
            return Accepted((max(chance - multiple * error, 0.0), min(chance + multiple * error, 1.0)))
        margin = multiple * error / (chance * (1 - chance))
        return Accepted((float(expit(logit(chance) - margin)), float(expit(logit(chance) + margin))))

    def statistic(self, formula: AnyFormula, moments_of: MomentsOf) -> float | None:
        chance, error = self._with_error(formula, moments_of)
        if self.no_effect is None or error == 0:
            return nan
        if min(chance, 1 - chance) <= error / 2:
            return (chance - self.no_effect) / error
        return float(logit(chance) - logit(self.no_effect)) * chance * (1 - chance) / error

    def _with_error(self, formula: AnyFormula, moments_of: MomentsOf) -> tuple[float, float]:
        moments = moments_of(self.tested(formula))
        return float(moments.values[0]), sqrt(moments.covariance[0, 0])
