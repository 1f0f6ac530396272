"""Delimited text, which may be compressed."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
from collections import Counter
from collections.abc import Callable
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tmlekit._base.arrays import Indices
from tmlekit._base.errors import DataError, OptionError
from tmlekit.files.contract import Choose, FileOptions, RawTable
from tmlekit.files.grid import SAMPLE_ROWS, data_rows, find_header
from tmlekit.files.names import Header
from tmlekit.files.numbers import marks_in

MOST_BYTES = 2_000_000_000
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
DELIMITERS = "\t;|,"  # a tie goes to the earlier, since commas also occur in numbers


def read_delimited(path: Path, choose: Choose, options: FileOptions) -> RawTable:
    data = _as_utf8(path, options.encoding)
    given = {"tab": "\t", r"\t": "\t"}.get(options.delimiter or "", options.delimiter)
    samples = {delimiter: _first_rows(data, delimiter, options.header_row) for delimiter in given or DELIMITERS}
    delimiter = max(samples, key=lambda candidate: _agreement(samples[candidate]))
    sample = samples[delimiter]
    if not sample:
        raise DataError(f"{path.name} is empty{' from `header_row` on' * bool(options.header_row)}.")
    first = 0 if options.header_row else find_header([cells for _, cells in sample])
    line, names = sample[first]
    header = Header(names, f"{path.name} (column names in row {line})")
    if len(names) == 1 and not given:
        raise DataError(
            f"No commas, semicolons, tabs or bars divide {path.name} into columns: it begins {names[0][:60]!r}. "
            "If it is a table, say what does with `delimiter`."
        )
    chosen = choose(header).values()

    columns, numbers = _parse(data, delimiter, len(names), line, header.place)
    kept = data_rows(columns, numbers, header.place)
    marks = marks_in(chain.from_iterable(cells for _, cells in sample[first + 1 :]))
    cells = {at: columns[at] if len(kept) == len(numbers) else columns[at].take(kept) for at in chosen}
    return RawTable(header, cells, numbers[kept], _decimal_mark(marks, delimiter))


def _decimal_mark(seen: set[str], delimiter: str) -> str | None:
    """A mark that is unusual beside its delimiter may come from a column of codes, so it settles nothing."""
    if delimiter == ";":
        return "," if seen == {","} else None if seen == {"."} else "?"
    if seen == {","}:
        return "?" if delimiter == "," else ","
    return "." if seen else None


def _as_utf8(path: Path, encoding: str | None) -> bytes:
    opener = OPENERS.get(path.suffix.lower(), open)
    data = bytearray()
    with opener(path, "rb") as file:
        too_large = path.stat().st_size > MOST_BYTES
        while not too_large and (block := file.read(1 << 24)):
            data += block
            too_large = len(data) > MOST_BYTES
    if too_large:
        raise DataError(f"{path.name} holds more than {MOST_BYTES:,} bytes of text, the limit. Save it as Parquet.")
    try:
        return data.decode(encoding or json.detect_encoding(data)).removeprefix("\ufeff").encode()
    except LookupError:
        raise OptionError(f"There is no text encoding {encoding!r}. Try cp1252, latin-1 or utf-16.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"{path.name} is not {error.encoding} text (row {line}). If it is a text file, name its encoding: "
            "`encoding='cp1252'` suits Excel on Windows in Western Europe and the Americas."
        ) from None


def _first_rows(data: bytes, delimiter: str, start: int | None) -> list[tuple[int, list[str]]]:
    """The first rows that hold anything, each with the line on which it ends."""
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows = ((reader.line_num, row) for row in reader if "".join(row).strip() and reader.line_num >= (start or 1))
    sample: list[tuple[int, list[str]]] = []
    try:
        sample.extend(islice(rows, SAMPLE_ROWS))
    except csv.Error:
        return sample or [(1, [data[:60].decode(errors="replace")])]  # an endless field, which _parse reports
    return sample


def _agreement(sample: list[tuple[int, list[str]]]) -> int:
    """How many rows are divided into the same number of fields."""
    return max(Counter(len(cells) for _, cells in sample if len(cells) > 1).values(), default=0)


def _parse(data: bytes, delimiter: str, width: int, header_line: int, place: str) -> tuple[list[Any], Indices]:
    """Every column as text, and each row's number."""
    skipped: list[int] = []
    uneven: list[Any] = []

    def on_uneven_row(row: Any) -> str:
        if row.text.replace(delimiter, "").strip(" \t\x1a"):
            uneven.append(row)
            return "error"
        skipped.append(row.number - 1)
        return "skip"

    line_ends = list(islice(re.finditer(rb"\r\n?|\n|\Z", data), header_line))
    body = pa.py_buffer(data)[line_ends[-1].end() :]
    if body.size == 0:
        raise DataError(f"There are no rows of data in {place}.")
    names = [str(position) for position in range(width)]
    has_quotes = b'"' in data
    try:
        columns = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=on_uneven_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        ).columns
    except pa.ArrowInvalid:
        if not uneven:
            raise
        row = uneven[0]
        raise DataError(
            f"Row {header_line + row.number} of {place} should have {width} fields, not {row.actual_columns}: "
            f"{row.text[:80]!r}. Delete it if it is a note; otherwise look for a lost field, an unclosed quote, or "
            f"a {delimiter!r} in a value that is not in quotes."
        ) from None
    numbers = np.delete(np.arange(len(columns[0]) + len(skipped)), skipped) + header_line + 1
    # A quote that is never closed swallows the rows after it, and can still leave the right number of fields.
    swallowed = rf"[\r\n]([^\r\n]*\x{ord(delimiter):02x}){{{min(width - 1, 500)}}}"
    for column in columns if has_quotes else ():
        if not pc.any(pc.match_substring_regex(column, r"[\r\n]")).as_py():
            continue
        if (at := pc.index(pc.match_substring_regex(column, swallowed), True).as_py()) >= 0:
            raise DataError(f"A quote opens in row {numbers[at]} of {place} and runs over other rows. Close it.")
    return columns, numbers
