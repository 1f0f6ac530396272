"""Reads the columns of a pandas frame, a polars frame or a dict of arrays as numbers or labels."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Indices, Mask, Name
from tmlekit._base.errors import DataError, did_you_mean, listing
from tmlekit._base.formats import plural
from tmlekit.files.dtypes import plain_column
from tmlekit.files.frames import values_in_text
from tmlekit.files.levels import YES_NO as YES_NO

DAY = np.timedelta64(1, "D")
EPOCH = np.datetime64("1970-01-01")


@dataclass(frozen=True, eq=False)
class Column:
    """Some rows of one column."""

    name: Name
    """As in the table."""
    values: Floats
    """Numbers, or positions in the labels; NaN in gaps."""
    rows: Indices
    """Positions in the table."""
    labels: tuple[Any, ...] | None = None
    """Its levels, unless it holds numbers."""
    dtype: Any = None
    """As in the table."""
    clock: Literal["dates", "durations"] | None = None
    """If set, the values are days."""
    zone: str | None = None
    """The time zone of dates that were read as times of follow-up."""

    @property
    def is_ordered(self) -> bool:
        """Whether it is an ordered categorical."""
        return isinstance(self.dtype, pd.CategoricalDtype) and bool(self.dtype.ordered)

    def refuse(self, faulty: Mask, what: str, remedy: str) -> None:
        """Raise, with the count and the first rows, if any row is faulty.

        Parameters
        ----------
        faulty
            Shape (rows,).
        what, remedy
            What such a row has, and the way out.
        """
        if faulty.any():
            rows = self.rows[faulty]
            raise DataError(
                f"Column {self.name!r} has {what} in {plural(len(rows), 'row')} "
                f"(at position {listing(rows[:6].tolist())}, counting from 0). {remedy}"
            )

    def gaps(self) -> Mask | None:
        """Where values are missing, if anywhere. Infinities are refused."""
        if np.isfinite(self.values).all():
            return None
        self.refuse(np.isinf(self.values), "an infinite value", "Correct these, or make them missing.")
        return np.isnan(self.values)

    def refuse_gaps(self, role: str) -> None:
        """Raise if any value is missing.

        Parameters
        ----------
        role
            What every row needs, such as "weight".
        """
        if (gaps := self.gaps()) is not None:
            self.refuse(gaps, "a gap", f"Every row needs its {role}: fill these in or remove the rows.")

    def relabel(self, numbers: Iterable[float]) -> Floats:
        """The values with each label replaced by a number.

        Parameters
        ----------
        numbers
            One for each label.
        """
        return np.array([*numbers, np.nan])[np.nan_to_num(self.values, nan=-1).astype(np.intp)]

    def as_numbers(self) -> Floats | None:
        """Numbers as they are; yes and no, in any case, as 1 and 0; two ordered levels likewise. Otherwise None."""
        if self.labels is None:
            return self.values
        if all(isinstance(label, int | float) for label in self.labels):
            return self.relabel(self.labels)
        words = [str(label).strip().casefold() for label in self.labels]
        if all(word in YES_NO for word in words):
            return self.relabel(YES_NO[word] for word in words)
        if self.is_ordered and len(self.dtype.categories) == 2:
            return self.relabel(self.dtype.categories.get_indexer(list(self.labels)))
        return self.values if self.is_ordered and len(self.labels) == 2 else None


class Table:
    """The user's data, which is read and never changed. Rows are known by position; any index is ignored.

    It has the columns' ``names``, and the positions of its ``rows``.

    Parameters
    ----------
    data
        A pandas or polars frame, or a dict of arrays.
    """

    def __init__(self, data: Any) -> None:
        self._data = data
        self._columns: dict[Name, Any] = {}  # a frame is slow to hand one out
        if isinstance(data, Mapping):
            self._data = {name: _vector(name, column) for name, column in data.items()}
            self.names, lengths = list(data), {len(column) for column in self._data.values()}
        elif isinstance(data, pd.DataFrame) or hasattr(data, "get_column"):
            self.names, lengths = list(data.columns), {len(data)}
        else:
            kind = type(data).__name__
            raise DataError(f"The data must be a pandas or polars DataFrame, or a dict of arrays, not a {kind}.")
        if len(lengths) > 1:
            raise DataError(f"The columns differ in length: {listing(sorted(lengths))}.")
        if (size := max(lengths, default=0)) == 0:
            raise DataError("The table has no rows.")
        self.rows = np.arange(size)

    @property
    def recorded(self) -> Table:
        """The table before anything was imputed."""
        return self

    def with_columns(self, columns: Mapping[Name, Any]) -> Table:
        """A table with some columns added or replaced.

        Parameters
        ----------
        columns
            By name, a value for each row.
        """
        return Replaced(self, columns)

    def require(self, names: Iterable[Name]) -> None:
        """Raise unless the table has each of some columns, once.

        Parameters
        ----------
        names
            The columns.
        """
        present = set(self.names)
        for name in names:
            if name not in present:
                raise DataError(f"The table has no column {name!r}. {did_you_mean(name, self.names)}")
            if len(present) < len(self.names) and self.names.count(name) > 1:
                raise DataError(f"The table has more than one column named {name!r}. Rename all but one.")

    def raw(self, name: Name, rows: Indices | None = None) -> Any:
        """A column as it was given: a NumPy array if it is plain numbers, and otherwise a pandas Series.

        Parameters
        ----------
        name, rows
            The column, and positions in the table; by default all.
        """
        if name not in self._columns:
            self._columns[name] = self._data[name]
        column = self._columns[name]
        if hasattr(type(column), "to_pandas"):
            column = column.to_pandas()
        if isinstance(dtype := getattr(column, "dtype", None), np.dtype) and dtype.kind in "biuf":
            column = column.to_numpy() if isinstance(column, pd.Series) else np.asarray(column)
        else:
            column = pd.Series(column).reset_index(drop=True)
        return column if rows is None or len(rows) == len(self.rows) else column.take(rows)

    def frame(self, names: Iterable[Name], rows: Indices) -> pd.DataFrame:
        """Some columns as they were given, indexed from 0.

        Parameters
        ----------
        names, rows
            The columns, and positions in the table.
        """
        return pd.DataFrame({name: pd.Series(self.raw(name, rows)).array for name in names}, index=range(len(rows)))

    def column(self, name: Name, rows: Indices | None = None, *, verbatim: bool = False) -> Column:
        """Some rows of a column. Text that holds numbers or dates is read as ``read_table`` reads it.

        Parameters
        ----------
        name, rows
            The column, and positions in the table; by default all.
        verbatim
            Take text as labels whatever it looks like, as for an id.
        """
        rows = self.rows if rows is None else rows
        raw = self.raw(name, rows)
        if isinstance(raw, np.ndarray):
            return Column(name, raw.astype(float, copy=False), rows, dtype=raw.dtype)
        content, values = plain_column(raw)
        if content == "categories" or (content == "labels" and verbatim):
            return _labelled(name, values, rows)
        if content == "labels":
            read = self._values_in_text(name, values, rows)
            return _labelled(name, values, rows) if read is None else _measured(name, read, rows)
        if content == "booleans":
            values = values.to_numpy(dtype=float, na_value=np.nan)
        return _measured(name, values, rows)

    def _values_in_text(self, name: Name, texts: pd.Series[Any], rows: Indices) -> Any:
        if len(rows) < len(self.rows):
            # The other rows help to show how the text is written. But they are not used, so they may hold anything.
            with suppress(DataError):
                if (whole := values_in_text(name, self.raw(name), self.rows)) is not None:
                    return whole[rows]
        return values_in_text(name, texts, rows)


class Replaced(Table):
    """A table in which some columns are added or replaced."""

    def __init__(self, table: Table, columns: Mapping[Name, Any]) -> None:
        self.names, self.rows = [*table.names, *(name for name in columns if name not in table.names)], table.rows
        self._table, self._replaced = table, Table(columns)

    def raw(self, name: Name, rows: Indices | None = None) -> Any:
        """The replacement, if this column has one."""
        return (self._replaced if name in self._replaced.names else self._table).raw(name, rows)


def _vector(name: Name, column: Any) -> Any:
    if not hasattr(column, "__len__") or getattr(column, "ndim", 1) != 1:
        raise DataError(f"Column {name!r} must be a vector, with one value for each row.")
    # NumPy would drop the mask of a masked array, where pandas turns it into gaps.
    return pd.Series(column) if isinstance(column, np.ndarray) and hasattr(column, "mask") else column


def _measured(name: Name, values: Any, rows: Indices) -> Column:
    """Numbers as they are, durations in days, and dates in days since 1970."""
    if values.dtype.kind == "M":
        return Column(name, (values - EPOCH) / DAY, rows, clock="dates")
    if values.dtype.kind == "m":
        return Column(name, values / DAY, rows, clock="durations")
    return Column(name, values.astype(float, copy=False), rows)


def _labelled(name: Name, raw: pd.Series[Any], rows: Indices) -> Column:
    try:
        codes, found = pd.factorize(raw)
    except TypeError as error:
        raise DataError(f"Column {name!r} holds values that are neither numbers, text nor dates: {error}.") from error
    labels = found.tolist()
    ranks = np.asarray(found.codes) if isinstance(found, pd.CategoricalIndex) else [str(label) for label in labels]
    order = sorted((index for index, label in enumerate(labels) if str(label).strip()), key=ranks.__getitem__)
    # Blank text and the code -1 keep the NaN.
    positions = np.full(len(labels) + 1, np.nan)
    positions[order] = np.arange(len(order))
    return Column(name, positions[codes], rows, tuple(labels[index] for index in order), raw.dtype)
