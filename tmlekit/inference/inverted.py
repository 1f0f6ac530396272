"""The estimate of a formula whose interval inverts a test."""

from collections.abc import Sequence
from math import nan, sqrt

import numpy as np
from scipy import special

from tmlekit._base.arrays import Floats
from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.inversions import Moments
from tmlekit.inference.estimates import Inference
from tmlekit.inference.intervals import Estimate, p_value_of, quantile


def inverted_estimate(inference: Inference, position: int, level: float) -> Estimate | None:
    """The estimate of a quantity, if its formula has an inversion and all that it tests has a variance."""
    formula, tested = inference.plan.quantities[position].formula, inference.tested
    if (inversion := formula.inversion) is None or tested is None:
        return None
    places = {quantity.formula: place for place, quantity in enumerate(tested.plan.quantities)}

    def moments_of(formulas: Sequence[Formula]) -> Moments:
        at = [places[own] for own in formulas]
        return Moments(tested.values[at], tested.covariance[np.ix_(at, at)], tested.degrees_of_freedom[at])

    def ends(multiple: float) -> Floats:
        return np.array(inversion.accepted(formula, moments_of, multiple).ends)

    if np.isnan(moments_of(inversion.tested(formula)).covariance).all():
        return None
    freedom = inversion.degrees_of_freedom(formula, moments_of) or float(inference.degrees_of_freedom[position])
    p_value = nan
    if formula.is_contrast:
        statistic = inversion.statistic(formula, moments_of)
        p_value = p_value_of(ends, freedom) if statistic is None else 2 * float(special.stdtr(freedom, -abs(statistic)))
    accepted = inversion.accepted(formula, moments_of, quantile(level, freedom))
    value, std_error = float(inference.values[position]), sqrt(inference.covariance[position, position])
    return Estimate(value, std_error, accepted.ends, p_value, False, freedom, accepted.excluded)
