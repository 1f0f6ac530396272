"""A quotient has no usable interval if its denominator could be 0."""

from collections.abc import Iterator

import numpy as np

from tmlekit.data.sample import Sample
from tmlekit.engine.recursion import influence_values
from tmlekit.estimands.formulas import Formula
from tmlekit.inference.estimates import Inference, mean_values
from tmlekit.inference.units import Units

CLEAR = 3.0  # standard errors from 0; below this the quotient is far from normal


def unstable_quotients(sample: Sample, inference: Inference) -> Iterator[str]:
    """A warning for each quotient, at its last horizon, whose denominator is a contrast that is not clearly nonzero."""
    plan = inference.plan
    for label, formula in {quantity.label: quantity.formula for quantity in plan.quantities}.items():
        if formula.inversion is None and any(_may_be_zero(own, sample, inference) for own in _denominators(formula)):
            yield (
                f"{label} divides by an effect that lies within {CLEAR:g} standard errors of 0, so neither it nor its "
                "interval can be relied on. Report the two effects themselves."
            )


def _denominators(formula: Formula) -> Iterator[Formula]:
    """The contrasts that a formula divides by, at any depth."""
    if formula.operation == "quotient" and formula.parts[1].null_value == 0:
        yield formula.parts[1]
    for part in formula.parts:
        yield from _denominators(part)


def _may_be_zero(formula: Formula, sample: Sample, inference: Inference) -> bool:
    units, values, variances = Units(sample.size, sample.clusters, sample.strata), [], []
    for repeat in inference.repeats:
        value, gradient = formula.evaluate(mean_values(inference.plan, repeat.means))
        values.append(value)
        variances.append(units.covariance_of_mean(influence_values(gradient[None], repeat.means)).item())
    return bool(np.mean(values) ** 2 < CLEAR**2 * (np.mean(variances) + np.var(values)))
