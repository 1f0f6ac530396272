"""The promises of an estimand or a policy."""

import tempfile
import warnings
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats
from tmlekit._base.errors import OptionError, TmlekitWarning
from tmlekit.data.features import Features
from tmlekit.estimator import TMLE
from tmlekit.learning.contract import ALL_KINDS, Supports, Task
from tmlekit.result import Result, load
from tmlekit.testing.case import Broken, ConformanceError, Subject, can_be_sent_to_a_worker, require

ONE_STEP: dict[str, Any] = {"outcome": "y", "treatment": "a", "covariates": ["x1", "x2"]}
TWO_STEPS: dict[str, Any] = {
    "outcome": "y",
    "treatment": ["a", "a2"],
    "covariates": ["x1"],
    "time_varying": [[], ["l"]],
}
NUDGE = 1e-4
DIRECTIONS = 3
TOLERANCE = 1e-4  # in standard errors


@dataclass(frozen=True)
class _Cells:
    means: dict[bytes, Any]
    otherwise: Any

    def predict(self, features: Features) -> Floats:
        return np.array([self.means.get(row.tobytes(), self.otherwise) for row in features.matrix + 0.0])


class _Saturated:
    """The target's weighted mean in each combination of the features."""

    supports: ClassVar[Supports] = Supports(kinds=ALL_KINDS, weights=True)

    def fit(self, task: Task) -> _Cells:
        target = np.eye(task.classes)[task.target.astype(int)] if task.kind == "categorical" else task.target
        weights = np.ones(len(target)) if task.weights is None else task.weights
        cells, codes = np.unique(task.features.matrix + 0.0, axis=0, return_inverse=True)
        rows = (codes == index for index in range(len(cells)))
        means = {
            cell.tobytes(): np.average(target[own], 0, weights[own]) for cell, own in zip(cells, rows, strict=True)
        }
        return _Cells(means, np.average(target, 0, weights))


def discrete_table(names: list[str]) -> pd.DataFrame:
    """Every combination of x1 in 0, 1, 2 and these 0/1 columns, each a random number of times."""
    cells = pd.DataFrame(product(range(3), *([0, 1] for _ in names)), columns=["x1", *names])
    return cells.loc[cells.index.repeat(np.random.default_rng(0).integers(1, 13, len(cells)))].reset_index(drop=True)


def _fit(estimand: Any, data: Any, roles: dict[str, Any]) -> Result:
    estimator = TMLE(
        outcome_learner=_Saturated(), propensity_learner=_Saturated(), folds=1, propensity_bound=0, progress=False
    )
    with warnings.catch_warnings(action="ignore", category=TmlekitWarning):
        return estimator.fit(data, **roles, estimands={"it": estimand})


def _compare_with_derivative(estimand: Any, data: pd.DataFrame, roles: dict[str, Any]) -> None:
    """With saturated models the estimate is the estimand of the table's own distribution, which weights can tilt."""
    result = _fit(estimand, data, roles)
    influence, labels = result.inference.repeats[0].influence, [q.label for q in result.inference.plan.quantities]
    for direction in np.random.default_rng(1).normal(size=(DIRECTIONS, len(data))):
        up, down = (
            _fit(estimand, data.assign(tilt=1 + nudge * direction), roles | {"weights": "tilt"}).inference.values
            for nudge in (NUDGE, -NUDGE)
        )
        numerical, claimed = (up - down) / (2 * NUDGE), direction @ influence / len(data)
        allowed = TOLERANCE * influence.std(axis=0) / len(data) ** 0.5 + 1e-9 * (1 + np.abs(up))
        for label, seen, given, slack in zip(labels, numerical, claimed, allowed, strict=True):
            require(
                abs(seen - given) <= slack,
                f"a tilt of the rows moves {label!r} at the rate {seen:.4g}, but its influence values say {given:.4g}",
            )


def check_influence(estimand: Any, data: pd.DataFrame, **roles: Any) -> None:
    """Compare an estimand's influence values with a numerical derivative, on a table of your own.

    Parameters
    ----------
    estimand
        An estimand or a policy, or its name or option dict.
    data
        A small table of discrete columns, in which every combination of covariates and treatments occurs.
    **roles
        The arguments of ``fit``, without ``estimands`` or ``weights``.
    """
    try:
        _compare_with_derivative(estimand, data, roles)
    except Broken as error:
        raise ConformanceError(f"The influence values are not the estimand's derivative: {error}.") from None


def influence_is_the_derivative(subject: Subject) -> None:
    """With saturated models, its influence values are the derivative of its estimate in each row's weight.

    A term is missing or wrong. If it uses the propensity, check the `derivative` of its tk.OfPropensity.
    """
    _compare_with_derivative(subject.component, discrete_table(["x2", "a", "y"]), ONE_STEP)


def influence_is_the_derivative_over_time(subject: Subject) -> None:
    """The same holds with a treatment at each of two steps, unless it refuses them.

    Check the `derivative` of its tk.OfPropensity, or raise a tk.OptionError if there are several treatments.
    """
    data = discrete_table(["a", "l", "a2", "y"])
    try:
        _fit(subject.component, data, TWO_STEPS)
    except OptionError:
        return
    _compare_with_derivative(subject.component, data, TWO_STEPS)


def survives_saving(subject: Subject) -> None:
    """A saved result can be retargeted, and gives the same estimates.

    Build its formulas with arithmetic and their methods. A file cannot hold the code of a tk.Function.
    """
    require_same_after_saving(_fit(subject.component, discrete_table(["x2", "a", "y"]), ONE_STEP))


def require_same_after_saving(result: Result, **components: Any) -> None:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore", category=TmlekitWarning):
        result.save(path := Path(folder) / "result.tmle")
        again = load(path).retarget(**components)
    require(np.allclose(again.inference.values, result.inference.values, equal_nan=True), "the estimates changed")


CHECKS = (influence_is_the_derivative, influence_is_the_derivative_over_time, survives_saving, can_be_sent_to_a_worker)
