"""What a result says of its mediators."""

from collections.abc import Iterator

import numpy as np

from tmlekit._base.disclosure import Private
from tmlekit._base.findings import Finding
from tmlekit._base.formats import in_words
from tmlekit.estimands.plan import MeanKey, Plan
from tmlekit.results.record import Record


def mediation_notes(result: Record) -> Iterator[str | Finding]:
    """How the effects were split, and what that assumes. Nothing, unless there are mediators."""
    sample, plan = result.nuisance.sample, result.inference.plan
    if not (names := sample.roles.mediators):
        return
    if any(steps[-1].crosses_worlds for steps in plan.assignments):
        together = ", taken together" if len(names) > 1 else ""
        yield (
            f"Direct and indirect effects are natural ones, through {in_words(names)}{together}. They assume that the "
            "covariates hold all confounders of treatment and outcome, of treatment and mediator, and of mediator and "
            "outcome; that no confounder of mediator and outcome is affected by the treatment; and that the mediators' "
            "values overlap between the arms. Randomising the treatment secures only the first two."
        )
    if lost := int((~sample.steps[0].observed).sum()):
        yield Finding.of(
            "gaps",
            Private.count(lost),
            " rows lack both a mediator and the outcome. They are taken as lost at random, given the treatment and the "
            "covariates.",
            severity="note",
        )


def natural_effect(plan: Plan, pair: tuple[MeanKey, MeanKey]) -> str | None:
    """What the comparison of two means is called, if it changes only the treatment or only the mediators."""
    one, other = (plan.assignments[key.policy] for key in pair)
    if one[-1].crosses_worlds or other[-1].crosses_worlds:
        for step, name in enumerate(("natural direct effect", "natural indirect effect")):
            if np.array_equal(one[step].values, other[step].values):
                return name
    return None
