"""Encodes the covariates of new rows as those of a fitted table were encoded."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import tmlekit as tk

GAP_REMEDY = (
    "The models were not fitted to rows with a gap there, and an imputation needs the treatment and the outcome. "
    "Fill the gaps, or fit with imputer='indicator' to a table that has such gaps."
)


@dataclass(frozen=True, eq=False)
class SiteRows:
    """The sites of a fitted table."""

    levels: tuple[Any, ...]
    first_rows: tk.Indices  # (levels,) a row of each, which holds its summaries


@dataclass(frozen=True, eq=False)
class Encoder:
    """What a fitted table fixed: the levels of each covariate, what fills its gaps, and the summaries of sites."""

    fitted: tk.Features  # of every row, before treatment
    clocks: dict[tk.Name, str | None]  # of the covariates that are numbers
    sites: dict[tk.Name, SiteRows]

    @staticmethod
    def of(table: tk.Table, fitted: tk.Features, covariates: Sequence[tk.Name], sites: Collection[tk.Name]) -> Encoder:
        """From a table, and the features that were made of it."""
        numbers = [v.name for v in fitted.variables if v.levels is None and v.name in covariates]
        site_rows = {}
        for name in sites:
            codes, found = pd.factorize(_with_missing_level(_cells(table, name)))
            site_rows[name] = SiteRows(tuple(found), np.unique(codes, return_index=True)[1])
        return Encoder(fitted, {name: table.column(name).clock for name in numbers}, site_rows)

    def features(self, table: tk.Table) -> tk.Features:
        """The features of every row of a new table."""
        variables, extras = self.fitted.variables, self.fitted.extra_columns
        plain = [v.name for v in variables if v.gaps_of is None and v.summary_of is None]
        table.require([*plain, *self.sites, *extras])
        matrix = tk.features_of(variables, [item.values for item in self._encoded(table)], len(table.rows)).matrix
        return tk.Features(matrix, variables, table.rows, None, {name: np.array(table.raw(name)) for name in extras})

    def _encoded(self, table: tk.Table) -> Iterator[tk.Encoded]:
        like = {name: site.first_rows[_positions(table, name, site.levels)] for name, site in self.sites.items()}
        for variable in self.fitted.variables:
            if variable.summary_of is not None:
                values = self.fitted.values_of(variable)[like[variable.summary_of]]
            elif variable.gaps_of is not None:
                values = np.isnan(table.column(variable.gaps_of).values).astype(float)
            elif variable.levels is not None:
                values = _positions(table, variable.name, variable.levels).astype(float)
            else:
                values = self._numbers(table.column(variable.name), variable)
            yield tk.Encoded(variable, values, tk.BASELINE)

    def _numbers(self, column: tk.Column, variable: tk.Variable) -> tk.Floats:
        gaps, clock = column.gaps(), self.clocks[variable.name]
        is_blank = gaps is not None and gaps.all()
        is_number = all(isinstance(label, int | float) for label in column.labels or ())
        if not is_blank and not (is_number and column.clock == clock):
            found = column.clock or ("numbers" if is_number else "text")
            raise tk.DataError(
                f"Column {column.name!r} holds {found}, but held {clock or 'numbers'} in the fitted table."
            )
        values = column.values if column.labels is None else column.relabel(column.labels)
        if gaps is None:
            return values
        for marker in self.fitted.variables:
            if marker.gaps_of == variable.name:
                filling = self.fitted.values_of(variable)[self.fitted.values_of(marker).argmax()]
                return np.where(gaps, filling, values)
        column.refuse(gaps, "a gap", GAP_REMEDY)
        return values


def _cells(table: tk.Table, name: tk.Name) -> pd.Series[Any]:
    """A column's labels, or its numbers without rounding, with None in the gaps."""
    column = table.column(name, verbatim=True)
    gaps = np.isnan(column.values)
    if column.labels is None:
        return pd.Series(table.raw(name)).astype(object).mask(gaps, None)
    return pd.Series([*column.labels, None], dtype=object).take(np.where(gaps, -1, column.values).astype(np.intp))


def _with_missing_level(cells: pd.Series[Any]) -> NDArray[np.object_]:
    """The cells as they are, with the level that stands for gaps. ``fillna`` would change their types."""
    return np.where(cells.isna(), tk.MISSING_LEVEL, cells.to_numpy())


def _positions(table: tk.Table, name: tk.Name, levels: tuple[Any, ...]) -> tk.Indices:
    """Each row's position among the fitted levels."""
    cells, column = _cells(table, name), table.column(name, verbatim=True)
    if tk.MISSING_LEVEL not in levels:
        column.refuse(cells.isna().to_numpy(), "a gap", GAP_REMEDY)
    known = {level: position for position, level in enumerate(levels)}
    codes, found = pd.factorize(_with_missing_level(cells))
    for code, level in enumerate(found):
        if level not in known:
            remedy = f"The fitted table has no such level. {tk.did_you_mean(level, levels)}"
            column.refuse(codes == code, f"the level {level!r}", remedy)
    return np.array([known[level] for level in found], dtype=np.intp)[codes]
