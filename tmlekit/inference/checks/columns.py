"""The columns of an analysis as the user gave them: before any gap is filled or any level encoded."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Name
from tmlekit._base.errors import listing
from tmlekit.data.covariates import read_covariate
from tmlekit.data.event_times import EVENT
from tmlekit.data.sample import Sample
from tmlekit.data.table import Column, Table


class Columns:
    """Reads each covariate once, for all the checks."""

    def __init__(self, table: Table, sample: Sample) -> None:
        self.table, self.sample = table, sample
        sites = (*sample.sites, sample.roles.cluster, sample.roles.fold)
        self.baseline = [read_covariate(table, name, table.rows, name in sites) for name in sample.roles.covariates]
        self.time_varying = [
            [read_covariate(table, name, follow_up.rows, name in sites) for name in roles.time_varying]
            for roles, follow_up in zip(sample.roles.steps, sample.steps, strict=True)
        ]
        self.weights: Floats = np.ones(sample.size) if sample.weights is None else sample.weights

    @property
    def covariates(self) -> list[Column]:
        return self.known_at(len(self.sample.steps) - 1)

    def known_at(self, step: int) -> list[Column]:
        """The covariates measured up to a step, each for the rows at risk when it was measured."""
        return [*self.baseline, *(column for columns in self.time_varying[: step + 1] for column in columns)]

    def outcomes(self, step: int) -> list[Column]:
        """A step's outcome, for the rows in which it is observed. A time to an event has a status and a time."""
        sample, follow_up = self.sample, self.sample.steps[step]
        if sample.times is not None and (named := sample.roles.time_to_event) is not None:
            has_event = sample.times.ending == EVENT
            # A censored time, like an age at entry, may follow from a baseline date.
            lengths = sample.times.exit - (0 if sample.times.entry is None else sample.times.entry)
            status = Column(named.status, has_event.astype(float), follow_up.rows)
            return [status, Column(named.time, lengths[has_event], follow_up.rows[has_event])]
        name, observed = sample.roles.steps[step].outcome, follow_up.observed
        return [] if name is None else [Column(name, follow_up.outcome[observed], follow_up.rows[observed])]

    def cell(self, name: Name, row: int, digits: int = 10) -> str:
        """A cell in the user's own terms, such as a date in place of its count of days."""
        (value,) = self.table.raw(name, np.array([row])).tolist()
        if isinstance(value, float):
            return f"{value:.{15 if value.is_integer() else digits}g}"
        return str(value).removesuffix(" 00:00:00")


def restricted(column: Column, rows: Indices) -> Column:
    """A column for some of its rows, which are positions in the table, in order."""
    if len(rows) == len(column.rows):
        return column
    return replace(column, values=column.values[np.searchsorted(column.rows, rows)], rows=rows)


def located(rows: Indices | Sequence[int]) -> str:
    """Rows for a message, counted as errors count them."""
    first = listing(np.asarray(rows)[:6].tolist())
    if len(rows) == 1:
        return f"row {first} (counting from 0)"
    return f"{len(rows):,} rows (at positions {first}, counting from 0)"
