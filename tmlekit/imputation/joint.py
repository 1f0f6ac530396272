"""Joins the imputation tasks of several analyses."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tmlekit._base.errors import DataError
from tmlekit.imputation.contract import ImputationTask


def joint_task(tasks: Sequence[ImputationTask]) -> ImputationTask:
    """One task for several analyses of the same rows, whose draws bear on the outcomes of all."""
    columns = list(tasks[0].columns)
    for column in (column for task in tasks[1:] for column in task.columns):
        namesakes = [known for known in columns if known.name == column.name]
        if column.name is None:
            is_new = not any(np.array_equal(known.values, column.values, equal_nan=True) for known in namesakes)
        elif not (is_new := not namesakes) and (namesakes[0].wanted != column.wanted).any():
            raise DataError(
                f"The gaps of {column.name!r} cannot be imputed once for all the analyses, which follow different "
                "rows when it is measured. Fit them one by one."
            )
        if is_new:
            columns.append(column)
    to_fill = tuple(dict.fromkeys(name for task in tasks for name in task.to_fill))
    return replace(tasks[0], columns=tuple(columns), to_fill=to_fill)
