"""Encodes covariates as numbers, filling gaps and marking them."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Indices, Name
from tmlekit._base.errors import DataError, listing
from tmlekit.data.features import Variable
from tmlekit.data.table import Column, Table, days_since_1970

MISSING_LEVEL = "(missing)"
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].+)?")


def read_covariate(table: Table, name: Name, rows: Indices, is_site: bool = False) -> Column:
    """Some rows of a covariate, as numbers or labels. The values of a site are labels, whatever they look like."""
    column = table.column(name, rows, verbatim=is_site)
    if is_site and column.labels is None:
        column.gaps()
        # Numbered from the raw values, since long ids do not survive as floats.
        codes, found = pd.factorize(table.raw(name, rows), sort=True)
        column = Column(name, np.where(codes < 0, np.nan, codes), rows, tuple(found.tolist()), column.dtype)
    elif not is_site and column.labels is not None:
        if all(ISO_DATE.fullmatch(str(label)) for label in column.labels):
            return _as_dates(column, column.labels)
        _refuse_numbers_as_text(column, column.labels)
    if column.labels is not None and len(column.labels) >= 8 and len(column.labels) > len(rows) / 2:
        raise DataError(
            f"Column {name!r} has {len(column.labels)} levels in {len(rows)} rows ({listing(column.labels, most=3)}); "
            "the limit is one level per two rows. Leave it out if it is an id, or merge its levels."
        )
    return column


def encode_covariate(column: Column, taken: Collection[Name]) -> tuple[list[tuple[Variable, Floats]], int]:
    """The variables that stand for a column, each with its values, and how many gaps were marked."""
    gaps = column.gaps()
    if gaps is None:
        return [(Variable(column.name, column.labels, column.dtype), column.values)], 0
    if column.labels is not None:
        levels = (*column.labels, MISSING_LEVEL)
        dtype = (
            pd.CategoricalDtype(list(dict.fromkeys(levels))) if isinstance(column.dtype, pd.CategoricalDtype) else None
        )
        return [(Variable(column.name, levels, dtype), np.where(gaps, len(levels) - 1, column.values))], int(gaps.sum())
    indicator = f"{column.name}_missing"
    while indicator in taken:
        indicator += "_"
    filled = np.where(gaps, 0.0 if gaps.all() else np.median(column.values[~gaps]), column.values)
    variables = [(Variable(column.name), filled), (Variable(indicator, gaps_of=column.name), gaps.astype(float))]
    return variables, int(gaps.sum())


def _as_dates(column: Column, labels: tuple[Any, ...]) -> Column:
    try:
        return Column(column.name, column.relabel(days_since_1970([str(label) for label in labels])), column.rows)
    except ValueError as error:
        raise DataError(f"Column {column.name!r} looks like dates, but one is impossible: {error}") from error


def _refuse_numbers_as_text(column: Column, labels: tuple[Any, ...]) -> None:
    name, count = column.name, len(labels)
    if count > 12 and not isinstance(column.dtype, pd.CategoricalDtype):
        is_number = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").notna().to_numpy()
        if is_number.mean() > 0.5:
            words = [label for label, number in zip(labels, is_number, strict=True) if not number]
            stray = f", because of {listing(words)}" if words else ""
            raise DataError(
                f"Column {name!r} is mostly numbers but is stored as text{stray}. "
                "Convert it to numbers, or to a categorical if the numbers are codes."
            )
