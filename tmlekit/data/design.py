"""The encoded history of every row, from which each model's features are cut."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Name
from tmlekit._base.errors import DataError
from tmlekit.data.features import Features, Variable

MOST_COLUMNS = 10_000
MOST_CELLS = 1_000_000_000
BASELINE = -1


class Encoded(NamedTuple):
    """A variable with its values, for the rows at risk at the step at which it is measured."""

    variable: Variable
    """Its name and encoding."""
    values: Floats
    """Numbers, or positions in its levels."""
    step: int
    """From 0; ``tk.BASELINE`` for a baseline covariate."""


@dataclass(frozen=True, eq=False)
class Design:
    matrix: Floats  # (rows, encoded columns), in order of time; 0 where a row is no longer at risk
    variables: tuple[Variable, ...]
    measured_at: tuple[int, ...]  # each variable's step, or BASELINE
    at_risk: tuple[Indices, ...]  # by step
    extra_columns: Mapping[Name, Any]
    oldest: tuple[int, ...]  # by step, the earliest step that its models see

    def features(self, step: int, with_treatment: bool) -> Features:
        """What a model sees at a step, for the rows at risk."""
        oldest = self.oldest[step]
        dated = list(zip(self.variables, self.measured_at, strict=True))
        if any(variable.is_post_treatment for variable in self.variables):  # both steps are about the one treatment
            dated = [(variable, step if variable.is_treatment else time) for variable, time in dated]
        given = [(variable.name, time) for variable, time in dated if variable.is_treatment and time <= step]
        current = given[-1][0] if given[-1][1] == step else None
        # A step without a treatment of its own always sees the latest one, which is still in force.
        keep = [
            with_treatment
            if variable.is_treatment and time == step
            else time == BASELINE or oldest <= time <= step or variable.name == given[-1][0]
            for variable, time in dated
        ]
        variables = tuple(variable for variable, kept in zip(self.variables, keep, strict=True) if kept)
        if all(keep[: len(variables)]):
            columns = self.matrix.T[: sum(variable.width for variable in variables)]
        else:
            columns = self.matrix.T[np.repeat(keep, [variable.width for variable in self.variables])]
        rows = self.at_risk[step]
        if len(rows) < len(self.matrix):
            columns = columns.take(rows, axis=1)
        columns.flags.writeable = False
        return Features(columns.T, variables, rows, current if with_treatment else None, self.extra_columns)


def features_of(variables: Sequence[Variable], values: Sequence[Floats] | Floats, size: int) -> Features:
    """Encode some rows that need not be the table's.

    Parameters
    ----------
    variables
        What the columns are.
    values
        For each variable, its numbers, or its positions in its levels.
    size
        The number of rows.

    Returns
    -------
    Features
        With the variables side by side.
    """
    rows = np.arange(size)
    encoded = [Encoded(variable, own, BASELINE) for variable, own in zip(variables, values, strict=True)]
    return Features(encode_matrix(encoded, [rows]), tuple(variables), rows)


def encode_matrix(encoded: Sequence[Encoded], at_risk: Sequence[Indices]) -> Floats:
    """Lay variables side by side, given each one's values and step."""
    size, width = len(at_risk[0]), sum(variable.width for variable, _, _ in encoded)
    if width > MOST_COLUMNS or size * width > MOST_CELLS:
        widest = max((variable for variable, _, _ in encoded), key=lambda variable: variable.width)
        raise DataError(
            f"The table would be encoded as {size:,} rows by {width:,} columns ({widest.width} for {widest.name!r}). "
            f"The limits are {MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells: use fewer covariates or levels."
        )
    matrix = np.zeros((size, width), order="F")
    start = 0
    for variable, values, step in encoded:
        if len(values) < size:
            spread = np.zeros(size)
            spread[at_risk[step]] = values
            values = spread
        variable.encode(values, matrix[:, start : start + variable.width])
        start += variable.width
    return matrix
