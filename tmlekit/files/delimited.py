"""Delimited text, which may be compressed."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tmlekit._base.arrays import Indices
from tmlekit._base.errors import DataError, OptionError
from tmlekit._base.findings import Finding
from tmlekit.files.contract import MOST_BYTES, Choose, FileOptions, RawTable
from tmlekit.files.grid import SAMPLE_ROWS, data_rows, find_header
from tmlekit.files.names import Header
from tmlekit.files.numbers import NUMBER, marks_in

KEPT_BYTES = 1 << 28  # of compressed text, while it is not yet known to be within the limit
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
DELIMITERS = "\t;|,"  # a tie goes to the earlier, since commas also occur in numbers
SPACED_NAMES = re.compile(rb'"[^"\r\n]*"(?: "[^"\r\n]*")+[\r\n]')  # as R's write.table has them
UNREADABLE = "\N{REPLACEMENT CHARACTER}"


def read_delimited(path: Path, choose: Choose, options: FileOptions) -> RawTable:
    data, failed_encoding = _as_utf8(path, options.encoding)
    given = {"tab": "\t", r"\t": "\t"}.get(options.delimiter or "", options.delimiter)
    given = given or (" " if SPACED_NAMES.match(data) else None)
    samples = {delimiter: _first_rows(data, delimiter, options.header_row) for delimiter in given or DELIMITERS}
    delimiter = max(samples, key=lambda candidate: _agreement(samples[candidate]))
    sample = samples[delimiter]
    if not sample:
        raise DataError(f"{path.name} is empty{' from `header_row` on' if options.header_row else ''}.")
    first = 0 if options.header_row else find_header([cells for _, cells in sample])
    line, names = sample[first]
    header = Header(names, f"{path.name} (column names in row {line})")
    try:
        if len(names) == 1 and not given:
            raise DataError(
                f"No commas, semicolons, tabs or bars divide {path.name} into columns: it begins {names[0][:60]!r}. "
                "If it is a table, say what does with `delimiter`."
            )
        chosen = choose(header).values()
    except DataError as error:
        if failed_encoding and any(UNREADABLE in name for name in names):
            raise DataError(f"{_not_text(path, failed_encoding, line)} {error}") from None
        raise

    below = [cells for _, cells in sample[first + 1 :]]
    start = max(end.end() for end in islice(re.finditer(rb"\r\n?|\n|\Z", data), line))
    width = _width(names, below)
    columns, numbers = _parse(data, start, delimiter, width, line, header.place, options.skip_rows)
    kept = data_rows(columns, numbers, header.place, options)
    if len(kept) < len(numbers):
        columns, numbers = [column.take(kept) for column in columns], numbers[kept]
    if width > len(names) and _has_row_names(columns, header, data[start : start + 1000], delimiter):
        columns = columns[1:]
    for at in chosen if failed_encoding else ():
        position = pc.index(pc.match_substring(columns[at], UNREADABLE), True).as_py()
        if position >= 0 or UNREADABLE in names[at]:
            raise DataError(_not_text(path, str(failed_encoding), numbers[position] if position >= 0 else line))
    marks = marks_in(chain.from_iterable(below))
    return RawTable(header, {at: columns[at] for at in chosen}, numbers, _decimal_mark(marks, delimiter))


def _width(names: list[str], rows: list[list[str]]) -> int:
    """How many fields a row of data has. A delimiter may end only the header, or only the rows; or they have names."""
    usual = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(names)
    is_header_padded = usual < len(names) and not "".join(names[usual:]).strip()
    return usual if is_header_padded or usual == len(names) + 1 else len(names)


def _has_row_names(columns: list[Any], header: Header, start: bytes, delimiter: str) -> bool:
    """Whether the field that has no name is the first, as in R's write.table, and not an empty one at the end."""
    first, is_blank = columns[0], np.asarray(pc.equal(pc.utf8_trim_whitespace(columns[-1]), ""))
    fields = start.decode(errors="replace").splitlines()[0].split(delimiter)
    # R quotes the row names even when they are numbers, and quotes no other number.
    is_from_r = bool(re.fullmatch(r'"\d+"', fields[0])) and any(map(NUMBER.fullmatch, fields[1:]))
    if is_blank.all() and not is_from_r:
        return False
    if len(first.unique()) == len(first):
        if is_from_r and not is_blank.all():
            return True
        # Between commas, a decimal comma in every row also makes one field too many.
        is_counted = first.to_pylist() == [str(row + 1) for row in range(len(first))]
        is_plausible = delimiter != "," or is_counted or fields[0].startswith('"')
        if is_plausible and not is_blank.any() and not re.search(r"(?i:\b|_)(?i:id)$|[a-z]I[Dd]$", header.names[0]):
            message = f"Each row of {header.place} has one more field than names. Read the first as the row's name."
            warnings.warn(Finding("file", message).warning(), stacklevel=2)
            return True
    raise DataError(
        f"The rows of {header.place} have {len(columns)} fields, but there are {len(header.names)} names, and nothing "
        f"shows which field has none. Add its name, or look for a {delimiter!r} in values that are not in quotes."
    )


def _decimal_mark(seen: set[str], delimiter: str) -> str | None:
    """A mark that is unusual beside its delimiter may come from a column of codes, so it settles nothing."""
    if delimiter == ";":
        return "," if seen == {","} else None if seen == {"."} else "?"
    if seen == {","}:
        return "?" if delimiter == "," else ","
    return "." if seen else None


def _as_utf8(path: Path, encoding: str | None) -> tuple[bytes, str | None]:
    """The text, and the name of its encoding if some bytes do not fit that. They matter only in the columns used."""
    data = _unpacked(path)
    encoding = encoding or json.detect_encoding(data)
    if encoding == "utf-8" and data.isascii():
        return data, None
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode(), None
    except LookupError:
        raise OptionError(f"There is no text encoding {encoding!r}. Try cp1252, latin-1 or utf-16.") from None
    except UnicodeDecodeError:
        return data.decode(encoding, errors="replace").removeprefix("\ufeff").encode(), encoding.removesuffix("-sig")


def _not_text(path: Path, encoding: str, row: int) -> str:
    return (
        f"{path.name} is not {encoding} text (row {row}). If it is a text file, name its encoding: "
        "`encoding='cp1252'` suits Excel on Windows in Western Europe and the Americas."
    )


def _unpacked(path: Path) -> bytes:
    too_large = DataError(f"{path.name} holds more than {MOST_BYTES:,} bytes of text, the limit. Save it as Parquet.")
    if path.stat().st_size > MOST_BYTES:
        raise too_large
    if (opener := OPENERS.get(path.suffix.lower())) is None:
        return path.read_bytes()
    with opener(path, "rb") as file:
        start: bytes = file.read(KEPT_BYTES)
        if len(start) < KEPT_BYTES:
            return start
        del start
        # The rest is measured before it is kept, so that a file past the limit is refused in little memory.
        while file.read(1 << 20):
            if file.tell() > MOST_BYTES:
                raise too_large
        file.seek(0)
        return bytes(file.read())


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


def _parse(
    data: bytes, start: int, delimiter: str, width: int, header_line: int, place: str, skip_rows: Sequence[int]
) -> tuple[list[Any], Indices]:
    """Every column of the rows from byte ``start`` on, as text, and each row's number."""
    skipped: list[int] = []
    uneven: list[Any] = []

    def on_uneven_row(row: Any) -> str:
        if row.text.replace(delimiter, "").strip(" \t\x1a") and header_line + row.number not in skip_rows:
            uneven.append(row)
            return "error"
        skipped.append(row.number - 1)
        return "skip"

    body = pa.py_buffer(data)[start:]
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
            f"{row.text[:80]!r}. If it is a note, leave it out with `skip_rows`; otherwise look for a lost field, "
            f"an unclosed quote, or a {delimiter!r} in a value that is not in quotes."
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
