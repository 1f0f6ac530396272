"""What a result says of its compliers."""

from collections.abc import Iterator
from math import isfinite, isinf

import numpy as np

import tmlekit as tk

from . import TAKE_UP

MOST_SENTENCES = 8


def findings(result: tk.Record) -> Iterator[tk.Finding]:
    """Warnings of an instrument that is too weak to bound the effect, and of gaps that are not at random."""
    for label in _effects(result):
        if any(map(isinf, result[label].ci)):
            yield tk.Finding(
                "interval",
                f"The instrument is weak: the share of compliers may be 0, so the interval of {label} is unbounded. "
                "Report that interval, and not the estimate or its standard error. The effect of the instrument, "
                '"ate", can still be estimated.',
            )
    fit = result.nuisance.fits[0]
    if len(fit.sample.steps) > 1:  # take-up is a mediator, which the model of the gaps sees
        return
    outcome = fit.sample.roles.steps[-1].outcome
    for position, took in _take_up(fit.plan).items():
        if tk.gaps_depend_on(fit, 0, _with_gaps(fit.sample.at(fit.plan.endpoints[position]))):
            yield tk.Finding(
                "gaps",
                f"Who lacks {outcome!r} depends on {took!r}, which may bias every effect. To allow for that, add "
                f"mediators=[{took!r}].",
            )
        if tk.gaps_depend_on(fit, position, _with_gaps(fit.sample)):
            yield tk.Finding(
                "gaps",
                f"Who lacks {took!r} depends on {outcome!r}, which may bias the share of compliers and their effect. "
                "Impute it from the outcome too, and combine the fits with tk.pool.",
            )


def section(result: tk.Record) -> tk.Section:
    """Each effect with its compliers' share, and what it assumes."""
    sample, plan, labels = result.nuisance.sample, result.inference.plan, _effects(result)[:MOST_SENTENCES]
    instrument, outcome = sample.roles.treatments[0], sample.roles.steps[-1].outcome
    took = tk.in_words(list(dict.fromkeys(_take_up(plan).values())))
    assumptions = (
        f"The effect among compliers assumes that {instrument} is as good as random given the covariates, and could "
        f"have taken each value in every kind of row; that it affects {outcome} only through {took} (exclusion); that "
        "it moves nobody the opposite way to the rest (monotonicity); and that no row's treatment affects another's "
        f"outcome. What decides {took} need not be measured. The effect need not hold for those who would always "
        "or never take the treatment."
    )
    notes = []
    if any(not plan.endpoints[at].follow_up.observed.all() for at in _take_up(plan)):  # type: ignore[union-attr]
        notes.append(f"Gaps in {took} are taken to be at random, given {instrument} and the covariates.")
    method = (
        f"The effect among compliers is the effect of {instrument} on {outcome} over its effect on {took}. Its "
        "interval and p-value are those of Anderson and Rubin's test (Fieller's method), and not of its standard error."
    )
    headline = [_sentence(result, label, took) for label in labels]
    return tk.Section("Compliers", [assumptions, *notes], headline, labels, [method, *notes], assumptions=[assumptions])


def _sentence(result: tk.Record, label: str, took: str) -> str:
    found, share = result[label], result.value_of(result.quantity(label).formula.parts[1])
    outcome, level = result.nuisance.sample.roles.steps[-1].outcome, f"{100 * result.confidence_level:g}%"
    unit = tk.unit_of(result, label)
    who = f"compliers, an estimated {abs(share):.1%} of the rows"
    if share < 0:
        who += " (here those who take it only in the reference arm)"
    if any(map(isinf, found.ci)) or not isfinite(found.estimate):
        text = f"The data do not bound the effect of {took} on {outcome} among {who} ({label})."
        if found.excluded is not None:
            low, high = unit.number(found.excluded[0]), unit.amount(found.excluded[1])
            text += f" At the {level} level they rule out only the values from {low} to {high}."
        return text
    measure = "risk" if unit.factor != 1 else "mean"
    return f"Among {who}, {took} changes the {measure} of {outcome} ({label}) by {tk.estimate_in_words(result, label)}."


def _take_up(plan: tk.Plan) -> dict[int, str]:
    """Each column of who took the treatment, by the position of its endpoint."""
    return {at: own.measure.partition(TAKE_UP)[2] for at, own in enumerate(plan.endpoints) if TAKE_UP in own.measure}


def _effects(result: tk.Record) -> list[str]:
    plan, take_up = result.inference.plan, _take_up(result.inference.plan)
    return [
        label
        for label in result
        if (formula := result.quantity(label).formula).operation == "quotient"
        and formula.inversion is not None
        and all(plan.means[mean].endpoint in take_up for mean in formula.parts[1].means())
    ]


def _with_gaps(sample: tk.Sample) -> tk.Floats:
    return np.where(sample.steps[0].observed, sample.steps[0].outcome, np.nan)
