"""What the built-in learners have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

import tmlekit as tk

EVERYTHING = tk.Supports(kinds=tk.ALL_KINDS, weights=True)
NESTED_CELLS = 1_000_000
FEWEST_PAIRED_FOLDS = 10
FEWEST_PAIRED_ROWS = 4_000

Pairing = bool | Literal["auto"]


class TunedLearner(tk.Options):
    """A learner that fits all folds at once, and makes its choices from their pooled held-out risk."""

    @property
    def supports(self) -> tk.Supports:
        return EVERYTHING

    def fit(self, task: tk.Task) -> tk.Predictor:
        return self.fit_folds(task.with_inner_folds())[-1]

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        raise NotImplementedError


@dataclass(frozen=True)
class ClassByClass:
    """Class probabilities from a binary model of each class, scaled to sum to one."""

    predictors: Sequence[tk.Predictor]

    def predict(self, features: tk.Features) -> tk.Floats:
        return as_probabilities([predictor.predict(features) for predictor in self.predictors])


def workers_for_nesting(task: tk.Task) -> tk.Workers:
    """For jobs that start threads of their own. On a small table, running those side by side only adds memory."""
    return task.workers if task.features.matrix.size >= NESTED_CELLS else task.workers.serial()


def pairs_folds(pairing: Pairing, folded: tk.FoldedTask) -> bool:
    """Whether two folds share a fit to the rows outside both. With "auto", only if the rows are many."""
    is_wanted = len(folded.fold) >= FEWEST_PAIRED_ROWS if pairing == "auto" else pairing
    # A fold's own target was made from its partner's rows, so it cannot be shared.
    return is_wanted and folded.count >= FEWEST_PAIRED_FOLDS and len(folded.targets) == 1


def merged_folds(folded: tk.FoldedTask, pair_of: tk.Indices) -> tk.FoldedTask:
    """The task with a fold for each pair, given each fold's pair."""
    return replace(folded, fold=pair_of[folded.fold], count=int(pair_of.max()) + 1)


def as_probabilities(by_class: Sequence[tk.Floats]) -> tk.Floats:
    chances = np.column_stack(by_class) + 1e-12
    probabilities: tk.Floats = chances / chances.sum(axis=1, keepdims=True)
    return probabilities


def class_by_class(learner: tk.Learner, folded: tk.FoldedTask) -> list[tk.Predictor]:
    """Fit a categorical target with a learner of binary ones."""
    by_class = [
        tk.cross_fit(learner, replace(folded, task=task, targets=task.target[None])).predictors
        for task in task_per_class(folded.task)
    ]
    return [ClassByClass(predictors) for predictors in zip(*by_class, strict=True)]


def task_per_class(task: tk.Task) -> list[tk.Task]:
    """A binary task for each class of a categorical one; any other task as it is."""
    if task.kind != "categorical":
        return [task]
    indicators = ((task.target == level).astype(float) for level in range(task.classes))
    return [replace(task, target=indicator, kind="binary", classes=0) for indicator in indicators]


def target_columns(task: tk.Task) -> tk.Floats:
    """The target in the shape of its predictions: if categorical, an indicator for each class."""
    return np.eye(task.classes)[task.target.astype(np.intp)] if task.kind == "categorical" else task.target


def standardised_target(folded: tk.FoldedTask) -> tuple[tk.FoldedTask, float, float]:
    """A continuous target in standard units, with the centre and scale that undo them."""
    task = folded.task
    if task.kind != "continuous":
        return folded, 0.0, 1.0
    centre, scale = float(task.target.mean()), float(task.target.std()) or 1.0
    task = replace(task, target=(task.target - centre) / scale)
    return replace(folded, task=task, targets=(folded.targets - centre) / scale), centre, scale
