"""Fits a regression once, however many analyses of the same rows ask for it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tmlekit.learning.contract import FoldedTask, Learner
from tmlekit.learning.crossfit import CrossFit, cross_fit


@dataclass(frozen=True, eq=False)
class Memory:
    """The models that have been fitted in one split of one table."""

    models: list[CrossFit] = field(default_factory=list)

    def cross_fit(self, learner: Learner, folded: FoldedTask) -> CrossFit:
        """An earlier model is used only if all that its learner saw was the same, so sharing changes no number."""
        for model in self.models:
            if _is_same_task(model.folded, folded) and _is_same_learner(model.learner, learner):
                return model
        self.models.append(cross_fit(learner, folded))
        return self.models[-1]


def _is_same_learner(one: Learner, other: Learner) -> bool:
    try:
        return one is other or bool(one == other)
    except ValueError:  # their options hold arrays
        return False


def _is_same_task(one: FoldedTask, other: FoldedTask) -> bool:
    return _facts(one) == _facts(other) and all(map(np.array_equal, _arrays(one), _arrays(other)))


def _facts(folded: FoldedTask) -> tuple[Any, ...]:
    task = folded.task
    return task.kind, task.step, task.pooled_steps, task.models, task.features.variables, folded.count


def _arrays(folded: FoldedTask) -> tuple[Any, ...]:
    task = folded.task
    return folded.targets, folded.fold, task.weights, task.groups, task.features.rows, task.features.matrix
