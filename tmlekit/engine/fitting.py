"""The first backward pass: every model that targeting needs, fitted once for all estimands."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Mask
from tmlekit._base.errors import DataError
from tmlekit._base.workers import Workers
from tmlekit.data.design import Design
from tmlekit.data.features import Features
from tmlekit.data.outcome import Outcome
from tmlekit.data.sample import Sample
from tmlekit.data.treatment import Treatment
from tmlekit.engine.nuisance import Predictions
from tmlekit.estimands.assignment import CERTAIN, Assignment
from tmlekit.estimands.plan import Plan
from tmlekit.learning.contract import FoldedTask, Learner, TargetKind, Task
from tmlekit.learning.crossfit import CrossFit, cross_fit

SMALLEST_PROBABILITY = 1e-12  # keeps every ratio finite


@dataclass(frozen=True)
class Learners:
    outcome: Learner
    propensity: Learner
    observation: Learner

    def of(self, modelled: Outcome | Treatment | Literal["observed"]) -> Learner:
        if isinstance(modelled, Outcome):
            return self.outcome
        return self.propensity if isinstance(modelled, Treatment) else self.observation


def fit_predictions(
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
) -> Predictions:
    fitter = _Fitter(sample, design, plan, learners, weights, seed, workers, keep_models, Predictions(folds))
    # By (policy, horizon): each fold's untargeted mean at the next step, shape (folds, rows at risk there).
    later: dict[tuple[int, int], Floats] = {}
    for step in reversed(range(len(sample.steps))):
        features = design.features(step, with_treatment=True)
        fitter.fit_treatment(step, features)
        fitter.fit_observation(step, features)
        later = fitter.fit_outcomes(step, features, later)
    return fitter.predictions


@dataclass(frozen=True)
class _Fitter:
    sample: Sample
    design: Design
    plan: Plan
    learners: Learners
    weights: Floats | None
    seed: int
    workers: Workers
    keep_models: bool
    predictions: Predictions

    def fit_treatment(self, step: int, features: Features) -> None:
        """The policy's density of each branch over the natural one."""
        assignments = [by_step[step] for by_step in self.plan.assignments]
        has_levels = self.sample.treatment.levels is not None and self.sample.received[step] is not None
        among_treated = any(population.treated_with is not None for population in self.plan.populations)
        if has_levels and (among_treated or any(assignment.kind != "natural" for assignment in assignments)):
            self.predictions.propensities[step] = self._propensities(step)
        for policy, assignment in enumerate(assignments):
            if assignment.kind == "natural":
                ratio = CERTAIN
            elif has_levels:
                ratio = _discrete_ratio(assignment, self.predictions.propensities[step])
            else:
                ratio = self._dose_ratio(policy, step, features)
            self.predictions.treatment_ratios[policy, step] = ratio

    def _propensities(self, step: int) -> Floats:
        features = self.design.features(step, with_treatment=False)
        received, classes = np.asarray(self.sample.received[step]), len(self.sample.treatment.levels or ())
        kind: TargetKind = "binary" if classes == 2 else "categorical"
        model = self._fit("treatment", step, self.sample.treatment, features, received[None], kind)
        chances = model.predict_by_fold(features, self._folds(features))[0]
        return np.maximum(np.array([1 - chances, chances]) if classes == 2 else chances.T, SMALLEST_PROBABILITY)

    def _dose_ratio(self, policy: int, step: int, features: Features) -> Floats:
        """The odds that a row is a shifted copy and not a natural one equal the density ratio."""
        values, size = self.plan.assignments[policy][step].values, len(features)
        if (values[0] == values[1]).all():
            return np.ones_like(values)
        both = features.take(np.tile(np.arange(size), 2)).with_treatment(values.ravel())
        name = f"treatment[{self.plan.policies[policy]}]"
        model = self._fit(name, step, self.sample.treatment, both, np.repeat([[0.0, 1.0]], size, axis=1), "binary")
        shifted = np.array(model.predict_by_fold(features, self._folds(features), values))
        return shifted / np.maximum(1 - shifted, SMALLEST_PROBABILITY)

    def fit_observation(self, step: int, features: Features) -> None:
        observed = self.sample.steps[step].observed
        if observed.all():
            return
        model = self._fit("observed", step, "observed", features, observed[None].astype(float), "binary")
        for policy, chances in self._held_out(model, features, step, list(range(len(self.plan.policies)))).items():
            self.predictions.observation[policy, step] = np.maximum(chances, SMALLEST_PROBABILITY)

    def fit_outcomes(
        self, step: int, features: Features, later: dict[tuple[int, int], Floats]
    ) -> dict[tuple[int, int], Floats]:
        """Regress each policy's next-step mean, or the outcome where it is settled, on the history."""
        follow_up, outcome = self.sample.steps[step], self.sample.outcome
        # Policies share a regression unless a later treatment has already set them apart.
        sharing: dict[tuple[int, int | None], list[int]] = defaultdict(list)
        for policy, horizon in dict.fromkeys((key.policy, key.horizon) for key in self.plan.means):
            if horizon >= step:
                apart = any(received is not None for received in self.sample.received[step + 1 : horizon + 1])
                sharing[horizon, policy if apart else None].append(policy)

        means = {}
        for (horizon, owner), policies in sharing.items():
            targets, kind = outcome.to_learner(follow_up.outcome)[None], outcome.kind
            if horizon > step:
                following = later[policies[0], horizon]
                targets = targets.repeat(len(following), axis=0)
                targets[:, follow_up.continues] = following
                kind = "continuous" if kind == "continuous" else "fractional"
            name = "outcome" + ("" if owner is None else f"[{self.plan.policies[owner]}]")
            name += f", horizon {self.sample.roles.number(horizon)}" if self.sample.roles.survival else ""
            model = self._fit(name, step, outcome, features, targets, kind, follow_up.observed)
            if step == 0:
                held_out = self._held_out(model, features, step, policies)
            else:
                held_out = {}
                for policy in policies:
                    held_out[policy], means[policy, horizon] = self._by_every_fold(model, features, step, policy)
            for policy, predicted in held_out.items():
                self.predictions.outcomes[policy, horizon, step] = outcome.from_learner(predicted)
        return means

    def _held_out(self, model: CrossFit, features: Features, step: int, policies: list[int]) -> dict[int, Floats]:
        values = [self.plan.assignments[policy][step].values for policy in policies]
        predicted = iter(model.predict_by_fold(features, self._folds(features), np.concatenate(values)))
        return {policy: np.array([next(predicted) for _ in own]) for policy, own in zip(policies, values, strict=True)}

    def _by_every_fold(self, model: CrossFit, features: Features, step: int, policy: int) -> tuple[Floats, Floats]:
        """Held-out predictions, and each fold's own pseudo-outcome: a shared one would leak across folds."""
        assignment = self.plan.assignments[policy][step]
        folds = range(model.folded.count)
        branches = [features.with_treatment(values) for values in assignment.values]
        predicted = np.array([[model.predict(fold, branch) for branch in branches] for fold in folds])
        own = self._folds(features)[None, None]
        held_out = predicted[0] if len(folds) == 1 else np.take_along_axis(predicted, own, axis=0)[0]
        return held_out, assignment.average(predicted)

    def _folds(self, features: Features) -> Indices:
        return self.predictions.folds[features.rows]

    def _fit(
        self,
        name: str,
        step: int,
        models: Outcome | Treatment | Literal["observed"],
        features: Features,
        targets: Floats,
        kind: TargetKind,
        usable: Mask | None = None,
    ) -> CrossFit:
        number = 1
        if len(self.sample.steps) > 1:
            number = self.sample.roles.number(step)
            name += f", {'after ' * self.sample.roles.steps[step].interim}step {number}"
        self.workers.begin(name)
        if self.weights is not None:
            counted = self.weights[features.rows] > 0
            usable = counted if usable is None else usable & counted
        if usable is not None and not usable.all():
            features, targets = features.take(usable.nonzero()[0]), targets[:, usable]
        rows, fold, count = features.rows, self._folds(features), int(self.predictions.folds.max()) + 1
        if len(fold) == 0 or (count > 1 and fold.min() == fold.max()):
            raise DataError(
                f"Too few rows are left to fit the model of {name}: the {len(fold)} that there are lie in one fold. "
                "End the analysis earlier, or pass folds=1."
            )
        # The classifier of a dose sees each row twice.
        has_copies = isinstance(models, Treatment) and models.levels is None
        task = Task(
            features,
            targets[0] if len(targets) == 1 else targets[fold, np.arange(len(rows))],
            kind,
            weights=None if self.weights is None else self.weights[rows],
            groups=self.sample.clusters[rows] if self.sample.clusters is not None else rows if has_copies else None,
            seed=self.seed,
            classes=len(self.sample.treatment.levels or ()) if kind == "categorical" else 0,
            step=number - 1,
            workers=self.workers,
            models=models,
        )
        model = cross_fit(self.learners.of(models), FoldedTask(task, fold, count, targets))
        self.predictions.reports[name] = model.report
        if self.keep_models:
            self.predictions.models[name] = model.predictors
        return model


def _discrete_ratio(assignment: Assignment, propensities: Floats) -> Floats:
    size = propensities.shape[1]
    natural: Floats = propensities.take(assignment.values.astype(np.intp) * size + np.arange(size))
    if assignment.by_natural_level is None:
        return assignment.probabilities / natural
    # A modified policy reaches a level from every natural level that it sends there.
    reached: Floats = (propensities * (assignment.by_natural_level == assignment.values[:, None])).sum(axis=1)
    return reached / natural
