"""The nested regressions of the outcome: Q_t = E[the policy's mean of Q_t+1 | history through step t]."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit.data.endpoints import Endpoint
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
    sharing: dict[tuple[int, int | None], list[int]] = defaultdict(list)
    for policy, position in dict.fromkeys((key.policy, key.endpoint) for key in plan.means):
        endpoint = plan.endpoints[position]
        if endpoint.step >= step and not endpoint.is_modelled:
            later = [at for at in range(step + 1, endpoint.step + 1) if sample.received[at] is not None]
            sharing[position, _first_alike(sample, plan, policy, later) if later else None].append(policy)
    for (position, owner), policies in sharing.items():
        endpoint = plan.endpoints[position]
        name = f"outcome: {endpoint.measure}" if endpoint.measure else "outcome"
        if owner is not None:
            name += f"[{plan.policies[owner]}]"
        if sample.at(endpoint).roles.survival:
            name += f", horizon {endpoint.horizon:g}"
        yield Regression(name, position, policies)


def _first_alike(sample: Sample, plan: Plan, policy: int, later: list[int]) -> int:
    """Policies that agree wherever a treatment is repeated have the same pseudo-outcome before that."""
    if not all(sample.roles.steps[step].repeats_treatment for step in later):
        return policy

    def agrees(one: Assignment, other: Assignment) -> bool:
        return np.array_equal(one.values, other.values) and np.array_equal(one.probabilities, other.probabilities)

    own = plan.assignments[policy]
    return next(at for at, other in enumerate(plan.assignments) if all(agrees(own[s], other[s]) for s in later))


def fit_outcome(
    models: Models, regression: Regression, endpoint: Endpoint, step: int, features: Features, later: PseudoOutcomes
) -> CrossFit:
    """Regress the outcome where it is settled, and elsewhere the next step's pseudo-outcome, on the history."""
    follow_up, outcome = models.sample.steps[step], models.sample.outcome
    targets, kind = outcome.to_learner(follow_up.outcome)[None], outcome.kind
    is_early = endpoint.step > step
    if is_early:
        following = later[regression.policies[0], regression.endpoint]
        targets = targets.repeat(len(following), axis=0)
        targets[:, follow_up.continues] = following
        kind = "continuous" if kind == "continuous" else "fractional"
    elif endpoint.learner is not None:
        models = replace(models, learners=replace(models.learners, outcome=endpoint.learner(models)))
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
