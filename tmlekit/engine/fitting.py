"""The first backward pass: every model that a method needs, fitted once for all estimands."""

from dataclasses import replace
from functools import partial

from tmlekit._base.arrays import Floats, Indices
from tmlekit._base.workers import Workers
from tmlekit.data.design import Design
from tmlekit.data.sample import Sample
from tmlekit.engine import fitted_policies
from tmlekit.engine.hazards.cohort import count_hazards, fit_time_to_event
from tmlekit.engine.models import Learners, Models
from tmlekit.engine.nuisance import Fit, Predictions
from tmlekit.engine.outcome_models import PseudoOutcomes, fit_outcome, predict_outcome, regressions
from tmlekit.engine.treatment_models import fit_observation, fit_propensity, treatment_ratios
from tmlekit.estimands.assignment import Assignment, OfPropensity
from tmlekit.estimands.plan import Plan


def fit_models(
    sample: Sample,
    design: Design,
    plan: Plan,
    learners: Learners,
    folds: Indices,
    weights: Floats | None,
    *,
    seed: int,
    workers: Workers,
    keep_models: bool = False,
) -> Fit:
    """Cross-fit the models of every step, from the last to the first, in one split into folds."""
    models = Models(sample, design, learners, weights, seed, workers, keep_models, Predictions(folds))
    if sample.times is not None:
        models = fit_time_to_event(models, plan)
    by_step: list[list[Assignment]] = []
    pseudo_outcomes: PseudoOutcomes = {}
    for step in reversed(range(len(sample.steps))):
        assignments, pseudo_outcomes = _fit_step(models, plan, step, pseudo_outcomes)
        by_step.insert(0, assignments)
    populations = tuple(fitted_policies.population_of_propensity(models, group) for group in plan.populations)
    completed = replace(plan, assignments=tuple(zip(*by_step, strict=True)), populations=populations)
    refit = partial(fit_models, sample, design, plan, learners, folds, seed=seed, workers=Workers())
    return Fit(sample, completed, models.predictions, design=design, refit=refit)


def count_models(sample: Sample, plan: Plan) -> int:
    """About how many models one split needs, for showing progress."""
    kinds = [by_step[0].kind for by_step in plan.assignments]
    per_treatment = kinds.count("modified") + 2 * ("dose" in kinds) if sample.treatment.levels is None else 1
    outcomes = sum(len(list(regressions(sample, plan, step))) for step in range(len(sample.steps)))
    losses = sum(not step.observed.all() for step in sample.steps)
    treatments = len(sample.roles.treatments) + any(by_step[-1].crosses_worlds for by_step in plan.assignments)
    return count_hazards(sample) + outcomes + losses + per_treatment * treatments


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
    fit_observation(models, assignments, step, features)

    pseudo_outcomes: PseudoOutcomes = {}
    for regression in regressions(models.sample, plan, step):
        model = fit_outcome(models, regression, step, features, later)
        pseudo_outcomes |= predict_outcome(models, model, regression, step, features, assignments, chances_by_fold)
        for policy in regression.policies:
            if assignments[policy].pending is not None:
                name = plan.policies[policy]
                assignments[policy] = fitted_policies.learned_policy(
                    models, assignments[policy], policy, name, model, features
                )

    for policy, ratio in enumerate(treatment_ratios(models, propensity, assignments, plan.policies, step, features)):
        models.predictions.treatment_ratios[policy, step] = ratio
    return assignments, pseudo_outcomes
