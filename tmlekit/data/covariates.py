"""Encodes covariates as numbers, filling gaps and marking them."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Indices, Name
from tmlekit._base.errors import DataError, listing
from tmlekit.data.features import Variable
from tmlekit.data.roles import Roles
from tmlekit.data.table import Column, Table

MISSING_LEVEL = "(missing)"


def read_covariate(table: Table, name: Name, rows: Indices, is_labelled: bool = False) -> Column:
    """Some rows of a covariate, as numbers or labels. Those of a labelled one are labels, whatever they look like."""
    column = table.column(name, rows, verbatim=is_labelled)
    if is_labelled and column.labels is None:
        column.gaps()
        # Numbered from the raw values, since long ids do not survive as floats.
        codes, found = pd.factorize(table.raw(name, rows), sort=True)
        column = Column(name, np.where(codes < 0, np.nan, codes), rows, tuple(found.tolist()), column.dtype)
    if column.labels is not None and len(column.labels) >= 8 and len(column.labels) > len(rows) / 2:
        raise DataError(
            f"Column {name!r} has {len(column.labels)} levels in {len(rows)} rows ({listing(column.labels, most=3)}); "
            "the limit is one level per two rows. Leave it out if it is an id, or merge its levels."
        )
    return column


def refuse_blank_covariates(roles: Roles, blank: Collection[Name]) -> None:
    """Raise if a covariate has no value at all. One that recurs, as cd4_2 and cd4_3 do, may be blank at some visits."""
    recorded = {_without_digits(name) for step in roles.steps for name in step.time_varying if name not in blank}
    for name in blank:
        if name in roles.covariates or _without_digits(name) not in recorded:
            raise DataError(
                f"The covariate {name!r} is blank in every row that is used, so nothing can be adjusted for it. "
                "Check that it was read as you meant, or leave it out."
            )


def _without_digits(name: Name) -> str:
    return re.sub("[0-9]+", "", str(name))


def encode_covariate(column: Column, taken: Collection[Name]) -> tuple[list[tuple[Variable, Floats]], int]:
    """The variables that stand for a column, each with its values, and how many gaps were marked."""
    gaps, is_date = column.gaps(), column.clock == "dates"
    if gaps is None:
        return [(Variable(column.name, column.labels, column.dtype, is_date=is_date), column.values)], 0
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
    variables = [
        (Variable(column.name, is_date=is_date), filled),
        (Variable(indicator, gaps_of=column.name), gaps.astype(float)),
    ]
    return variables, int(gaps.sum())
