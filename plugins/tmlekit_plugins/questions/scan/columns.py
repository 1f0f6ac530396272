"""Reads outcomes or exposures a block at a time, from a table or a Parquet file."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import tmlekit as tk

BLOCK_CELLS = 4_000_000
MOST_IN_BLOCK = 500
PILOT_CELLS = 10_000_000
MOST_IN_PILOT = 500


class Source:
    """A frame, a dict of arrays, a matrix or a Parquet file."""

    def __init__(self, data: Any) -> None:
        self.path = Path(data).expanduser().resolve() if isinstance(data, str | os.PathLike) else None
        self.index = data.index if isinstance(data, pd.DataFrame) else None
        if self.path is None:
            self._table = tk.Table(pd.DataFrame(data, copy=False) if isinstance(data, np.ndarray) else data)
            self.names, self.size = list(self._table.names), len(self._table.rows)
            return
        with self._opened() as file:
            indices = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            self.names = [name for name in file.schema_arrow.names if name not in indices]
            self.size = file.metadata.num_rows

    def require(self, names: Sequence[tk.Name]) -> None:
        """Raise unless each column is there, once."""
        tk.Table(pd.DataFrame(np.zeros((1, len(self.names))), columns=self.names)).require(names)

    def table(self, names: Sequence[tk.Name]) -> tk.Table:
        """A table that has at least these columns."""
        if self.path is None:
            return self._table
        with self._opened() as file:
            read = file.read(list(dict.fromkeys(names)), use_threads=False)
            return tk.Table(read.to_pandas(ignore_metadata=True, use_threads=False))

    def raw(self, names: Sequence[tk.Name]) -> dict[tk.Name, Any]:
        """These columns as they were given."""
        table = self.table(names) if names else None
        return {} if table is None else {name: table.raw(name) for name in names}

    def content(self, names: Sequence[tk.Name]) -> Any:
        """What a fingerprint must cover, to change whenever these columns do."""
        if self.path is None:
            return self.raw(names)
        with self.path.open("rb") as file:
            return list(names), hashlib.file_digest(file, "sha256").hexdigest()

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(self.path) as file:
                yield file
        except (OSError, pa.ArrowException) as error:
            raise tk.FileError(
                f"Cannot read {self.path} as a Parquet file ({error}). Give columns as a list of names, and read "
                "other kinds of file with `tk.read_table`."
            ) from error


@dataclass(frozen=True, eq=False)
class Block:
    """Some columns as numbers."""

    values: tk.Floats  # (columns, rows), with NaN in gaps
    reasons: list[str]  # why each cannot be used; empty if it can

    @property
    def usable(self) -> tk.Indices:
        return np.flatnonzero([not reason for reason in self.reasons])

    def standardised(self) -> tk.Floats:
        """The usable columns in standard units, with NaN in gaps. No wild cell can dominate what they share."""
        values = self.values[self.usable]
        values = (values - np.nanmean(values, axis=1, keepdims=True)) / np.nanstd(values, axis=1, keepdims=True)
        return np.asarray(values.clip(-8, 8))


@dataclass(frozen=True, eq=False)
class Columns:
    """The outcomes of a scan, or its treatments."""

    source: Source
    names: list[tk.Name]
    role: str

    @staticmethod
    def of(given: Any, data: Source, role: str, taken: Sequence[tk.Name]) -> Columns:
        """A list of names in ``data``; or a table of their own, with all its columns but those ``taken``."""
        is_table = isinstance(given, dict) or hasattr(given, "columns") or getattr(given, "ndim", 1) == 2
        if not is_table and not isinstance(given, os.PathLike) and (not isinstance(given, str) or given in data.names):
            names = [given] if np.isscalar(given) else list(given)
            data.require(names)
            return Columns(data, names, role)
        source = Source(given)
        if source.size != data.size:
            raise tk.DataError(f"The {role}s have {source.size:,} rows, but the table has {data.size:,}.")
        if source.index is not None and data.index is not None and not source.index.equals(data.index):
            raise tk.DataError(
                f"The {role}s and the table have different indexes, but rows are matched by position. Put them in one "
                "order, with one index."
            )
        names = [name for name in source.names if name not in taken]
        source.require(names)
        return Columns(source, names, role)

    def __len__(self) -> int:
        return len(self.names)

    def cuts(self, most: int = MOST_IN_BLOCK) -> list[range]:
        """The positions of the columns in each block."""
        step = max(1, min(most, BLOCK_CELLS // self.source.size))
        return [range(start, min(start + step, len(self))) for start in range(0, len(self), step)]

    def pilot(self) -> tk.Floats:
        """Evenly spaced columns, standardised, from which to learn what all share."""
        count = min(len(self), MOST_IN_PILOT, max(PILOT_CELLS // self.source.size, 10))
        return self.read(np.linspace(0, len(self) - 1, count).round().astype(int).tolist()).standardised()

    def read(self, positions: Sequence[int]) -> Block:
        names = [self.names[position] for position in positions]
        table = self.source.table(names)
        values, reasons = np.zeros((len(names), self.source.size)), []
        for line, name in zip(values, names, strict=True):
            fault = _read_into(line, table, name)
            reasons.append(fault and f"The {self.role} {fault}.")
        return Block(values, reasons)


def _read_into(line: tk.Floats, table: tk.Table, name: tk.Name) -> str:
    """Fill the line with a column's numbers, and say what is wrong with them. No fault quotes a cell."""
    try:
        column = table.column(name)
    except tk.DataError:
        return "cannot be read as numbers"
    if column.clock == "dates" or (numbers := column.as_numbers()) is None:
        return "holds text or dates, and not numbers"
    line[:] = numbers
    low, high = np.fmin.reduce(line), np.fmax.reduce(line)
    if np.isnan(low):
        return "is missing in every row"
    if max(-low, high) > 1e150:
        return "has an infinite value, or one too large to square"
    return "is constant" if low == high else ""
