"""E-values (VanderWeele and Ding, 2017)."""

from __future__ import annotations

from math import exp, inf, isnan, log, nan, sqrt
from typing import NamedTuple

import numpy as np

from tmlekit._base.arrays import Bounds
from tmlekit._base.errors import OptionError
from tmlekit.inference.intervals import Estimate, wald_estimate
from tmlekit.results.comparisons import compared_means, is_fixed_level, locate
from tmlekit.results.record import Record

LOG_RISK_RATIO_PER_SD = 0.91


class EValue(NamedTuple):
    risk_ratio: float
    e_value: float  # to explain the estimate away
    e_value_ci: float  # to make the interval reach no effect; NaN without an interval
    approximate: bool = False  # the risk ratio was converted from a standardised difference


def e_value(risk_ratio: float, ci: Bounds | None = None) -> EValue:
    """RR + sqrt(RR (RR - 1)), for a risk ratio or its inverse, and for the end of its interval nearer to 1.

    Parameters
    ----------
    risk_ratio
        The estimate.
    ci
        The two ends of its interval, if it has one.

    Returns
    -------
    EValue
        The E-values of the estimate and of the interval's nearer end.

    Examples
    --------
    >>> import tmlekit as tk
    >>> found = tk.e_value(10.73, ci=(8.02, 14.36))
    >>> round(found.e_value, 2), round(found.e_value_ci, 2)
    (20.95, 15.52)
    """
    low, high = (risk_ratio, risk_ratio) if ci is None else ci
    if not 0 <= low <= risk_ratio <= high:
        raise OptionError(f"A risk ratio is zero or more and lies inside its interval, unlike {risk_ratio} in {ci}.")
    return EValue(risk_ratio, _strength(risk_ratio), nan if ci is None else _strength(min(max(1.0, low), high)))


def _strength(ratio: float) -> float:
    ratio = max(ratio, 1 / ratio) if ratio else inf
    return ratio + sqrt(ratio * (ratio - 1))


def e_value_of(result: Record, label: str | None) -> EValue:
    quantity, plan = locate(result, label)[1], result.inference.plan
    pair, own = compared_means(plan, quantity.formula), result[quantity.label]
    if pair is None or not all(is_fixed_level(plan, key.policy) for key in pair):
        raise OptionError(
            "An E-value needs a difference or ratio between two levels of a treatment that is given once."
        )
    if isnan(own.std_error):
        raise OptionError("An E-value needs an estimate that has an interval.")
    outcome = result.nuisance.sample.outcome
    if quantity.formula.operation == "ratio":
        if outcome.bounds[0] < 0:
            raise OptionError("An E-value of a ratio needs an outcome that is never negative. Use a difference.")
        return e_value(own.estimate, _around(own))
    if outcome.kind == "binary" or quantity.formula.operation == "odds_ratio":
        ratio = _risk_ratio(result, [part.mean for part in quantity.formula.parts])
        found = e_value(ratio.estimate, ratio.ci)
    else:
        scale = LOG_RISK_RATIO_PER_SD / _outcome_sd(result, pair[0].population)
        middle, low, high = (exp(min(scale * end, 700)) for end in (own.estimate, *_around(own)))
        found = e_value(middle, (low, high))._replace(approximate=True)
    # The estimand's own interval may reach no effect where that of the risk ratio just misses it.
    no_effect = 1 if own.log_scale else 0
    return found._replace(e_value_ci=1.0) if own.ci[0] <= no_effect <= own.ci[1] else found


def _around(estimate: Estimate) -> Bounds:
    """A percentile interval need not hold its estimate."""
    return min(estimate.ci[0], estimate.estimate), max(estimate.ci[1], estimate.estimate)


def _risk_ratio(result: Record, means: list[int]) -> Estimate:
    """The ratio of the two risks behind a difference or an odds ratio, by the delta method."""
    inference, outcome = result.inference, result.nuisance.sample.outcome
    reported = {quantity.formula.mean: position for position, quantity in enumerate(inference.plan.quantities)}
    if not reported.keys() >= set(means):
        raise OptionError("An E-value needs the risk in each arm, which fluctuation='single' does not estimate.")
    positions = [reported[mean] for mean in means]
    risks = inference.values[positions] - (outcome.bounds[0] if outcome.kind == "binary" else 0)
    tracks = inference.repeats[0].tracks
    if risks.min() <= 0 or any(tracks[mean].common_outcome == outcome.bounds[0] for mean in means):
        raise OptionError("An E-value needs events, and a risk above zero, in both arms.")
    gradient = np.array([1, -1]) / risks
    std_error = sqrt(max(gradient @ inference.covariance[np.ix_(positions, positions)] @ gradient, 0))
    freedom = float(inference.degrees_of_freedom[positions].min())
    value = log(risks[0] / risks[1])
    return wald_estimate(value, std_error, freedom, result.confidence_level, log_scale=True, has_null=True)


def _outcome_sd(result: Record, population: int) -> float:
    sample = result.nuisance.sample
    last, subgroup = sample.steps[-1], result.inference.plan.populations[population].subgroup
    weights = last.observed * (1.0 if sample.weights is None else sample.weights[last.rows])
    weights = weights if subgroup is None else weights * subgroup[last.rows]
    if np.ptp(last.outcome[weights > 0]) == 0:
        raise OptionError("An E-value needs an outcome that varies in the subgroup.")
    return sqrt(np.cov(last.outcome, aweights=weights))
