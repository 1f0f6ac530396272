"""What the built-in learners have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

import tmlekit as tk

EVERYTHING = tk.Supports(kinds=tk.ALL_KINDS, weights=True)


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
        chances = np.column_stack([predictor.predict(features) for predictor in self.predictors]) + 1e-12
        probabilities: tk.Floats = chances / chances.sum(axis=1, keepdims=True)
        return probabilities


def class_by_class(learner: tk.Learner, folded: tk.FoldedTask) -> list[tk.Predictor]:
    """Fit a categorical target with a learner of binary ones."""
    by_class = []
    for level in range(folded.task.classes):
        target = (folded.task.target == level).astype(float)
        task = replace(folded.task, target=target, kind="binary", classes=0)
        by_class.append(tk.cross_fit(learner, replace(folded, task=task, targets=target[None])).predictors)
    return [ClassByClass(predictors) for predictors in zip(*by_class, strict=True)]


def standardised_target(folded: tk.FoldedTask) -> tuple[tk.FoldedTask, float, float]:
    """A continuous target in standard units, with the centre and scale that undo them."""
    task = folded.task
    if task.kind != "continuous":
        return folded, 0.0, 1.0
    centre, scale = float(task.target.mean()), float(task.target.std()) or 1.0
    task = replace(task, target=(task.target - centre) / scale)
    return replace(folded, task=task, targets=(folded.targets - centre) / scale), centre, scale
