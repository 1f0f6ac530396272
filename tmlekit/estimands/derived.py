"""Reads the outcomes that estimands ask for beside the analysis's own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Indices, Name
from tmlekit._base.errors import DataError, OptionError
from tmlekit.data.endpoints import Endpoint
from tmlekit.data.outcome import Outcome, describe_outcome, outcome_numbers
from tmlekit.data.sample import Sample
from tmlekit.data.table import Column, Table


def derived_endpoint(sample: Sample, table: Table, name: str, values: Any, columns: Sequence[Name]) -> Endpoint:
    """An endpoint at the last step, whose values are a column or a function of the outcome and some columns."""
    if not name or not isinstance(name, str):
        raise OptionError(f"`planner.of` takes a name for the outcome first, not {name!r}.")
    whole = sample.whole
    if whole.roles.survival and (callable(values) or len(whole.steps) > 1):
        raise OptionError(f"{name!r} is worked out from one measured outcome, which a survival analysis does not have.")
    last = whole.steps[-1]
    numbers = np.full(len(last.rows), np.nan)
    if callable(values):
        table.require(columns)
        known = sample.steps[-1].observed.copy()
        for column in columns:
            known &= ~np.isnan(table.column(column, last.rows).values)
        rows = table.frame(columns, last.rows[known])
        rows[sample.roles.steps[-1].outcome] = sample.steps[-1].outcome[known]
        numbers[known] = _row_by_row(name, values, rows)
    else:
        table.require([values])
        numbers = outcome_numbers(table.column(values, last.rows), None)
    observed = ~np.isnan(numbers)
    follow_up = replace(last, observed=observed, outcome=np.where(observed, numbers, 0.0))
    if np.array_equal(observed, last.observed):
        follow_up = replace(follow_up, observed=last.observed)  # the two then share their model of being observed
    outcome = _describe(name, numbers[observed], last.rows[observed])
    recipe = partial(_in_table, values, columns, sample.roles.steps[-1].outcome)
    step, horizon = len(whole.steps) - 1, whole.endpoints[-1].horizon
    return Endpoint(step, horizon, name, outcome=outcome, follow_up=follow_up, recipe=recipe)


def _in_table(
    values: Any, columns: Sequence[Name], outcome: Name, table: Table, outcomes: Mapping[Name, Floats]
) -> Floats:
    if not callable(values):
        return outcome_numbers(table.column(values), None)
    rows = table.frame(columns, table.rows)
    rows[outcome] = outcomes[outcome]
    return np.asarray(values(rows), dtype=float)


def threshold_endpoint(sample: Sample, name: str, value: float) -> Endpoint:
    """An endpoint at the last step that is 1 where the outcome is at most a value."""
    last, outcome = sample.steps[-1], sample.roles.steps[-1].outcome
    return Endpoint(
        len(sample.steps) - 1,
        sample.endpoints[-1].horizon,
        name,
        outcome=Outcome("binary", (0.0, 1.0), True),
        follow_up=replace(last, outcome=(last.observed & (last.outcome <= value)).astype(float)),
        threshold=(str(outcome), value),
        recipe=lambda table, outcomes: np.where(np.isnan(outcomes[outcome]), np.nan, outcomes[outcome] <= value),
    )


def have_same_values(one: Endpoint, other: Endpoint) -> bool:
    """Whether two endpoints with values of their own agree in every row."""
    if one.follow_up is None or other.follow_up is None:
        return False
    are_seen_alike = np.array_equal(one.follow_up.observed, other.follow_up.observed)
    return are_seen_alike and np.array_equal(one.follow_up.outcome, other.follow_up.outcome)


def _row_by_row(name: str, function: Callable[[pd.DataFrame], Any], rows: pd.DataFrame) -> Floats:
    """The function's values, if they are finite and the same for a row whatever other rows come with it."""
    whole, half = (np.asarray(function(part.copy()), dtype=float) for part in (rows, rows[::2]))
    if whole.shape != (len(rows),):
        raise OptionError(f"The function of {name!r} must give one number for each row, but gave shape {whole.shape}.")
    if count := np.count_nonzero(~np.isfinite(whole)):
        raise DataError(f"The outcome {name!r} is infinite or undefined in {count:,} rows.")
    if half.shape != whole[::2].shape or not np.allclose(half, whole[::2], rtol=1e-9, atol=0):
        raise OptionError(
            f"A row's value of {name!r} depends on the other rows, or on chance, so the influence curve would be "
            "wrong. Use fixed numbers in it, and combine means in the formula."
        )
    return whole


def _describe(name: str, values: Floats, rows: Indices) -> Outcome:
    if len(values) and values.min() == values.max():  # no fault here, as it would be in the analysis's own outcome
        low, high = min(float(values[0]), 0.0), max(float(values[0]), 1.0)
        return Outcome("binary" if values[0] in (0, 1) else "fractional", (low, high), True)
    return describe_outcome(Column(name, values, rows), None, None)
