"""A quotient, such as the share mediated, has no usable interval if its denominator could be 0."""

from collections.abc import Iterator

import numpy as np

from tmlekit.data.sample import Sample
from tmlekit.engine.recursion import influence_values
from tmlekit.inference.estimates import Inference, mean_values
from tmlekit.inference.units import Units

CLEAR = 3.0  # standard errors from 0; below this the quotient is far from normal


def unstable_quotients(sample: Sample, inference: Inference) -> Iterator[str]:
    """A warning for each quotient, at its last horizon, whose denominator is a contrast that is not clearly nonzero."""
    plan = inference.plan
    for label, formula in {quantity.label: quantity.formula for quantity in plan.quantities}.items():
        if formula.operation != "quotient" or formula.parts[1].null_value != 0:
            continue
        units, values, variances = Units(sample.size, sample.clusters, sample.strata), [], []
        for repeat in inference.repeats:
            value, gradient = formula.parts[1].evaluate(mean_values(plan, repeat.means))
            values.append(value)
            variances.append(units.covariance_of_mean(influence_values(gradient[None], repeat.means)).item())
        if np.mean(values) ** 2 < CLEAR**2 * (np.mean(variances) + np.var(values)):
            yield (
                f"{label} divides by an effect that lies within {CLEAR:g} standard errors of 0, so neither it nor its "
                "interval can be relied on. Report the two effects themselves."
            )
