"""A report's title, each estimate in words, and the assumptions."""

from __future__ import annotations

from collections.abc import Sequence
from math import isfinite, isnan
from typing import Any

from tmlekit._base.formats import in_words
from tmlekit.estimands.plan import MeanKey
from tmlekit.results.comparisons import compared_means
from tmlekit.results.record import Record
from tmlekit.results.report.wording import Wording
from tmlekit.results.units import is_risk, is_time, rounded


def title(result: Record) -> str:
    roles, times = result.nuisance.sample.roles, result.nuisance.sample.times
    if times is not None:
        return f"Effect of {roles.treatments[0]} on the time to {times.event_in_words}"
    return f"Effect of {_span(roles.treatments)} on {_span([s.outcome for s in roles.steps if s.outcome is not None])}"


def _span(names: Sequence[Any]) -> str:
    return in_words(names) if len(names) <= 2 else f"{names[0]} … {names[-1]}"


def finding(wording: Wording, label: str) -> str:
    """One estimate in plain words."""
    result, unit = wording.shown, wording.unit_of(label)
    quantity, found, plan = result.quantity(label), result[label], result.inference.plan
    formula, null, pair = quantity.formula, quantity.formula.null_value, compared_means(plan, quantity.formula)
    if not isfinite(found.estimate):
        return f"The data give no finite estimate of {label}."
    value, low, high = rounded(unit, found.estimate, *found.ci)
    interval = f"{wording.interval} {low} to {high}"
    if plan.is_plain_mean(formula) and not plan.endpoints[plan.means[formula.mean].endpoint].measure:
        key = plan.means[formula.mean]
        text = f"With {_policy(result, key)}, {_measure(wording, key)} is estimated at {value}{unit.suffix}"
    elif is_time(result, formula) and formula.coefficients == (1, -1) and not formula.is_difference_of_crossings:
        first, second = (_policy(result, plan.means[next(part.means())]) for part in formula.parts)
        area = "restricted mean time free of" if formula.parts[0].constant else "mean time lost to"
        text = f"With {first} rather than {second}, the {area} the event differs by {value}"
        text += f"{unit.suffix or ' units of time'}, up to {wording.horizon(quantity.horizon)}"
    elif pair is None:
        text = f"The estimate of {label} is {value}{unit.suffix}"
    else:
        change = f"{value} times as high"
        if not formula.log_scale:
            direction = "lower" if found.estimate < 0 else "higher"
            change = f"{value.removeprefix('-')}{unit.suffix} {direction}"
            interval = f"difference {value}, {interval}" if found.estimate < 0 else interval
        measure = _measure(wording, pair[0], odds=formula.operation == "odds_ratio")
        verb = "are" if formula.operation == "odds_ratio" else "is"
        policies = f"{_policy(result, pair[0])} rather than {_policy(result, pair[1])}"
        text = f"With {policies}, {measure} {verb} estimated to be {change}"
    sentences = [f"{text} ({'no interval can be given' if isnan(found.std_error) else interval})."]
    if null is not None and found.ci[0] <= null <= found.ci[1]:
        sentences.append("The data are compatible with no effect.")
    if wording.competing:
        sentences.append(competing_note(wording, label))
    return " ".join(sentences)


def competing_note(wording: Wording, label: str) -> str:
    """How a competing event enters an estimand."""
    if is_time(wording.shown, wording.shown.quantity(label).formula):
        return f"Time after {wording.competing} counts as free of the event, so this is not time free of both."
    return f"Those who first have {wording.competing} count as never having the event."


def _measure(wording: Wording, key: MeanKey, odds: bool = False) -> str:
    result = wording.shown
    sample, among = result.nuisance.sample, result.inference.plan.populations[key.population].label
    event = str(sample.roles.steps[-1].outcome)
    if sample.roles.survival:
        event = f"the event by {wording.horizon(result.inference.plan.endpoints[key.endpoint].horizon)}"
    if sample.event is not None:
        event += f" = {sample.event}"
    if among:
        event += f" among rows with {among}"
    if odds:
        return f"the odds of {event}"
    return f"the {'risk' if is_risk(result) else 'mean'} of {event}"


def _policy(result: Record, key: MeanKey) -> str:
    sample, plan = result.nuisance.sample, result.inference.plan
    name, steps = plan.policies[key.policy], [a for a in plan.assignments[key.policy] if a.kind != "natural"]
    if not steps:
        return "treatment as it was given"
    codes = {end for step in steps for end in (step.values.min(), step.values.max())}
    if len(codes) > 1 or any(step.kind != "set" for step in steps):
        return f"the policy “{name}”"
    level = (sample.treatment.levels or ())[int(codes.pop())]
    return f"treatment {level} at every step" if len(steps) > 1 else f"{sample.roles.treatments[0]} = {level}"


def assumptions(result: Record) -> str:
    if own := [sentence for section in result.sections for sentence in section.assumptions]:
        return " ".join(own)
    when = " measured before each step" if len(result.nuisance.sample.roles.treatments) > 1 else ""
    return (
        f"A causal reading assumes that the covariates{when} hold all confounders, "
        "that every kind of row could have received the treatments compared, and that no row's treatment affects "
        "another's outcome. The data can speak only to the second."
    )
