"""Chooses the interval that each quantity is reported with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import inf, isfinite, sqrt

import numpy as np

from tmlekit._base.arrays import Bounds, Floats
from tmlekit.data.outcome import Outcome
from tmlekit.estimands.formulas import Formula
from tmlekit.inference import intervals
from tmlekit.inference.estimates import Inference
from tmlekit.inference.intervals import Estimate
from tmlekit.inference.inverted import inverted_estimate

MOST_CORRELATION = 0.5


@dataclass(frozen=True, eq=False)
class Reported:
    """A result's quantities, one at a time."""

    inference: Inference
    outcome: Outcome
    confidence_level: float

    def estimate(self, position: int, level: float | None = None) -> Estimate:
        """The first interval that applies: the variance estimator's own, an inverted test, Newcombe's, or Wald's."""
        inference = self.inference
        formula = inference.plan.quantities[position].formula
        value, std_error = float(inference.values[position]), sqrt(inference.covariance[position, position])
        freedom, interval = float(inference.degrees_of_freedom[position]), None
        if level is None and inference.intervals is not None and not np.isnan(inference.intervals[position]).any():
            interval = inference.intervals[position]
        level = level or self.confidence_level
        if (inverted := inverted_estimate(inference, position, level)) is not None:
            return inverted if interval is None else replace(inverted, ci=tuple(interval.tolist()), excluded=None)
        if interval is None and (hybrid := self._hybrid_interval(position)) is not None:
            ends = hybrid(intervals.quantile(level, freedom)).tolist()
            return Estimate(value, std_error, tuple(ends), intervals.p_value_of(hybrid, freedom), False, freedom)
        if interval is None and inference.within_bounds:
            interval = self._bounded_interval(formula, value, std_error, intervals.quantile(level, freedom))
        return intervals.wald_estimate(
            value,
            std_error,
            freedom,
            level,
            log_scale=formula.log_scale,
            has_null=formula.is_contrast,
            interval=interval,
        )

    def _hybrid_interval(self, position: int) -> Callable[[float], Floats] | None:
        """For a difference between two arms with few events: its interval, by the multiple of the error."""
        inference = self.inference
        if inference.newcombe is None or not inference.newcombe[position]:
            return None
        formulas = [quantity.formula for quantity in inference.plan.quantities]
        formula = formulas[position]
        if not inference.within_bounds or formula.coefficients != (1, -1):
            return None
        if not all(part in formulas and not part.is_contrast for part in formula.parts):
            return None
        sides = [formulas.index(part) for part in formula.parts]
        covariance, (bounds, other) = inference.covariance[np.ix_(sides, sides)], map(self._range, formula.parts)
        # The margins of two policies that mostly agree would not cancel as their errors do.
        are_apart = covariance[0, 1] < MOST_CORRELATION * sqrt(covariance.diagonal().prod())
        if not (are_apart and bounds == other and isfinite(bounds[1] - bounds[0])):
            return None
        return partial(intervals.hybrid_interval, inference.values[sides], covariance, bounds=bounds)

    def _bounded_interval(self, formula: Formula, value: float, std_error: float, multiple: float) -> Floats | None:
        bounds = self._range(formula)
        if not isfinite(bounds[1] - bounds[0]):
            return None
        find = intervals.score_interval if formula.operation == "mean" else intervals.clipped_interval
        return find(value, std_error, multiple, bounds)

    def _range(self, formula: Formula) -> Bounds:
        """The values that a mean, or a sum of multiples of means, can take."""
        plan = self.inference.plan
        if plan.is_plain_mean(formula):
            outcome = plan.endpoints[plan.means[formula.mean].endpoint].outcome or self.outcome
            return outcome.bounds if outcome.bounds_are_known else (-inf, inf)
        if formula.operation != "sum":
            return -inf, inf
        low = high = formula.constant
        for multiple, part in zip(formula.coefficients, formula.parts, strict=True):
            ends = sorted(multiple * end for end in self._range(part)) if multiple else [0.0, 0.0]
            low, high = low + ends[0], high + ends[1]
        return low, high
