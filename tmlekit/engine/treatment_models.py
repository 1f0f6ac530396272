"""The models of treatment and of staying observed, and the density ratio that each policy gets from them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit._base.errors import PluginError, blaming
from tmlekit.data.features import Features
from tmlekit.engine.models import Models
from tmlekit.engine.pooled import StepModel, fit_process
from tmlekit.estimands.assignment import CERTAIN, Assignment, FromModels
from tmlekit.estimands.plan import Plan

SMALLEST_PROBABILITY = 1e-12  # keeps every ratio finite


def fit_propensity(models: Models, plan: Plan, step: int) -> StepModel | None:
    """Model g, the chance of each level given the history, if the treatment has levels and anything needs it."""
    sample = models.sample
    received, levels = sample.received[step], sample.treatment.levels
    defines_population = any(p.treated_with is not None or p.pending is not None for p in plan.populations)
    is_changed = any(by_step[step].kind != "natural" for by_step in plan.assignments)
    if received is None or levels is None or not (defines_population or is_changed):
        return None
    model, features = fit_process(models, "treatment", step, models.design.features(step, with_treatment=False))
    models.predictions.propensities[step] = by_level(model.predict_by_fold(features, models.folds_of(features))[0])
    return StepModel(model, features)


def by_level(predicted: Floats) -> Floats:
    """A learner's probabilities as an array of shape (levels, rows)."""
    chances = np.array([1 - predicted, predicted]) if predicted.ndim == 1 else predicted.T
    return np.maximum(chances, SMALLEST_PROBABILITY)


def fit_observation(models: Models, assignments: Sequence[Assignment], step: int, features: Features) -> None:
    """Model the chance of staying observed through a step, if anybody is lost in it."""
    observed = models.sample.steps[step].observed
    if observed.all():
        return
    model, features = fit_process(models, "observed", step, features)
    for policy, chances in enumerate(models.held_out(model, features, assignments)):
        models.predictions.observation[policy, step] = np.maximum(chances, SMALLEST_PROBABILITY)


def fit_own_observation(models: Models, plan: Plan, assignments: Sequence[Assignment], features: Features) -> None:
    """The same at the last step, for each endpoint whose gaps are not those of the analysis's outcome."""
    step, usual = len(models.sample.steps) - 1, models.sample.steps[-1].observed
    by_gaps: dict[bytes, list[Floats]] = {}
    for position, endpoint in enumerate(plan.endpoints):
        if endpoint.follow_up is None or (observed := endpoint.follow_up.observed) is usual:
            continue
        if (gaps := observed.tobytes()) not in by_gaps:
            name, targets = f"observed[{endpoint.measure}]", observed.astype(float)[None]
            model = models.fit(name, step, "observed", features, targets, "binary")
            by_gaps[gaps] = models.held_out(model, features, assignments)
        for policy, chances in enumerate(by_gaps[gaps]):
            models.predictions.own_observation[policy, position] = np.maximum(chances, SMALLEST_PROBABILITY)


def treatment_ratios(
    models: Models,
    propensity: StepModel | None,
    assignments: Sequence[Assignment],
    names: Sequence[str],
    step: int,
    features: Features,
) -> Iterator[Floats]:
    """For each policy, its chance or density of each branch over the natural one, shape (branches, rows at risk)."""
    chances = None if propensity is None else _chances_behind_weights(models, propensity, step)
    for assignment, name in zip(assignments, names, strict=True):
        if assignment.find_ratio is not None:
            ratio = _own_weight(name, assignment.find_ratio, models, step, assignment.values.shape)
        elif assignment.kind == "natural":
            ratio = CERTAIN
        elif chances is not None:
            ratio = discrete_ratio(assignment, chances)
        else:
            ratio = _shift_ratio(models, assignment.values, name, step, features)
        yield with_factor(ratio, assignment)


def with_factor(ratio: Floats, assignment: Assignment) -> Floats:
    """A density ratio, times any further factor that the assignment has."""
    return ratio if assignment.factor is None else ratio * assignment.factor


def with_entering(models: Models, assignment: Assignment, name: str, step: int) -> Assignment:
    """The assignment, with any weights by which its policy lets rows enter the step."""
    if assignment.find_entering is None:
        return assignment
    entering = _own_weight(name, assignment.find_entering, models, step, assignment.follows.shape)
    return replace(assignment, entering=entering, find_entering=None)


def _own_weight(name: str, find: FromModels, models: Models, step: int, shape: tuple[int, ...]) -> Floats:
    with blaming(f"The policy {name!r}", "find its weight"):
        weights = np.asarray(find(models, step), dtype=float)
    if weights.shape != shape or not 0 <= weights.min() <= weights.max() < np.inf:
        raise PluginError(f"The policy {name!r} must give finite weights of at least 0, in the shape {shape}.")
    return weights


def _chances_behind_weights(models: Models, propensity: StepModel, step: int) -> Floats:
    """g; or, from a learner that gives weights, their reciprocals, which need not sum to 1 over the levels."""
    model, features = propensity
    if not model.gives_weights:
        return models.predictions.propensities[step]
    return 1 / model.weights_by_fold(features, models.folds_of(features)).T


def discrete_ratio(assignment: Assignment, propensities: Floats) -> Floats:
    """The policy's chance of each branch over g, given g of shape (levels, rows at risk)."""
    natural: Floats = propensities[assignment.values.astype(np.intp), np.arange(propensities.shape[1])]
    if assignment.by_natural_level is None:
        return assignment.probabilities / natural
    # A modified policy reaches a level from every natural level that it sends there.
    reached: Floats = (propensities * (assignment.by_natural_level == assignment.values[:, None])).sum(axis=1)
    return reached / natural


def _shift_ratio(models: Models, doses: Floats, name: str, step: int, features: Features) -> Floats:
    """The odds that a row is a shifted copy and not a natural one equal the density ratio."""
    size = len(features)
    if (doses[0] == doses[1]).all():
        return np.ones_like(doses)
    both = features.take(np.tile(np.arange(size), 2)).with_treatment(doses.ravel())
    is_shifted = np.repeat([[0.0, 1.0]], size, axis=1)
    model = models.fit(f"treatment[{name}]", step, models.sample.treatment, both, is_shifted, "binary")
    shifted = np.array(model.predict_by_fold(features, models.folds_of(features), doses))
    return shifted / np.maximum(1 - shifted, SMALLEST_PROBABILITY)
