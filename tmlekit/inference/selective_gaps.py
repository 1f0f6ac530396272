"""Tests whether an outcome's gaps depend on a column that their model does not see."""

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit.engine.nuisance import Fit
from tmlekit.inference.units import Units

CLEAR = 3.0  # standard errors


def gaps_depend_on(fit: Fit, endpoint: int, values: Floats) -> bool:
    """Whether some values clearly tell who lacks an outcome, beyond what the treatment and the covariates tell.

    It is a score test, in each arm: given the modelled chance of being observed, the values should tell no more.

    Parameters
    ----------
    fit
        The models, of one step.
    endpoint
        The outcome's position among the plan's endpoints.
    values
        Shape (rows,), with NaN in their own gaps.
    """
    sample, predictions = fit.sample, fit.predictions
    observed = sample.at(fit.plan.endpoints[endpoint]).steps[0].observed
    if observed.all():
        return False
    units = Units(sample.size, sample.clusters, sample.strata)
    for policy, (assignment, *_) in enumerate(fit.plan.assignments):
        chances = predictions.own_observation.get((policy, endpoint), predictions.observation.get((policy, 0)))
        rows = assignment.follows & ~np.isnan(values)
        if chances is None or not rows.any() or not (np.ptp(observed[rows] * 1) and np.ptp(values[rows])):
            continue
        # The modelled chance is of all rows, so it is fitted afresh to those whose values are known.
        terms = np.column_stack([np.ones(rows.sum()), chances[0][rows]])
        both = np.column_stack([observed[rows], values[rows]])
        scores = np.zeros(sample.size)
        scores[rows] = (both - terms @ np.linalg.lstsq(terms, both)[0]).prod(axis=1)
        if scores.mean() ** 2 > CLEAR**2 * units.covariance_of_mean((scores - scores.mean())[:, None]).item():
            return True
    return False
