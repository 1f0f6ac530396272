"""The further promises of a propensity learner that gives weights. One that gives probabilities keeps them all."""

from dataclasses import replace
from unittest import SkipTest

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit._base.errors import OptionError
from tmlekit.data.features import Variable
from tmlekit.data.treatment import Treatment
from tmlekit.learning.contract import Task
from tmlekit.learning.crossfit import cross_fit
from tmlekit.testing.case import Subject, require
from tmlekit.testing.tasks import ROWS, example, kinds_of


def _confounded(subject: Subject) -> Task:
    """A 0/1 target that is likelier where the first column is high."""
    problem = example(subject, "binary")
    return problem.with_target(1 / (1 + np.exp(0.3 - problem.task.features.matrix[:, 0])))


def _weights(subject: Subject, task: Task) -> Floats | None:
    if "binary" not in kinds_of(subject):
        return None
    try:
        fit = cross_fit(subject.component, task.as_one_fold())
    except OptionError:  # a learner may refuse a kind of task
        return None
    return fit.weights_by_fold(task.features, np.zeros(len(task.target), dtype=np.intp)) if fit.gives_weights else None


def _require_balance(weights: Floats, values: Floats, goal: Floats, whom: str) -> None:
    """The weights total as many rows as the goal has, and close half of the gap between the two means."""
    total = weights.sum() / len(goal)
    require(0.8 < total < 1.25, f"the weights of {whom} total {total:.2f} times what they should")
    plain, weighted = values.mean(), np.average(values, weights=weights)
    seen = f"the weights move the mean of {whom} from {plain:.2f} to {weighted:.2f}, for a goal of {goal.mean():.2f}"
    require(abs(weighted - goal.mean()) < abs(plain - goal.mean()) / 2, seen)


def weights_balance_each_group(subject: Subject) -> None:
    """If it gives weights, each arm, and the observed rows, stand for all rows once they are weighted.

    Estimate 1 / g for each level, in the order of the levels, and do not scale the weights to a mean of 1. If
    task.models is "observed", give one weight for each row.
    """
    task = _confounded(subject)
    x = task.features.matrix[:, 0]
    if (weights := _weights(subject, task)) is None:
        raise SkipTest("it gives probabilities, not weights")
    for level in (0, 1):
        arm = task.target == level
        _require_balance(weights[arm, level], x[arm], x, f"arm {level}")
    if (weights := _weights(subject, replace(task, models="observed"))) is not None:
        _require_balance(weights[task.target == 1], x[task.target == 1], x, "the observed rows")


def weights_follow_a_shift(subject: Subject) -> None:
    """If it gives weights, the natural doses resemble the shifted ones once they are weighted.

    If task.is_shift, give each row the density of the shifted dose over that of the natural one, or raise
    tk.OptionError.
    """
    task = _confounded(subject)
    if _weights(subject, task) is None:
        raise SkipTest("it gives probabilities, not weights")
    features = task.features.take(np.tile(np.arange(ROWS), 2))
    dose = task.features.matrix[:, 0] / 2 + np.random.default_rng(2).normal(size=ROWS)
    features = replace(
        features,
        matrix=np.asfortranarray(np.column_stack([features.matrix, np.r_[dose, dose + 0.5]])),
        variables=(*features.variables, Variable("dose", is_treatment=True)),
        treatment="dose",
    )
    copies = Task(features, np.repeat([0.0, 1.0], ROWS), "binary", groups=features.rows, models=Treatment(None))
    if (weights := _weights(subject, copies)) is None:
        raise SkipTest("it refuses a shift of a dose")
    _require_balance(weights[:ROWS], dose, dose + 0.5, "the natural doses")


CHECKS = (weights_balance_each_group, weights_follow_a_shift)
