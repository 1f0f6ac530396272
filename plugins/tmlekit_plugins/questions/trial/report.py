"""What the summary and the report say of a trial."""

from collections.abc import Iterator
from math import isfinite
from typing import Any

import numpy as np

import tmlekit as tk

from . import NAME
from .allocation import Allocation

MOST_ESTIMANDS = 12


def section(result: tk.Record) -> tk.Section:
    """Who was analysed, the estimand, and what adjusting gained."""
    sample = result.nuisance.sample
    design, added = _design(result), sample.details[NAME]["added"]
    if added:
        design += f" The levels of {tk.in_words(added)} joined the covariates."
    return tk.Section(
        "Trial",
        [design, _numbers(sample), *_gain(result), _estimand(result)],
        methods=[design],
        assumptions=list(_assumptions(sample)),
        omits=["confounding", "balance"]
        if sample.lost or not sample.is_studied.all()
        else ["confounding", "balance", "overlap"],
    )


def _design(result: tk.Record) -> str:
    sample = result.nuisance.sample
    details = sample.details[NAME]
    are_clusters = sample.clusters is not None and Allocation.of(result.nuisance.fits[0]) is not None
    who, strata = "Clusters" if are_clusters else "Participants", tk.in_words(details["strata"])
    if details["is_minimised"]:
        return f"{who} were allocated by minimisation on {strata}."
    return f"{who} were randomised within strata of {strata}." if strata else f"{who} were randomised, without strata."


def _numbers(sample: tk.Sample) -> tk.SectionTable:
    arms = np.asarray(sample.received[0], dtype=np.intp)
    is_missing = np.zeros(sample.size, dtype=bool)
    if sample.times is None:
        for step in sample.steps:
            is_missing[step.rows[~step.observed]] = True
    else:
        is_missing = sample.times.ended_by(sample.endpoints[-1].horizon, tk.Ending.LOST)
    is_analysed = np.ones(sample.size, dtype=bool) if sample.weights is None else sample.weights > 0
    rows: list[list[Any]] = []
    for code, level in enumerate(sample.treatment.levels or ()):
        own = (arms == code) & sample.is_studied
        counts = [own.sum(), (own & ~is_missing).sum(), (own & is_analysed).sum()]
        clusters = [] if sample.clusters is None else [len(np.unique(sample.clusters[own]))]
        rows.append([str(level), *clusters, *counts])
    people = ["randomised", "observed", "analysed"]
    caption = "Participants by arm. Everybody in the table counts as randomised"
    if sample.times is not None:
        caption += ", and as observed unless lost before the last horizon"
    caption += ". Those without an outcome are analysed too." if is_missing.any() else "."
    columns = ["arm", *people] if sample.clusters is None else ["arm", "clusters", *people]
    return tk.SectionTable(columns, rows, caption, counts=people)


def _compared(result: tk.Record) -> list[str]:
    contrasts = [label for label in result if result.quantity(label).formula.is_contrast]
    return (contrasts or list(result))[:MOST_ESTIMANDS]


def _gain(result: tk.Record) -> Iterator[str | tk.SectionTable]:
    """The unadjusted estimates beside the adjusted, and how much larger a trial would need to be to match those."""
    try:
        unadjusted = result.unadjusted
    except tk.TmlekitError as error:
        yield str(error)
        return
    labels = _compared(result)
    rows: list[list[Any]] = [
        [label, analysis, found.estimate, found.std_error, *found.ci, _p_value(found.p_value)]
        for label in labels
        for analysis, found in (("adjusted", result[label]), ("unadjusted", unadjusted[label]))
    ]
    columns = ["estimand", "analysis", "estimate", "std_error", "ci_lower", "ci_upper", "p"]
    caption = "With and without the covariates. Both standard errors allow for the design."
    if any(result[label].log_scale for label in labels):
        caption += " That of a ratio is of its logarithm."
    yield tk.SectionTable(columns, rows, caption, unit_of="estimand")
    size = result.nuisance.sample.study_size
    for label in labels:
        if not result[label].std_error > 0 or not isfinite(unadjusted[label].std_error):
            continue
        gain = (unadjusted[label].std_error / result[label].std_error) ** 2 - 1
        if round(gain * size) > 0:
            yield f"For {label}, adjusting is worth about {gain * size:,.0f} more participants ({gain:.0%} more)."
        else:
            yield f"For {label}, adjusting gained no precision."


def _p_value(value: float) -> str:
    return "" if not isfinite(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def _estimand(result: tk.Record) -> tk.SectionTable:
    sample, plan = result.nuisance.sample, result.inference.plan
    roles, arms = sample.roles, tk.in_words(sample.treatment.levels or ())
    groups = [population.label for population in plan.populations if population.label]
    population = "Everybody who was randomised" if sample.is_studied.all() else "The target population"
    if groups:
        population += f"; and those with {tk.in_words(groups)}"
    if roles.weights is not None:
        population += f", weighted by {roles.weights}"
    measures = [plan.endpoints[key.endpoint].measure or str(roles.steps[-1].outcome) for key in plan.means]
    variable = tk.in_words(list(dict.fromkeys(measures)))
    events = "Treatment policy: arms are compared as assigned, whatever followed, unless an estimand says otherwise."
    if sample.times is not None:
        variable = (
            f"The time to {sample.times.event_in_words}, up to {sample.times.named(sample.endpoints[-1].horizon)}"
        )
    if any(step.competing is not None for step in roles.steps) or (
        sample.times is not None and (sample.times.ending == tk.Ending.COMPETING).any()
    ):
        events += " While alive: a competing event ends the time at risk, so risks are cumulative incidences."
    rows = [
        ["Population", population],
        ["Treatments", f"Assignment to the arms {arms} of {roles.treatments[0]}"],
        ["Variable", variable],
        ["Intercurrent events", events],
        ["Population-level summary", "; ".join(_summary(result, label) for label in _compared(result))],
    ]
    return tk.SectionTable(
        ["attribute", "definition"], rows, "The estimand, in the terms of ICH E9(R1)", is_folded=True
    )


def _summary(result: tk.Record, label: str) -> str:
    formula, plan, outcome = result.quantity(label).formula, result.inference.plan, result.nuisance.sample.outcome
    is_own = not any(plan.endpoints[plan.means[mean].endpoint].measure for mean in formula.means())
    means = "risks" if is_own and outcome.kind == "binary" and outcome.bounds == (0, 1) else "means"
    if formula.is_difference_of_means:
        return f"{label}, the marginal difference in {means}"
    kinds = {"ratio": f"the marginal ratio of {means}", "odds_ratio": "the marginal odds ratio"}
    is_of_means = not any(part.parts for part in formula.parts)
    return f"{label}, {kinds[formula.operation]}" if formula.operation in kinds and is_of_means else label


def _assumptions(sample: tk.Sample) -> Iterator[str]:
    others = "another's outcome" if sample.clusters is None else "the outcomes of another cluster"
    yield (
        "The analysis assumes that the arms were randomised as described, that the table holds everybody who was, "
        f"that the covariates were measured beforehand, and that nobody's arm affects {others}."
    )
    if sample.lost:
        yield "It assumes that outcomes are missing at random, given the arm and what was recorded."
    else:
        yield "It does not assume that the model of the outcome is right."
