"""A long table's columns and people, and the wide table that is being built from them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Indices, Mask, Name
from tmlekit._base.errors import DataError, listing
from tmlekit.data.table import Table

MOST_TIMES = 1_000
MOST_VISITS = 100_000_000  # people x times
ABSENT = -1  # in place of a row's position


@dataclass(frozen=True)
class LongRoles:
    """The columns of a long table, as ``widen`` names them."""

    time: Name
    outcome: Name
    treatment: Name
    covariates: list[Name]
    time_varying: list[Name]
    survival: bool
    observed: Name | None
    competing: Name | None


class Source(NamedTuple):
    """Where a column of the wide table came from."""

    name: Name
    rows: Indices  # for each person, a position in the long table, or ABSENT


class People:
    """Whose each row is. ``columns`` gathers the wide table, which has a row for each person."""

    def __init__(self, table: Table, id: Name, design: list[Name]) -> None:
        table.column(id, verbatim=True).refuse_gaps("id")
        self.table = table
        self.of_row, found = pd.factorize(table.raw(id))
        self.ids: list[Any] = found.tolist()
        self.columns: dict[Name, Any] = {}
        self.sources: dict[Name, Source] = {}
        for name in (id, *design):
            self.copy(name, self.fixed_rows(name, "It must be fixed at baseline.", verbatim=True))

    def __len__(self) -> int:
        return len(self.ids)

    def refuse(self, faulty: Mask, what: str, remedy: str) -> None:
        """Raise, with the count and the first ids, if any person is faulty."""
        if count := np.count_nonzero(faulty):
            shown = listing(self.ids[index] for index in faulty.nonzero()[0][:6])
            raise DataError(f"{count} of {len(self)} people {what} (id {shown}). {remedy}")

    def with_any(self, rows: Indices | Mask) -> Mask:
        """Who has any of these rows."""
        return np.bincount(self.of_row[rows], minlength=len(self)) > 0

    def fixed_rows(self, name: Name, remedy: str, verbatim: bool = False) -> Indices:
        """For each person, a row that gives their one value of a column; ABSENT if none does."""
        values = self.table.column(name, verbatim=verbatim).values
        given = (~np.isnan(values)).nonzero()[0]
        if verbatim:  # long ids do not survive as floats
            values = pd.factorize(self.table.raw(name))[0].astype(float)
        rows = np.full(len(self), ABSENT)
        rows[self.of_row[given]] = given
        differs = values[given] != values[rows[self.of_row[given]]]
        self.refuse(self.with_any(given[differs]), f"have more than one value of {name!r}", remedy)
        return rows

    def copy(self, name: Name, rows: Indices) -> None:
        """Add a column under its own name and in its own type, from these rows, with gaps where they are ABSENT."""
        self.columns[name], self.sources[name] = self._series(name).reindex(rows).array, Source(name, rows)

    def add(self, name: str, values: Any) -> str:
        """Add a column to the wide table, and give its name."""
        if name in self.columns:
            raise DataError(f"The wide table would have two columns named {name!r}. Rename one, or give it one role.")
        self.columns[name] = values
        return name

    def spread(self, name: Name, rows: Indices, first: int = 1) -> list[str]:
        """Add ``name_1``, ``name_2``, ... from rows of shape (people, steps), and give their names."""
        column = self._series(name)
        sources = {f"{name}_{step}": Source(name, own) for step, own in enumerate(rows.T, first)}
        self.sources |= sources.items()
        return [self.add(wide_name, column.reindex(source.rows).array) for wide_name, source in sources.items()]

    def _series(self, name: Name) -> "pd.Series[Any]":
        return self.table.frame([name], self.table.rows).iloc[:, 0]
