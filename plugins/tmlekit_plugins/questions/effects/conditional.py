"""Conditional effects, learned in each fold from the doubly robust pseudo-outcome (a DR-learner)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

import tmlekit as tk

DEFAULT_LAST_STAGE = "effect_stack"
SMALLEST_RELATIVE_CHANCE = 0.02  # of an arm's mean chance; below it, one row's error would swamp its neighbours


def learn_effects(fitted: tk.FittedModels, level: int, learner: tk.Learner) -> tk.CrossFit:
    """Each fold's model of E[Y(level) - Y(reference) | covariates].

    With Q the outcome model, and p(a) the chance of receiving a and being observed, the learner's target is the
    difference between the two arms of

        Q(a) + 1{A = a, observed} (Y - Q(a)) / p(a),

    whose conditional mean is the effect if either Q or p is right. If it takes weights, rows count by their
    ``precision``. If it has ``starting_from``, it is also offered Q(level) - Q(reference) as a first guess.
    """
    return tk.cross_fit(
        with_first_guess(learner, fitted, level), effect_task(fitted, level, learner, [fitted.outcomes])
    )


def learn_effects_on_risk(fitted: tk.FittedModels, level: int, learner: tk.Learner) -> tk.CrossFit:
    """The same from ``models_of_risk``. The hazards predict only their own table, so they offer no first guess."""
    return tk.cross_fit(learner, effect_task(fitted, level, learner, [fitted.outcomes]))


def models_of_risk(fit: tk.Fit, weights: tk.Floats | None, seed: int, workers: tk.Workers) -> tk.FittedModels:
    """For a time to an event, the risk by the last horizon. Each row has an unbiased stand-in for its outcome."""
    sample, predictions, last = fit.sample, fit.predictions, len(fit.sample.endpoints) - 1
    assert fit.design is not None and sample.treatment.levels is not None
    stand_ins, features = predictions.endpoint_values[last], fit.design.features(0, with_treatment=False)
    task = tk.Task(features, stand_ins, "continuous", weights, sample.fold_groups, seed, workers=workers)
    risks = np.vstack([predictions.outcomes[arm, last, 0] for arm in range(len(sample.treatment.levels))])
    return tk.FittedModels(
        tk.FoldedTask(task, predictions.folds, int(predictions.folds.max()) + 1, stand_ins[None]),
        np.asarray(sample.received[0]),
        sample.steps[0].observed,
        risks,
        predictions.propensities[0],
        np.ones(risks.shape),
        lambda fold, rows: risks[:, rows.rows],
        sample.treatment.levels,
    )


def effect_task(
    fitted: tk.FittedModels, level: int, learner: tk.Learner, outcomes: Sequence[tk.Floats]
) -> tk.FoldedTask:
    """The regression of the pseudo-outcome, among rows with weight. ``outcomes`` holds one Q, or one for each fold."""
    folded, arms = fitted.folded, [0, level]
    task, predicted = folded.task, np.array([by_level[arms] for by_level in outcomes])
    is_seen = (fitted.received == np.array(arms)[:, None]) & fitted.observed
    by_arm = predicted + is_seen * (task.target - predicted) / _chances(fitted, level)
    targets, weights = by_arm[:, 1] - by_arm[:, 0], task.weights
    if tk.Supports.of(learner).weights:
        weights = precision(fitted, level) * (1.0 if weights is None else weights)
        weights /= weights.mean()
    target = targets[folded.fold % len(targets), np.arange(len(folded.fold))]
    task = tk.Task(task.features, target, "continuous", weights, task.groups, task.seed, workers=task.workers)
    folded = replace(folded, task=task, targets=targets)
    return folded if weights is None or weights.all() else folded.take(weights.nonzero()[0])


def with_first_guess(learner: tk.Learner, fitted: tk.FittedModels, level: int) -> tk.Learner:
    """The learner, with the effect that each fold's outcome model implies if it can start from one."""
    if not hasattr(learner, "starting_from"):
        return learner
    started: tk.Learner = learner.starting_from(_OutcomeModel(fitted.predict_outcomes, level))
    return started


def precision(fitted: tk.FittedModels, level: int) -> tk.Floats:
    """The reciprocal of the pseudo-outcome's variance, up to a factor: g (1 - g) for two arms without losses."""
    weights: tk.Floats = 1 / (1 / _chances(fitted, level)).sum(axis=0)
    return weights


def held_out_effects(fitted: tk.FittedModels, model: tk.CrossFit) -> tk.Floats:
    """Each row's effect, from the fold that holds it out. Rows of weight 0 get one too."""
    return model.predict_by_fold(fitted.folded.task.features, fitted.folded.fold)[0]


def _chances(fitted: tk.FittedModels, level: int) -> tk.Floats:
    """Of receiving the reference, or the level, and being observed: shape (2, rows)."""
    chances = (fitted.propensities * fitted.observation)[[0, level]]
    return np.asarray(np.maximum(chances, SMALLEST_RELATIVE_CHANCE * chances.mean(axis=1, keepdims=True)))


@dataclass(frozen=True, eq=False)
class _OutcomeDifference:
    predict_outcomes: Callable[[int, tk.Features], tk.Floats]
    level: int
    fold: int

    def predict(self, features: tk.Features) -> tk.Floats:
        outcomes = self.predict_outcomes(self.fold, features)
        return np.asarray(outcomes[self.level] - outcomes[0])


@dataclass(frozen=True, eq=False)
class _OutcomeModel:
    """A learner with nothing left to learn: each fold's outcome model already implies an effect."""

    predict_outcomes: Callable[[int, tk.Features], tk.Floats]
    level: int

    label: ClassVar[str] = "outcome model"
    supports: ClassVar[tk.Supports] = tk.Supports(weights=True)

    def fit(self, task: tk.Task) -> tk.Predictor:
        return _OutcomeDifference(self.predict_outcomes, self.level, 0)

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        return [_OutcomeDifference(self.predict_outcomes, self.level, fold) for fold in range(folded.count)]
