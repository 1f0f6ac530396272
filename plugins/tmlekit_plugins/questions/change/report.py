"""What a result says of a change."""

from collections.abc import Iterator
from math import isnan

import tmlekit as tk

from . import NAME

MOST_SENTENCES = 8


def findings(fit: tk.Fit) -> Iterator[tk.Finding]:
    """Warnings that the analysis is no difference in differences, and that its gaps are not at random."""
    kept = fit.sample.details[NAME]
    after, before = kept["after"], kept["before"]
    if kept["is_adjusted"] and any(population.treated_with is not None for population in fit.plan.populations):
        yield tk.Finding(
            "design",
            f"{before!r} is among the covariates, so this is the effect on {after!r} adjusted for it, and not a "
            f"difference in differences. To rely on parallel trends, take {before!r} out of the covariates. To adjust "
            f"for it, give outcome={after!r}.",
        )
    for name, values in zip((before, after), kept["values"], strict=True):
        if len(fit.sample.steps) == 1 and tk.gaps_depend_on(fit, 0, values):
            yield tk.Finding(
                "gaps",
                f"Who lacks one of the two periods depends on {name!r}, which may bias the mean changes. Impute each "
                "period from the other, the treatment and the covariates, and combine the fits with tk.pool.",
            )


def section(result: tk.Record) -> tk.Section:
    """Each difference in differences, and what it assumes."""
    sample, plan = result.nuisance.sample, result.inference.plan
    kept = sample.details[NAME]
    after, before = kept["after"], kept["before"]
    notes = [f"The outcome is the change from {before} to {after}."]
    if sample.lost:
        notes.append(
            "A row that lacks either period has no change. Such gaps are taken to be at random, given the treatment "
            "and the covariates."
        )
    if kept["is_adjusted"]:
        notes.append(
            f"Since {before} is a covariate, effects on the change are effects on {after}. They assume that the "
            "treatment is as good as random given the covariates, and not parallel trends."
        )
        return tk.Section("Change", notes, methods=notes)
    assumptions = [
        "A difference in differences assumes parallel trends: without treatment, the treated would on average have "
        f"changed as much as controls with the same covariates did. It also assumes that {before} was not yet affected "
        "by the treatment, that every kind of treated row has controls like it, and that no row's treatment affects "
        "another's outcome. Two periods cannot show whether trends are parallel. All the treated start between the "
        "same two periods: staggered adoption is not covered."
    ]
    labels = [label for label in result if _is_among_treated(plan, result.quantity(label).formula)]
    if len(labels) < len(result.estimates):
        assumptions.append(
            "Any effect that is not among the treated also assumes that, with treatment, the controls would have "
            "changed as much as treated rows with the same covariates did."
        )
    labels = labels[:MOST_SENTENCES]
    headline = [_sentence(result, label, after) for label in labels]
    notes += assumptions
    return tk.Section("Change", notes, headline, labels, notes, assumptions=assumptions)


def _is_among_treated(plan: tk.Plan, formula: tk.Formula) -> bool:
    """Whether it is the mean of those who received a level, less their mean under the reference."""
    if not formula.is_difference_of_means or not all(map(plan.is_plain_mean, formula.parts)):
        return False
    own, other = (plan.means[part.mean] for part in formula.parts)
    level = plan.populations[own.population].treated_with
    if not level or own.population != other.population or plan.endpoints[own.endpoint].measure:
        return False
    given, instead = (plan.assignments[key.policy][0] for key in (own, other))
    return bool((given.kind == "natural" or (given.values == level).all()) and (instead.values == 0).all())


def _sentence(result: tk.Record, label: str, after: str) -> str:
    found, plan = result[label], result.inference.plan
    among = plan.populations[plan.means[next(result.quantity(label).formula.means())].population].label
    low, high = (tk.number(end, 3) for end in found.ci)
    interval = f"{100 * result.confidence_level:g}% confidence interval {low} to {high}"
    return (
        f"If trends are parallel, treatment changed the mean of {after} among rows with {among} by "
        f"{tk.number(found.estimate, 3)} ({label}, a difference in differences; "
        f"{'no interval can be given' if isnan(found.std_error) else interval})."
    )
