"""Completes the policies and populations that are defined by a fitted model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit._base.errors import OptionError, PluginError, TmlekitError
from tmlekit.data.features import Features
from tmlekit.engine.models import Models
from tmlekit.engine.outcome_models import predict_by_every_fold
from tmlekit.engine.pooled import StepModel
from tmlekit.engine.treatment_models import by_level
from tmlekit.estimands.assignment import Assignment, FittedModels, OfPropensity
from tmlekit.estimands.decision import checked_chances
from tmlekit.estimands.plan import Population
from tmlekit.estimands.planner import checked_weights
from tmlekit.learning.contract import FoldedTask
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


def learned_policy(
    models: Models, assignment: Assignment, policy: int, name: str, outcome: CrossFit, features: Features
) -> Assignment:
    """The rule that a policy learns from the fitted models."""
    sample, predictions, learn = models.sample, models.predictions, assignment.pending
    assert callable(learn) and sample.received[0] is not None
    if len(sample.steps) > 1 or len(sample.endpoints) > 1 or outcome.folded.count == 1:
        raise OptionError(
            f"The policy {name!r} is learned from the data. That needs one treatment, one outcome, and folds above 1 "
            "so that it is valued on other rows."
        )
    follow_up = sample.steps[0]
    task = replace(
        outcome.folded.task,
        features=models.design.features(0, with_treatment=False),
        target=follow_up.outcome,
        weights=models.weights,
        groups=sample.fold_groups,
    )
    fitted = FittedModels(
        FoldedTask(task, predictions.folds, outcome.folded.count, follow_up.outcome[None]),
        sample.received[0],
        follow_up.observed,
        predictions.outcomes[policy, 0, 0],
        predictions.propensities[0],
        predictions.observation.get((policy, 0), np.ones(assignment.values.shape)),
        lambda fold: sample.outcome.from_learner(predict_by_every_fold(outcome, features, assignment, [fold])[0]),
    )
    chances, predictions.reports[f"rule[{name}]"] = _call(name, learn, fitted)
    return _with_chances(assignment, checked_chances(_shaped(chances, assignment.values.shape, name), name), None)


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
    try:
        return function(*arguments)
    except TmlekitError:
        raise
    except Exception as error:
        raise PluginError(f"{name!r} could not be worked out from the fitted models: {error!r}") from error


def _shaped(values: Any, shape: tuple[int, ...], name: str) -> Floats:
    array = np.asarray(values, dtype=float)
    if array.shape != shape or not np.isfinite(array).all():
        raise PluginError(f"{name!r} must give finite values of shape {shape}, but gave shape {array.shape}.")
    return array
