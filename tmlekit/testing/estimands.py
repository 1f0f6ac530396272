"""The promises of an estimand or a policy."""

import tempfile
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, ClassVar
from unittest import SkipTest

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats
from tmlekit._base.errors import OptionError, TmlekitWarning
from tmlekit.analysis import Analysis
from tmlekit.data.features import Features
from tmlekit.data.sample import Sample
from tmlekit.engine.layout import Layout
from tmlekit.estimands.plan import Plan
from tmlekit.estimands.planning import plan_analysis
from tmlekit.estimator import TMLE
from tmlekit.gathering import load
from tmlekit.learning.contract import ALL_KINDS, Supports, Task
from tmlekit.plugin.registry import get_registry
from tmlekit.result import Result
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


class _NoOtherLearner(Layout):
    """An outcome's own learner would not be saturated."""

    def review(self, sample: Sample, plan: Plan) -> Plan:
        return replace(
            plan, endpoints=tuple(replace(each, learner=None) if each.learner else each for each in plan.endpoints)
        )


def discrete_table(**values: Iterable[Any]) -> pd.DataFrame:
    """A table for ``example_analysis``, in which every combination of some values occurs a few times.

    Parameters
    ----------
    **values
        By column, the values that it takes.
    """
    cells = pd.DataFrame(product(*values.values()), columns=list(values))
    return cells.loc[cells.index.repeat(np.random.default_rng(0).integers(1, 13, len(cells)))].reset_index(drop=True)


def _example(subject: Subject) -> tuple[pd.DataFrame, dict[str, Any]]:
    data, roles = subject.example() or (discrete_table(x1=range(3), x2=[0, 1], a=[0, 1], y=[0, 1]), ONE_STEP)
    return data, roles | {"estimands": {"it": subject.component}}


def fit_saturated(data: Any, roles: dict[str, Any]) -> Result:
    """A fit by the first method that the estimands allow."""
    analysis = Analysis(**roles)
    roles = roles | {"design": [*analysis.design, _NoOtherLearner()]}
    methods = next(iter(plan_analysis(data, analysis)[1].methods.values()), ["tmle"])
    estimator = TMLE(
        outcome_learner=_Saturated(),
        propensity_learner=_Saturated(),
        folds=1,
        propensity_bound=0,
        progress=False,
        method=methods[0],
    )
    with warnings.catch_warnings(action="ignore", category=TmlekitWarning):
        result: Result = estimator.fit(data, **roles)
    return result


def compare_with_derivative(data: pd.DataFrame, roles: dict[str, Any]) -> None:
    """With saturated models the estimate is the estimand of the table's own distribution, which weights can tilt."""
    result = fit_saturated(data, roles)
    influence, labels = result.inference.repeats[0].influence, [q.label for q in result.inference.plan.quantities]
    for direction in np.random.default_rng(1).normal(size=(DIRECTIONS, len(data))):
        up, down = (
            fit_saturated(data.assign(tilt=1 + nudge * direction), roles | {"weights": "tilt"}).inference.values
            for nudge in (NUDGE, -NUDGE)
        )
        # Any rows that a layout adds come after the table's own.
        numerical, claimed = (up - down) / (2 * NUDGE), direction @ influence[: len(data)] / len(influence)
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
        compare_with_derivative(data, roles | {"estimands": {"it": estimand}})
    except Broken as error:
        raise ConformanceError(f"The influence values are not the estimand's derivative: {error}.") from None


def influence_is_the_derivative(subject: Subject) -> None:
    """With saturated models, its influence values are the derivative of its estimate in each row's weight.

    A term is missing or wrong. If it uses the propensity, check the `derivative` of its tk.OfPropensity. If it needs
    other columns, levels or steps than this table has, give it an example_analysis().
    """
    compare_with_derivative(*_example(subject))


def influence_is_the_derivative_over_time(subject: Subject) -> None:
    """The same holds with a treatment at each of two steps, unless it refuses them.

    Check the `derivative` of its tk.OfPropensity, or raise a tk.OptionError if there are several treatments.
    """
    if subject.example() is not None:
        raise SkipTest("it brings its own table")
    data = discrete_table(x1=range(3), a=[0, 1], l=[0, 1], a2=[0, 1], y=[0, 1])
    roles = TWO_STEPS | {"estimands": {"it": subject.component}}
    try:
        fit_saturated(data, roles)
    except OptionError as refusal:
        raise SkipTest("it refuses a treatment at each of two steps") from refusal
    compare_with_derivative(data, roles)


def survives_saving(subject: Subject) -> None:
    """A saved result can be retargeted, and gives the same estimates.

    Build its formulas with arithmetic and their methods. A file cannot hold the code of a tk.Function.
    """
    require_same_after_saving(fit_saturated(*_example(subject)))


def names_methods_that_exist(subject: Subject) -> None:
    """Its `methods`, if it has any, are a list of registered methods' names.

    Write them as `methods: ClassVar[tuple[str, ...]] = ("tmle", "aipw")`.
    """
    if (methods := getattr(subject.component, "methods", None)) is None:
        raise SkipTest("it allows every method")
    require(methods and not isinstance(methods, str), f"methods = {methods!r}")
    for name in methods:
        get_registry().find("method", name)


def require_same_after_saving(result: Result, **components: Any) -> None:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore", category=TmlekitWarning):
        result.save(path := Path(folder) / "result.tmle")
        again = load(path).retarget(**components)
    require(np.allclose(again.inference.values, result.inference.values, equal_nan=True), "the estimates changed")


CHECKS = (
    names_methods_that_exist,
    influence_is_the_derivative,
    influence_is_the_derivative_over_time,
    survives_saving,
    can_be_sent_to_a_worker,
)
