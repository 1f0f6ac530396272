"""Completes the policies and populations that are defined by a fitted model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit._base.errors import OptionError, PluginError, blaming
from tmlekit._base.workers import Workers
from tmlekit.data.design import Design
from tmlekit.data.features import Features, Variable
from tmlekit.data.outcome import Outcome
from tmlekit.data.sample import Sample
from tmlekit.engine.models import Models
from tmlekit.engine.nuisance import Predictions
from tmlekit.engine.pooled import StepModel
from tmlekit.engine.treatment_models import by_level
from tmlekit.estimands.assignment import Assignment, FittedModels, OfPropensity
from tmlekit.estimands.decision import checked_chances
from tmlekit.estimands.plan import Population
from tmlekit.estimands.planner import checked_weights
from tmlekit.learning.contract import FoldedTask, Predictor, Task
from tmlekit.learning.crossfit import CrossFit


def policy_of_propensity(models: Models, assignment: Assignment, name: str, step: int) -> Assignment:
    """The policy's chances at the held-out propensity, and their term in the influence values."""
    assert isinstance(assignment.pending, OfPropensity)
    chances, term = _with_term(models, assignment.pending, name, step, assignment.values.shape)
    return _with_chances(assignment, checked_chances(chances, name), term)


def chances_by_fold(models: Models, propensity: StepModel, function: OfPropensity, step: int) -> Floats:
    """The policy's chances under each fold's own propensity, shape (folds, levels, rows at risk)."""
    model, features = propensity
    return np.array([function.value(by_level(model.predict(fold, features))) for fold in range(model.folded.count)])


def population_of_propensity(models: Models, population: Population) -> Population:
    """The population's weights at the held-out propensity, and their term in the influence values."""
    if population.pending is None:
        return population
    size = models.sample.size
    weights, term = _with_term(models, population.pending, population.label, 0, (size,))
    return replace(population, weights=checked_weights(weights, size), propensity_term=term, pending=None)


def rule_from_models(
    models: Models, assignment: Assignment, policy: int, name: str, outcome: CrossFit, features: Features
) -> Assignment:
    """The rule that a policy learns from the fitted models."""
    sample, predictions, learn = models.sample, models.predictions, assignment.pending
    assert callable(learn) and sample.received[0] is not None
    if outcome.folded.count < 3:
        raise OptionError(f"The policy {name!r} needs three or more folds, so that its rule is valued on other rows.")
    fitted = fitted_models(
        sample, models.design, predictions, [policy], outcome.predictors, models.weights, models.seed, models.workers
    )
    chances, predictions.reports[f"rule[{name}]"] = _call(name, learn, replace(fitted, shared=models.shared))
    return _with_chances(assignment, checked_chances(_shaped(chances, assignment.values.shape, name), name), None)


def fitted_models(
    sample: Sample,
    design: Design,
    predictions: Predictions,
    policies: Sequence[int],
    predictors: Sequence[Predictor],
    weights: Floats | None,
    seed: int,
    workers: Workers,
) -> FittedModels:
    """What a rule may be made from, given the models of a single step.

    Parameters
    ----------
    sample, design, predictions
        Those of a ``tk.Fit``.
    policies
        Positions in its plan. Between them, their branches are each level in turn.
    predictors
        Each fold's outcome model.
    weights, seed, workers
        For any further regression.
    """
    follow_up, folds = sample.steps[0], predictions.folds
    features = design.features(0, with_treatment=False)
    task = Task(features, follow_up.outcome, "continuous", weights, sample.fold_groups, seed, workers=workers)
    outcomes = np.vstack([predictions.outcomes[policy, 0, 0] for policy in policies])
    observation = np.ones(outcomes.shape)
    if predictions.observation:
        observation = np.vstack([predictions.observation[policy, 0] for policy in policies])
    treatment = next(variable for variable in design.variables if variable.is_treatment)
    return FittedModels(
        FoldedTask(task, folds, len(predictors), follow_up.outcome[None]),
        np.asarray(sample.received[0]),
        follow_up.observed,
        outcomes,
        predictions.propensities[0],
        observation,
        partial(_outcomes_by_level, predictors, sample.outcome, treatment),
        sample.treatment.levels or (),
    )


def _outcomes_by_level(
    predictors: Sequence[Predictor], outcome: Outcome, treatment: Variable, fold: int, features: Features
) -> Floats:
    matrix = np.vstack([features.matrix.T, np.zeros((treatment.width, len(features)))]).T
    whole = replace(features, matrix=matrix, variables=(*features.variables, treatment), treatment=treatment.name)
    by_level = [whole.with_treatment(np.full(len(features), level)) for level in np.arange(treatment.width + 1.0)]
    return outcome.from_learner(np.array([predictors[fold].predict(given) for given in by_level], dtype=float))


def _with_term(
    models: Models, function: OfPropensity, name: str, step: int, shape: tuple[int, ...]
) -> tuple[Floats, Floats]:
    """value(g), and derivative(g, 1{A = level} - g)."""
    g = models.predictions.propensities[step]
    residuals = (np.arange(len(g))[:, None] == models.sample.received[step]) - g
    value, term = _call(name, function.value, g.copy()), _call(name, function.derivative, g.copy(), residuals)
    return _shaped(value, shape, name), _shaped(term, shape, name)


def _with_chances(assignment: Assignment, chances: Floats, term: Floats | None) -> Assignment:
    follows = (assignment.received & (chances > 0)).any(axis=0)
    return replace(assignment, probabilities=chances, follows=np.asarray(follows), propensity_term=term, pending=None)


def _call(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    with blaming(repr(name), "use the fitted models"):
        return function(*arguments)


def _shaped(values: Any, shape: tuple[int, ...], name: str) -> Floats:
    array = np.asarray(values, dtype=float)
    if array.shape != shape or not np.isfinite(array).all():
        raise PluginError(f"{name!r} must give finite values of shape {shape}, but gave shape {array.shape}.")
    return array
