"""Cross-fits one model of an analysis, and predicts from it under a policy."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Mask
from tmlekit._base.errors import DataError
from tmlekit._base.workers import Workers
from tmlekit.data.design import Design
from tmlekit.data.endpoints import Endpoint
from tmlekit.data.features import Features
from tmlekit.data.outcome import Outcome
from tmlekit.data.sample import Sample
from tmlekit.data.treatment import Treatment
from tmlekit.engine.nuisance import Predictions
from tmlekit.engine.small_moves import smooth_over_small_moves
from tmlekit.estimands.assignment import Assignment
from tmlekit.learning.contract import FoldedTask, Learner, Rate, TargetKind, Task
from tmlekit.learning.crossfit import CrossFit, cross_fit
from tmlekit.learning.memory import Memory

Modelled = Outcome | Treatment | Literal["observed"] | Rate


@dataclass(frozen=True)
class Learners:
    """The learner of each model."""

    outcome: Learner
    """Of outcomes, and of the rates of events."""
    propensity: Learner
    """Of treatment."""
    observation: Learner
    """Of staying observed."""

    def of(self, modelled: Modelled) -> Learner:
        """The learner for a target.

        Parameters
        ----------
        modelled
            What the target stands for, as in ``Task.models``.
        """
        if isinstance(modelled, Outcome) or modelled == "event rate":
            return self.outcome
        return self.propensity if isinstance(modelled, Treatment) else self.observation


@dataclass(frozen=True, eq=False)
class Models:
    """What all the models of one split share. Their held-out predictions gather in ``predictions``."""

    sample: Sample
    """Everything about the rows except their covariates."""
    design: Design
    """The covariates: ``design.features(step, with_treatment)`` gives what a model sees."""
    learners: Learners
    """The ``outcome``, ``propensity`` and ``observation`` learners."""
    weights: Floats | None
    """Shape (rows,): the weights that every model is fitted under. A row of weight 0 is predicted, but not fitted."""
    seed: int
    """The only source of randomness."""
    workers: Workers
    """``workers.map`` uses the fit's threads, and ``workers.expect`` announces further models."""
    keep: bool
    """Whether the fitted predictors are kept."""
    predictions: Predictions
    """The folds, and what has been predicted so far."""
    shared: dict[Any, Any] = field(default_factory=dict)
    """Holds whatever is fitted once for several steps, policies or outcomes, under a key of its owner's choice."""
    memory: Memory | None = None
    """The models of treatment and loss that other analyses of these rows have fitted in this split."""

    def at(self, endpoint: Endpoint) -> "Models":
        """The same, for an endpoint that may have values of its own.

        Parameters
        ----------
        endpoint
            One of the plan's.
        """
        return self if endpoint.follow_up is None else replace(self, sample=self.sample.at(endpoint))

    def fit(
        self,
        name: str,
        step: int | tuple[int, ...],
        modelled: Modelled,
        features: Features,
        targets: Floats,
        kind: TargetKind,
        usable: Mask | None = None,
        is_pseudo_outcome: bool = False,
    ) -> CrossFit:
        """Cross-fit one regression, and keep its report.

        Parameters
        ----------
        name
            What progress and the diagnostics call it.
        step
            From 0; or the steps whose rows are stacked in it.
        modelled
            What the target stands for, which picks the learner: a ``tk.Outcome``, a ``tk.Treatment``, "observed",
            "event rate" or "observation rate".
        features
            The inputs.
        targets
            Shape (folds or 1, rows).
        kind, is_pseudo_outcome
            As in ``tk.Task``.
        usable
            The rows to fit on; by default all.
        """
        sample, steps = self.sample, step if isinstance(step, tuple) else (step,)
        number = sample.roles.number(steps[0])
        if len(sample.steps) > 1:
            when = f"step {number}" if len(steps) == 1 else f"steps {number} to {sample.roles.number(steps[-1])}"
            name += f", after {when}" if sample.roles.steps[steps[0]].interim else f", {when}"
        self.workers.begin(name)
        task = Task(
            features,
            targets[0] if len(targets) == 1 else targets[self.folds_of(features), np.arange(len(features))],
            kind,
            seed=self.seed,
            classes=len(sample.treatment.levels or ()) if kind == "categorical" else 0,
            step=number - 1,
            workers=self.workers,
            models=modelled,
            is_pseudo_outcome=is_pseudo_outcome,
            pooled_steps=len(steps),
        )
        groups = sample.fold_groups
        if groups is None and len(steps) > 1:
            groups = np.arange(sample.size)  # each person has a row for each step
        folded = in_folds(name, task, targets, usable, self.predictions.folds, self.weights, groups)
        if self.memory is None or isinstance(modelled, Outcome) or modelled == "event rate":
            model = cross_fit(self.learners.of(modelled), folded)
        else:
            model = self.memory.cross_fit(self.learners.of(modelled), folded)
        self.predictions.reports[name] = model.report
        if self.keep:
            self.predictions.models[name] = model.predictors
        regresses_on_dose = sample.treatment.levels is None and features.treatment is not None and not task.is_shift
        return smooth_over_small_moves(model, features) if regresses_on_dose and len(steps) == 1 else model

    def folds_of(self, features: Features) -> Indices:
        """The fold that holds out each of some rows.

        Parameters
        ----------
        features
            The rows.
        """
        return self.predictions.folds[features.rows]

    def held_out(self, model: CrossFit, features: Features, assignments: Sequence[Assignment]) -> list[Floats]:
        """For each assignment, the held-out prediction at each branch, shape (branches, rows).

        Parameters
        ----------
        model, features
            What was fitted, and the rows to predict.
        assignments
            The treatments to predict under.
        """
        # Policies with the same branches, such as the points of a curve, share their predictions.
        distinct: list[Floats] = []
        which = []
        for assignment in assignments:
            matches = [index for index, values in enumerate(distinct) if _are_same_levels(values, assignment.values)]
            which.append(matches[0] if matches else len(distinct))
            distinct += [] if matches else [assignment.values]
        predicted = iter(model.predict_by_fold(features, self.folds_of(features), np.concatenate(distinct)))
        by_values = [np.array([next(predicted) for _ in values]) for values in distinct]
        return [by_values[index] for index in which]

    def own_fold(self, by_fold: Floats, features: Features) -> Floats:
        """From every fold's predictions, those of the fold that holds each row out.

        Parameters
        ----------
        by_fold
            Shape (folds, branches, rows).
        features
            The rows.
        """
        if len(by_fold) == 1:
            return np.asarray(by_fold[0])
        return np.asarray(np.take_along_axis(by_fold, self.folds_of(features)[None, None], axis=0)[0])


def _are_same_levels(one: Floats, other: Floats) -> bool:
    return one.shape == other.shape and one[0, 0] == other[0, 0] and bool((one == other).all())


def in_folds(
    name: str,
    task: Task,
    targets: Floats,
    usable: Mask | None,
    folds: Indices,
    weights: Floats | None,
    clusters: Indices | None,
) -> FoldedTask:
    """A task's usable rows, with their folds, sampling weights and clusters. Those three cover the whole table."""
    features, target = task.features, task.target
    if weights is not None:
        counted = weights[features.rows] > 0
        usable = counted if usable is None else usable & counted
    if usable is not None and not usable.all():
        features, target, targets = features.take(usable.nonzero()[0]), target[usable], targets[:, usable]
    rows, count = features.rows, int(folds.max()) + 1
    fold = folds[rows]
    if len(fold) == 0 or (count > 1 and fold.min() == fold.max()):
        raise DataError(
            f"Too few rows are left to fit the model of {name}: the {len(fold)} that there are lie in one fold. "
            "End the analysis earlier, or pass folds=1."
        )
    groups = None if clusters is None else clusters[rows]
    if groups is None and isinstance(task.models, Treatment) and task.models.levels is None:
        groups = rows  # the classifier of a dose sees each row twice
    own_weights = None if weights is None else weights[rows]
    return FoldedTask(
        replace(task, features=features, target=target, weights=own_weights, groups=groups), fold, count, targets
    )
