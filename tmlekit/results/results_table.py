"""The table of results that a paper prints: the outcome in each arm, and the effect before and after adjusting."""

from collections.abc import Mapping
from math import isnan

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Mask
from tmlekit._base.disclosure import FEWEST_PEOPLE, Private, is_few
from tmlekit._base.errors import DataError
from tmlekit._base.formats import number
from tmlekit._base.units import Unit
from tmlekit.data.sample import Sample
from tmlekit.data.statuses import Ending
from tmlekit.inference.intervals import Estimate
from tmlekit.results.record import Record
from tmlekit.results.report.wording import Wording
from tmlekit.results.units import rounded

SMALLEST_P = 0.001


def results_table(results: Mapping[str, Record], include_rows: bool, apart: tuple[str, ...] = ()) -> pd.DataFrame:
    """A line for each outcome and estimand. Those ``apart`` come last, and are marked."""
    names = sorted(results, key=lambda name: name in apart)
    lines = [
        {"Outcome": f"{name} (control outcome)" if name in apart else name} | line
        for name in names
        for line in _lines(results[name], include_rows)
    ]
    table = pd.DataFrame(lines).fillna("")
    table = table.loc[:, (table != "").any()]
    table.attrs["note"] = (
        "Each arm shows its events over the people whose outcome is known, or their mean (SD) and number, without "
        "weights. For an event over time, they are the events by the last horizon over all who started. The p-values "
        "are of the adjusted estimates, and are not corrected for each other."
    )
    return table


def outcome_name(result: Record) -> str:
    """What a lone result's outcome is called."""
    sample = result.nuisance.sample
    return str(sample.roles.steps[-1].outcome) if sample.times is None else sample.times.event_in_words


def _lines(result: Record, include_rows: bool) -> list[dict[str, str]]:
    wording, sample, plan = Wording(result), result.nuisance.sample, result.inference.plan
    try:
        unadjusted = result.unadjusted
    except DataError:  # as for a rule that is made from the models
        unadjusted = {}
    interval, lines = f"({100 * result.confidence_level:g}% CI)", []
    for label, found in result.estimates.items():
        quantity, unit = result.quantity(label), wording.unit_of(label)
        subgroup = plan.populations[plan.means[next(quantity.formula.means())].population].subgroup
        when = f" by {wording.horizon(quantity.horizon)}" if sample.roles.survival else ""
        lines.append(
            {
                "Estimand": label + when,
                **_arms(sample, subgroup, include_rows),
                "Unit": unit.name,
                f"Unadjusted {interval}": _with_interval(unadjusted[label], unit) if label in unadjusted else "",
                f"Adjusted {interval}": _with_interval(found, unit),
                "p": _p_value(found.p_value),
            }
        )
    return lines


def _arms(sample: Sample, subgroup: Mask | None, include_rows: bool) -> dict[str, str]:
    """By the first treatment that was received; for a dose, everybody."""
    outcomes = _outcomes(sample)
    counted = ~np.isnan(outcomes) & (True if sample.weights is None else sample.weights > 0)
    counted &= True if subgroup is None else subgroup
    name, received = sample.roles.treatments[0], np.asarray(sample.received[0])
    arms = {f"{name} = {level}": received == code for code, level in enumerate(sample.treatment.levels or ())}
    return {
        heading: _described(outcomes[counted & members], sample, include_rows)
        for heading, members in (arms or {"All": counted}).items()
    }


def _outcomes(sample: Sample) -> Floats:
    """Each row's outcome, or NaN if it is missing."""
    if sample.times is not None:
        return sample.times.ended_by(sample.endpoints[-1].horizon, Ending.EVENT).astype(float)
    outcomes = np.full(sample.size, 0.0 if sample.roles.survival else np.nan)
    for step in sample.steps if sample.roles.survival else sample.steps[-1:]:
        outcomes[step.rows[step.observed]] = step.outcome[step.observed]
    return outcomes


def _described(outcomes: Floats, sample: Sample, include_rows: bool) -> str:
    people = len(outcomes)
    if people == 0:
        return "none"
    if is_few(people) and not include_rows:
        return f"fewer than {FEWEST_PEOPLE} people"
    if sample.outcome.kind != "binary":
        spread = f" ({number(outcomes.std(ddof=1), 3)})" if people > 1 else ""
        return f"{number(outcomes.mean())}{spread}, n = {people:,}"
    events = Private.count(np.count_nonzero(outcomes), people)
    if not include_rows and events.instead != events.words:
        return f"{events.instead} / {people:,}"
    return f"{events.words} / {people:,} ({np.count_nonzero(outcomes) / people:.1%})"


def _with_interval(found: Estimate, unit: Unit) -> str:
    value, low, high = rounded(unit, found.estimate, *found.ci)
    if isnan(found.estimate):
        return "not estimable"
    return f"{value} (no interval)" if isnan(found.ci[0]) else f"{value} ({low} to {high})"


def _p_value(p: float) -> str:
    if isnan(p):
        return ""
    return f"<{SMALLEST_P}" if p < SMALLEST_P else f"{p:.3f}"
