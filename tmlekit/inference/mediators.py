"""A model of treatment that ignores the mediators gives weights that are wrong, and intervals that are too narrow."""

from collections.abc import Iterator

import numpy as np

from tmlekit._base.findings import Finding
from tmlekit.engine.nuisance import Fit

CLEAR = 4.0  # standard errors of a correlation


def ignored_mediators(fit: Fit) -> Iterator[Finding]:
    """A warning if the chance of treatment given the mediators is flat, though their bearing on the outcome is not."""
    crossing = [policy for policy, by_step in enumerate(fit.plan.assignments) if by_step[-1].crosses_worlds]
    if not crossing:
        return
    predictions = fit.predictions
    folds, chances = predictions.folds[fit.sample.steps[1].rows], predictions.propensities[1][0]
    if any(np.ptp(chances[folds == fold]) > 0 for fold in np.unique(folds)):
        return
    outcomes, given = predictions.outcomes[crossing[0], 0, 1][0], fit.plan.assignments[crossing[0]][1].follows
    if np.ptp(outcomes) > 0 and abs(np.corrcoef(outcomes, given)[0, 1]) * len(given) ** 0.5 > CLEAR:
        yield Finding(
            "models",
            "The model of treatment gives every row the same chance, whatever its mediators, though they differ "
            "between the arms. The intervals of direct and indirect effects are then too narrow. Even in a trial, use "
            'a `propensity_learner` that sees them, such as {"name": "known", "propensity": 0.5}.',
        )
