"""The nested regressions of the outcome: Q_t = E[the policy's mean of Q_t+1 | history through step t]."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit.data.features import Features
from tmlekit.data.sample import Sample
from tmlekit.engine.models import Models
from tmlekit.estimands.assignment import Assignment
from tmlekit.estimands.plan import Plan
from tmlekit.learning.crossfit import CrossFit

# By (policy, endpoint), each fold's mean prediction under the policy, shape (folds, rows at risk). Each fold keeps
# its own, since a shared one would carry held-out outcomes back through the later steps.
PseudoOutcomes = dict[tuple[int, int], Floats]


class Regression(NamedTuple):
    """One model at one step, and the policies that share it."""

    name: str
    endpoint: int
    policies: list[int]


def regressions(sample: Sample, plan: Plan, step: int) -> Iterator[Regression]:
    """Policies share a regression unless a later treatment has already set them apart."""
    if sample.times is not None:
        return  # the hazards have given every prediction
    sharing: dict[tuple[int, int | None], list[int]] = defaultdict(list)
    for policy, endpoint in dict.fromkeys((key.policy, key.endpoint) for key in plan.means):
        if (last := sample.endpoints[endpoint].step) >= step:
            is_apart = any(received is not None for received in sample.received[step + 1 : last + 1])
            sharing[endpoint, _first_alike(sample, plan, policy) if is_apart else None].append(policy)
    for (endpoint, owner), policies in sharing.items():
        name = "outcome" if owner is None else f"outcome[{plan.policies[owner]}]"
        if sample.roles.survival:
            name += f", horizon {sample.endpoints[endpoint].horizon:g}"
        yield Regression(name, endpoint, policies)


def _first_alike(sample: Sample, plan: Plan, policy: int) -> int:
    """Policies that give the same treatment after the mediators have the same pseudo-outcome before them."""
    if not sample.roles.mediators:
        return policy
    own = plan.assignments[policy][1].values
    return next(other for other, (_, after) in enumerate(plan.assignments) if (after.values == own).all())


def fit_outcome(
    models: Models, regression: Regression, step: int, features: Features, later: PseudoOutcomes
) -> CrossFit:
    """Regress the outcome where it is settled, and elsewhere the next step's pseudo-outcome, on the history."""
    follow_up, outcome = models.sample.steps[step], models.sample.outcome
    targets, kind = outcome.to_learner(follow_up.outcome)[None], outcome.kind
    is_early = models.sample.endpoints[regression.endpoint].step > step
    if is_early:
        following = later[regression.policies[0], regression.endpoint]
        targets = targets.repeat(len(following), axis=0)
        targets[:, follow_up.continues] = following
        kind = "continuous" if kind == "continuous" else "fractional"
    is_pseudo_outcome = is_early and len(models.sample.roles.treatments) > 1
    return models.fit(regression.name, step, outcome, features, targets, kind, follow_up.observed, is_pseudo_outcome)


def predict_outcome(
    models: Models,
    model: CrossFit,
    regression: Regression,
    step: int,
    features: Features,
    assignments: Sequence[Assignment],
    chances_by_fold: Mapping[int, Floats],
) -> PseudoOutcomes:
    """Keep each policy's held-out predictions, and give its pseudo-outcomes if there is an earlier step.

    ``chances_by_fold`` has the policies whose chances depend on a fold's models: shape (folds, branches, rows).
    """
    own, pseudo_outcomes = [assignments[policy] for policy in regression.policies], {}
    if step == 0:
        held_out = models.held_out(model, features, own)
    else:
        held_out = []
        for policy, assignment in zip(regression.policies, own, strict=True):
            by_fold = predict_by_every_fold(model, features, assignment, range(model.folded.count))
            held_out.append(models.own_fold(by_fold, features))
            chances = chances_by_fold.get(policy, assignment.probabilities)
            pseudo_outcomes[policy, regression.endpoint] = (chances * by_fold).sum(axis=1)
    for policy, predicted in zip(regression.policies, held_out, strict=True):
        models.predictions.outcomes[policy, regression.endpoint, step] = models.sample.outcome.from_learner(predicted)
    return pseudo_outcomes


def predict_by_every_fold(model: CrossFit, features: Features, assignment: Assignment, folds: Sequence[int]) -> Floats:
    """These folds' predictions for all rows, shape (folds, branches, rows)."""
    branches = [features.with_treatment(values) for values in assignment.values]
    return np.array([[model.predict(fold, branch) for branch in branches] for fold in folds])
