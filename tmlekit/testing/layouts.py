"""The promises of a layout, tried on the table and the arguments that its ``example_analysis()`` gives."""

import warnings
from collections.abc import Mapping
from typing import Any
from unittest import SkipTest

import numpy as np
import pandas as pd

from tmlekit._base.errors import OptionError, TmlekitWarning
from tmlekit.analysis import Analysis
from tmlekit.estimator import TMLE
from tmlekit.result import Result
from tmlekit.testing.case import Subject, can_be_sent_to_a_worker, require
from tmlekit.testing.estimands import compare_with_derivative, require_same_after_saving


def _example(subject: Subject) -> tuple[pd.DataFrame, dict[str, Any]]:
    if (example := subject.example()) is None:
        raise SkipTest("it has no example_analysis()")
    return example


def _fit(data: Any, arguments: dict[str, Any]) -> Result:
    estimator = TMLE(outcome_learner="glm", propensity_learner="glm", folds=1, variance="influence", progress=False)
    with warnings.catch_warnings(action="ignore", category=TmlekitWarning):
        result: Result = estimator.fit(data, **arguments)
    return result


def answers_its_example(subject: Subject) -> None:
    """Its example uses it, gets finite estimates, and is left as it was.

    Put `self` among the example's arguments. Add columns by `table.with_columns`, and copy values before changing them.
    """
    data, arguments = _example(subject)
    is_used = any(type(layout) is type(subject.component) for layout in Analysis(**arguments).layouts)
    require(is_used, "the example's arguments do not hold the layout")
    columns = {
        name: data[name].to_numpy(copy=True) if data[name].dtype.kind in "biuf" else data[name].copy() for name in data
    }
    require(np.isfinite(_fit(columns, arguments).inference.values).all(), "an estimate is not finite")
    require(pd.DataFrame(columns).equals(data), "it wrote to the table")


def ignores_the_order_of_rows(subject: Subject) -> None:
    """The same rows in another order give the same estimates.

    Work by position, with `table.raw` and `table.column`, and keep every array in the order of its rows.
    """
    data, arguments = _example(subject)
    first, second = (_fit(rows, arguments).inference.values for rows in (data, data.sample(frac=1, random_state=0)))
    require(np.allclose(first, second, rtol=1e-5, atol=1e-8), f"{first.round(5)} became {second.round(5)}")


def influence_is_the_derivative(subject: Subject) -> None:
    """With saturated models, the influence values are the derivative of the estimates in each row's weight.

    What it works out from the whole table, such as a mean or a cut-off, needs a term in the influence values, so ask
    for it as a mean. Its example must be discrete, as testing.discrete_table makes it.
    """
    data, arguments = _example(subject)
    try:
        _fit(data.assign(tilt=1.0), arguments | {"weights": "tilt"})
    except OptionError as refusal:
        raise SkipTest("it refuses sampling weights") from refusal
    compare_with_derivative(data, arguments)


def survives_saving(subject: Subject) -> None:
    """A saved result holds its details, and gives the same estimates when it is retargeted.

    Keep only plain data and arrays in `details`, and read nothing else of the table after the fit.
    """
    result = _fit(*_example(subject))
    _require_plain(result.nuisance.sample.details)
    require_same_after_saving(result)


def _require_plain(value: Any) -> None:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            _require_plain(item)
    else:
        is_plain = isinstance(value, str | int | float | np.generic | np.ndarray | None)
        require(is_plain, f"its details hold a {type(value).__name__}, of which a file keeps only the text")


CHECKS = (
    answers_its_example,
    ignores_the_order_of_rows,
    influence_is_the_derivative,
    survives_saving,
    can_be_sent_to_a_worker,
)
