"""The one place that decides in what unit a quantity is shown."""

from __future__ import annotations

from dataclasses import replace
from math import floor, inf, isfinite, isnan, log10

from tmlekit._base.units import PERCENT, POINTS, RATIO, Unit
from tmlekit.estimands.equations import ScoreEquation
from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.inversions import OnLogits
from tmlekit.results.record import Record


def unit_of(result: Record, estimand: str | Formula) -> Unit:
    """The unit in which every part of a report shows an estimand.

    Risks and shares are in percent, and their differences in percentage points. ``Formula.in_unit`` states any other.

    Parameters
    ----------
    result
        Any result.
    estimand
        A label, or a formula of the result's means.

    Returns
    -------
    Unit
        Its name, and the factor on the estimate.
    """
    formula = result.quantity(estimand).formula if isinstance(estimand, str) else estimand
    if formula.unit is not None and formula.unit not in ("outcome", "time"):
        return PERCENT if formula.unit == "%" else Unit(formula.unit)
    if isinstance(formula.inversion, OnLogits):
        return PERCENT
    unit = _of_outcome(result) if formula.unit == "outcome" else _from_parts(result, formula)
    return POINTS if unit == PERCENT and formula.is_contrast else unit


def _from_parts(result: Record, formula: Formula) -> Unit:
    plan, sample = result.inference.plan, result.nuisance.sample
    if formula.log_scale:
        return RATIO if formula.is_contrast else Unit()
    if is_time(result, formula):
        if sample.times is None:
            return Unit("steps" if sample.roles.grid is None else "", is_of_outcome=True)
        return Unit(sample.times.unit or "", is_of_outcome=sample.times.unit is None)
    if formula.is_crossing:
        return Unit(is_of_outcome=True)
    if formula.operation == "mean":
        own = plan.endpoints[plan.means[formula.mean].endpoint].outcome
        if own is None:
            return _of_outcome(result)
        return PERCENT if own.kind == "binary" and own.bounds == (0, 1) else Unit()
    if isinstance(formula.equation, ScoreEquation) and formula.equation.link != "identity":
        return Unit("log odds" if formula.equation.link == "logit" else "log scale")
    # A larger multiple, such as 1000 times a risk, is a change of unit that only its author can name.
    is_linear = formula.operation == "sum" and all(abs(multiple) <= 1 for multiple in formula.coefficients)
    if sample.roles.survival and not formula.is_contrast:  # a sum of risks may be an area under their curve
        is_linear = False
    if not is_linear and not isinstance(formula.equation, ScoreEquation):
        return Unit()
    units = {unit_of(result, part) for part in formula.parts if list(part.means())}
    if units == {PERCENT, POINTS}:
        return PERCENT
    return units.pop() if len(units) == 1 and units != {RATIO} else Unit()


def _of_outcome(result: Record) -> Unit:
    return PERCENT if is_risk(result) else Unit(is_of_outcome=True)


def is_risk(result: Record) -> bool:
    """Whether the outcome's mean is the chance of an event."""
    outcome = result.nuisance.sample.outcome
    return outcome.kind == "binary" and outcome.bounds == (0, 1)


def is_time(result: Record, formula: Formula) -> bool:
    """Whether it is a restricted mean, a time lost, a quantile of the time, or a difference in any of them."""
    if not result.nuisance.sample.roles.survival:
        return False
    if formula.unit == "time" or formula.is_crossing or formula.is_difference_of_crossings:
        return True
    if formula.operation == "sum" and any(part.unit == "time" for part in formula.parts):
        return True
    plan = result.inference.plan
    is_area = any(plan.endpoints[plan.means[mean].endpoint].is_time_lost for mean in formula.means())
    return (is_area or any(part.constant for part in (formula, *formula.parts))) and formula.operation == "sum"


def named(unit: Unit, outcome_unit: str | None) -> Unit:
    """With the user's name for the outcome's unit, where that applies."""
    return replace(unit, name=outcome_unit) if unit.is_of_outcome and outcome_unit else unit


def rounded(unit: Unit, value: float, low: float, high: float) -> list[str]:
    """An estimate and its interval, all to the decimal place that the interval's width decides."""
    width = unit.factor * (high - low)
    if not 1e-4 < width < 1e12:
        return [unit.number(each) for each in (value, low, high)]
    return [f"{unit.factor * each:,.{max(0, 2 - floor(log10(width)))}f}" for each in (value, low, high)]


def estimate_in_words(result: Record, label: str) -> str:
    """An estimate with its unit and its interval, for a headline.

    Parameters
    ----------
    result, label
        A result, and one of its estimands.

    Returns
    -------
    str
        Such as "4.35 percentage points (95% confidence interval 1.20 to 7.50)".
    """
    found, unit = result[label], unit_of(result, label)
    value, low, high = rounded(unit, found.estimate, *found.ci)
    name = f"{100 * result.confidence_level:g}% confidence interval"
    if isnan(found.ci[0]):
        interval = "no interval can be given"
    elif found.ci[0] == -inf:
        interval = f"the {name} is unbounded" if found.ci[1] == inf else f"{name} {high} or less"
    else:
        interval = f"{name} {low} or more" if found.ci[1] == inf else f"{name} {low} to {high}"
    return f"{value + unit.suffix if isfinite(found.estimate) else 'not finite'} ({interval})"
