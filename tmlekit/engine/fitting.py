"""The first backward pass: every model that a method needs, fitted once for all estimands."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from tmlekit._base.arrays import Floats, Indices
from tmlekit._base.errors import OptionError, blaming
from tmlekit._base.workers import Workers
from tmlekit.data.design import Design
from tmlekit.data.sample import Sample
from tmlekit.data.table import Table
from tmlekit.engine import fitted_policies
from tmlekit.engine.curvature import measure_curved_confounding
from tmlekit.engine.layout import Layout
from tmlekit.engine.models import Learners, Models
from tmlekit.engine.nuisance import Fit, Predictions
from tmlekit.engine.outcome_models import PseudoOutcomes, fit_outcome, predict_outcome, regressions
from tmlekit.engine.treatment_models import (
    fit_observation,
    fit_own_observation,
    fit_propensity,
    treatment_ratios,
    with_entering,
)
from tmlekit.estimands.assignment import Assignment, OfPropensity
from tmlekit.estimands.plan import Plan
from tmlekit.estimands.planning import make_plan
from tmlekit.learning.memory import Memory
from tmlekit.plugin.resolving import resolve


def fit_models(
    sample: Sample,
    design: Design,
    plan: Plan,
    learners: Learners,
    folds: Indices,
    weights: Floats | None,
    *,
    layouts: Sequence[Layout],
    seed: int,
    workers: Workers,
    keep_models: bool = False,
    memory: Memory | None = None,
) -> Fit:
    """Cross-fit the models of every step, from the last to the first, in one split into folds."""
    models = Models(sample, design, learners, weights, seed, workers, keep_models, Predictions(folds), memory=memory)
    for layout in layouts:
        with blaming(layout, "fit its models"):
            models = layout.fit(models, plan)
    by_step: list[list[Assignment]] = []
    pseudo_outcomes: PseudoOutcomes = {}
    for step in reversed(range(len(sample.steps))):
        assignments, pseudo_outcomes = _fit_step(models, plan, step, pseudo_outcomes)
        by_step.insert(0, assignments)
    populations = tuple(fitted_policies.population_of_propensity(models, group) for group in plan.populations)
    completed = replace(plan, assignments=tuple(zip(*by_step, strict=True)), populations=populations)
    measure_curved_confounding(sample, design.features(0, with_treatment=False).matrix, completed, models.predictions)
    refit = partial(fit_models, sample, design, plan, learners, folds, layouts=layouts, seed=seed, workers=Workers())
    unadjusted = partial(_fit_without_covariates, sample, design, plan, weights, layouts)
    return Fit(sample, completed, models.predictions, design=design, refit=refit, without_covariates=unadjusted)


def _fit_without_covariates(
    sample: Sample, design: Design, plan: Plan, weights: Floats | None, layouts: Sequence[Layout]
) -> Fit:
    """Regressions on the treatments, and on anything that comes between those and the outcome, without folds."""
    if any(
        by_step[0].pending is not None and not isinstance(by_step[0].pending, OfPropensity)
        for by_step in plan.assignments
    ):
        raise OptionError("A rule that is made from the models needs covariates.")
    kept = [variable.is_treatment or variable.is_post_treatment for variable in design.variables]
    bare = replace(
        design,
        matrix=design.matrix[:, np.repeat(kept, [variable.width for variable in design.variables])],
        variables=tuple(compress(design.variables, kept)),
        measured_at=tuple(compress(design.measured_at, kept)),
    )
    # A factor of the weights is an adjustment too.
    plain = replace(plan, assignments=tuple(tuple(replace(a, factor=None) for a in own) for own in plan.assignments))
    glm, folds = resolve("outcome_learner", "glm"), np.zeros(sample.size, dtype=np.intp)
    rows, learners = replace(sample, pooled=False), Learners(glm, glm, glm)
    return fit_models(rows, bare, plain, learners, folds, weights, layouts=layouts, seed=0, workers=Workers())


def replan(fit: Fit, estimands: Mapping[str, Any]) -> Fit:
    """Ask the same models another question, which may read no column of the table.

    Parameters
    ----------
    fit
        The models.
    estimands
        By label. They must first ask for the fit's own policies, in the same order.

    Returns
    -------
    Fit
        With the new plan.
    """
    return replace(fit, plan=make_plan(estimands, fit.sample, Table({"fold": fit.predictions.folds})))


def count_models(sample: Sample, plan: Plan) -> int:
    """How many models the engine fits in one split, for showing progress. A plugin announces its own."""
    count = 0
    for step, follow_up in enumerate(sample.steps):
        changed = [own[step] for own in plan.assignments if own[step].kind != "natural"]
        if sample.treatment.levels is None:
            count += sum(assignment.find_ratio is None for assignment in changed)  # each shift has its classifier
        elif changed:
            count += 1
        if not follow_up.observed.all():
            count += 1
        count += len(list(regressions(sample, plan, step)))
    return count


def _fit_step(models: Models, plan: Plan, step: int, later: PseudoOutcomes) -> tuple[list[Assignment], PseudoOutcomes]:
    """Each policy's completed assignment at this step, and the pseudo-outcomes for the step before."""
    features = models.design.features(step, with_treatment=True)
    assignments = [by_step[step] for by_step in plan.assignments]

    propensity, chances_by_fold = fit_propensity(models, plan, step), {}
    for policy, assignment in enumerate(assignments):
        if isinstance(function := assignment.pending, OfPropensity) and propensity is not None:
            assignments[policy] = fitted_policies.policy_of_propensity(models, assignment, plan.policies[policy], step)
            if step > 0:
                chances_by_fold[policy] = fitted_policies.chances_by_fold(models, propensity, function, step)
    assignments = [with_entering(models, own, name, step) for own, name in zip(assignments, plan.policies, strict=True)]
    fit_observation(models, assignments, step, features)
    if step + 1 == len(models.sample.steps):
        fit_own_observation(models, plan, assignments, features)

    pseudo_outcomes: PseudoOutcomes = {}
    for regression in regressions(models.sample, plan, step):
        endpoint = plan.endpoints[regression.endpoint]
        own = models.at(endpoint)
        model = fit_outcome(own, regression, endpoint, step, features, later)
        pseudo_outcomes |= predict_outcome(own, model, regression, step, features, assignments, chances_by_fold)
        for policy in regression.policies:
            if assignments[policy].pending is not None and not endpoint.measure:
                name = plan.policies[policy]
                assignments[policy] = fitted_policies.rule_from_models(
                    models, assignments[policy], policy, name, model, features
                )
    for policy, ratio in enumerate(treatment_ratios(models, propensity, assignments, plan.policies, step, features)):
        models.predictions.treatment_ratios[policy, step] = ratio
    return assignments, pseudo_outcomes
