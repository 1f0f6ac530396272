"""What a learner sees of the table."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Indices, Name


@dataclass(frozen=True)
class Variable:
    """A column of the table and its encoding: one number, or an indicator for each level but the first."""

    name: Name
    """The column's name."""
    levels: tuple[Any, ...] | None = None
    """Its levels, if it is not a number."""
    dtype: Any = None
    """What the frame casts it back to."""
    gaps_of: Name | None = None
    """Set on the indicator of another variable's gaps."""
    is_treatment: bool = False
    """Whether it is a treatment, of this step or an earlier one."""
    summary_of: Name | None = None
    """Set on a summary of each level of a covariate: that covariate."""
    is_post_treatment: bool = False
    """Whether it comes between the treatment and the outcome, so that no model may leave it out."""
    is_date: bool = False
    """Whether its numbers are days since the start of 1970."""

    @property
    def width(self) -> int:
        """How many columns of the matrix it takes."""
        return 1 if self.levels is None else len(self.levels) - 1

    @property
    def column_names(self) -> list[str]:
        """A name for each of those."""
        return [str(self.name)] if self.levels is None else [f"{self.name}[{level}]" for level in self.levels[1:]]

    def encode(self, values: Floats, out: Floats) -> None:
        """Write numbers, or positions in ``levels``, into this variable's columns.

        Parameters
        ----------
        values
            Shape (rows,).
        out
            Shape (rows, width).
        """
        if self.levels is None:
            out[:, 0] = values
        else:
            out.T[:] = values == np.arange(1, len(self.levels))[:, None]

    def values(self, block: Floats) -> Floats:
        """The inverse of ``encode``.

        Parameters
        ----------
        block
            Shape (rows, width).
        """
        return block[:, 0] if self.levels is None else block @ np.arange(1.0, len(self.levels))

    def decode(self, values: Floats) -> pd.Series[Any]:
        """Numbers, or positions in ``levels``, as the table had them.

        Parameters
        ----------
        values
            Shape (rows,).
        """
        decoded = pd.Series(values if self.levels is None else pd.Index(self.levels).take(values.astype(np.intp)))
        return decoded if self.dtype is None else decoded.astype(self.dtype)


@dataclass(frozen=True, eq=False)
class Features:
    """The inputs of one model, for some rows. Gaps are filled and every value is finite."""

    matrix: Floats
    """Shape (rows, encoded columns). Read it, and never write to it."""
    variables: tuple[Variable, ...]
    """In the order of the matrix."""
    rows: Indices
    """Positions in the user's table."""
    treatment: Name | None = None
    """The variable that a policy sets, if the model has one."""
    extra_columns: Mapping[Name, Any] = field(default_factory=dict)
    """Whole columns; read them through ``extra``."""

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The same inputs under their original names and types."""
        decoded = {v.name: v.decode(self.values_of(v)) for v in self.variables}
        return pd.DataFrame(decoded, index=pd.RangeIndex(len(self)))

    @property
    def column_names(self) -> list[str]:
        """A name for each column of the matrix."""
        return [name for variable in self.variables for name in variable.column_names]

    @property
    def treatment_columns(self) -> slice:
        """Where the treatment lies in the matrix; empty if there is none."""
        return slice(0, 0) if self.treatment is None else self.columns_of(self.treatment)

    def columns_of(self, name: Name) -> slice:
        """Where a variable lies in the matrix.

        Parameters
        ----------
        name
            The variable's name.
        """
        start = 0
        for variable in self.variables:
            if variable.name == name:
                return slice(start, start + variable.width)
            start += variable.width
        raise KeyError(name)

    def values_of(self, variable: Variable) -> Floats:
        """A variable's numbers, or its positions in its levels.

        Parameters
        ----------
        variable
            One of ``variables``.
        """
        return variable.values(self.matrix[:, self.columns_of(variable.name)])

    def extra(self, name: Name) -> Any:
        """These rows of a column that the learner lists in ``Supports.extra_columns``.

        Parameters
        ----------
        name
            The column.
        """
        return self.extra_columns[name][self.rows]

    def take(self, rows: Indices) -> Features:
        """Only some rows.

        Parameters
        ----------
        rows
            Positions among these rows.
        """
        matrix = self.matrix.T.take(rows, axis=1).T
        return Features(matrix, self.variables, self.rows[rows], self.treatment, self.extra_columns)

    def select(self, names: Collection[Name]) -> Features:
        """Only these covariates, with their summaries and marks of gaps, the treatments and whatever follows those.

        Parameters
        ----------
        names
            The covariates to keep.
        """
        keep = [
            v.is_treatment
            or v.is_post_treatment
            or any(name is not None and name in names for name in (v.name, v.gaps_of, v.summary_of))
            for v in self.variables
        ]
        return self._keep(keep)

    def without_treatment(self) -> Features:
        """Everything but the variable that a policy sets."""
        return replace(self._keep([variable.name != self.treatment for variable in self.variables]), treatment=None)

    def _keep(self, keep: list[bool]) -> Features:
        columns = np.repeat(np.array(keep, dtype=bool), [variable.width for variable in self.variables])
        variables = tuple(variable for variable, kept in zip(self.variables, keep, strict=True) if kept)
        return Features(self.matrix.T[columns].T, variables, self.rows, self.treatment, self.extra_columns)

    def with_treatment(self, values: Floats) -> Features:
        """A copy with the treatment set to these doses, or positions in its levels.

        Parameters
        ----------
        values
            Shape (rows,).
        """
        if self.treatment is None:
            return self
        matrix = self.matrix.copy(order="F")
        variable = next(variable for variable in self.variables if variable.name == self.treatment)
        variable.encode(values, matrix[:, self.treatment_columns])
        return Features(matrix, self.variables, self.rows, self.treatment, self.extra_columns)
