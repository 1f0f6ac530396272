"""A dynamic policy that is written as data."""

import operator
from typing import Any

import numpy as np
import pandas as pd
import pydantic

from tmlekit._base.errors import DataError, OptionError
from tmlekit.files.names import Header
from tmlekit.plugin.options import Options

COMPARISONS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}


class DynamicRule(Options):
    """Give ``then`` where a column meets every condition, and ``otherwise`` elsewhere."""

    column: str | tuple[str, ...]
    """One column, in which {step} stands for the step's number; or a column for each step."""
    then: Any
    otherwise: Any
    above: float | None = None
    at_least: float | None = None
    below: float | None = None
    at_most: float | None = None
    one_of: tuple[Any, ...] | None = None
    if_missing: bool | None = None
    """Whether a gap meets the conditions; by default its imputed value decides, and a gap without one is an error."""
    stay: bool = False
    """Once the conditions are met, keep giving ``then``."""

    @pydantic.model_validator(mode="after")
    def _has_a_condition(self) -> "DynamicRule":
        if all(getattr(self, key) is None for key in (*COMPARISONS, "one_of")):
            raise ValueError("Give a condition: above, at_least, below, at_most or one_of")
        return self

    def __call__(self, history: pd.DataFrame, step: int) -> Any:
        met = np.zeros(len(history), dtype=bool)
        for earlier in range(1 if self.stay else step, step + 1):
            column = self._column(history, earlier)
            gaps = column.isna().to_numpy()
            if self.if_missing is None and (gaps & ~met).any():
                raise DataError(f"A policy needs {column.name!r}, which has gaps. Set its if_missing to true or false.")
            met |= np.where(gaps, bool(self.if_missing), self._meets(column))
        return np.array([self.otherwise, self.then], dtype=object)[met.astype(int)]

    def _column(self, history: pd.DataFrame, step: int) -> "pd.Series[Any]":
        if not isinstance(self.column, str) and len(self.column) < step:
            raise OptionError(f"A dynamic policy lists {len(self.column)} columns, but needs one for step {step}.")
        name = self.column.replace("{step}", str(step)) if isinstance(self.column, str) else self.column[step - 1]
        known = list(history.columns)
        return history[known[Header(known, f"what is known before treatment at step {step}").find(name)]]

    def _meets(self, column: "pd.Series[Any]") -> Any:
        limits = {key: limit for key in COMPARISONS if (limit := getattr(self, key)) is not None}
        if limits and column.dtype.kind not in "iuf":
            raise DataError(f"A policy compares {column.name!r} with a number, but it holds levels. Use one_of.")
        tests = [COMPARISONS[key](column, limit) for key, limit in limits.items()]
        return np.logical_and.reduce(tests + ([] if self.one_of is None else [column.isin(self.one_of)]))


class Named:
    """A rule that shows under its policy's name."""

    def __init__(self, name: str, rule: Any) -> None:
        self.__name__, self.rule = name, rule

    def __call__(self, *arguments: Any) -> Any:
        return self.rule(*arguments)
