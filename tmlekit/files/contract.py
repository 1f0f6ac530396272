"""What the reader of each format is given, and what it returns."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
import pydantic

from tmlekit._base.arrays import Indices
from tmlekit._base.errors import DataError, OptionError, listing
from tmlekit.files.names import Header
from tmlekit.files.serials import NAMED_SERIALS, Serial
from tmlekit.plugin.options import Options

MOST_CELLS = 1_000_000_000
MOST_BYTES = 2_000_000_000  # of text or of a workbook, once unpacked

Texts = Annotated[
    tuple[str, ...],
    pydantic.BeforeValidator(lambda given: [*map(str, given if isinstance(given, list | tuple) else [given])]),
]
RowNumbers = Annotated[
    tuple[pydantic.PositiveInt, ...],
    pydantic.BeforeValidator(lambda given: str(given).split(",") if isinstance(given, str | int) else given),
]
CodesByColumn = Annotated[
    dict[str, Texts], pydantic.BeforeValidator(lambda given: given if isinstance(given, Mapping) else {"*": given})
]


class FileOptions(Options):
    """How to read a file where it leaves room for doubt. Columns are given by name or by pattern."""

    sheet: str | None = None
    """The worksheet; by default the only one that has the columns."""
    header_row: pydantic.PositiveInt | None = None
    """The row that holds the column names, from 1."""
    skip_rows: RowNumbers = ()
    """Rows below the column names that are not data, such as labels or totals, by their numbers in the file."""
    delimiter: Annotated[str, pydantic.Field(pattern=r"^([\t -~]|tab|\\t)$")] | None = None
    """One character, or "tab"."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the file leaves it in doubt."""
    encoding: str | None = None
    """For text, UTF-8 unless a byte order mark says otherwise."""
    date_format: str | None = None
    """For dates whose day and month could be swapped, or of an unusual form, such as "%d/%m/%Y" or "%Y%m%d"; or
    "excel", "sas" or "stata" for those programs' counts of days."""
    dates: Texts = ()
    """Columns of dates, even if they look like numbers. On the command line, counts of days in the columns of
    follow-up need not be listed."""
    missing: CodesByColumn = pydantic.Field(default_factory=dict)
    """More codes for a missing value: a list for every column, or {column: codes}."""
    categorical: Texts = ()
    """Columns of levels, even if they look like numbers."""
    numeric: Texts = ()
    """Columns of numbers, even if they are stored as text or have value labels."""
    verbatim: Texts = ()
    """Columns of levels in which case matters, and NA is a level."""
    catalog: Path | None = None
    """The .sas7bcat file that holds a SAS table's value labels."""

    @pydantic.field_validator("date_format")
    @classmethod
    def _is_known(cls, date_format: str | None) -> str | None:
        if date_format is None or date_format.lower() in NAMED_SERIALS:
            return date_format and date_format.lower()
        if "%" not in date_format:
            raise ValueError(f"give the codes of strftime, such as %Y%m%d, or one of {listing(NAMED_SERIALS)}")
        try:
            pd.to_datetime(["?"], format=date_format, errors="coerce")
        except re.error:
            raise ValueError("each code may be given only once") from None
        return date_format


# Given a file's header, the name and position of each column to read.
Choose = Callable[[Header], dict[str, int]]


@dataclass(frozen=True)
class RawTable:
    header: Header
    columns: dict[int, Any]  # by position: Arrow strings where the format has no types, and otherwise Series
    rows: Indices  # each row's number, as a spreadsheet or data viewer shows it
    decimal: str | None = None  # the mark that the file is seen to use; "?" if 1.234 could well be a whole number
    value_labels: Mapping[int, Mapping[Any, str]] = field(default_factory=dict)
    serials: Mapping[int, Serial | None] = field(default_factory=dict)  # for numbers that the file shows as dates


def check_size(header: Header, rows: int, columns: int) -> None:
    if rows * columns > MOST_CELLS:
        raise DataError(
            f"{rows:,} rows by {columns:,} columns of {header.place} are past the limit of {MOST_CELLS:,} cells. "
            "Use fewer columns or rows."
        )


def optional_library(name: str, path: Path) -> Any:
    try:
        return import_module(name)
    except ImportError:
        remedy = "Install tmlekit with its [files] extra, or run: pip install " + name.replace("_", "-")
        raise OptionError(f"Reading {path.suffix} files needs {name}. {remedy}") from None
