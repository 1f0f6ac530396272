"""Finds the table among the titles, notes and empty rows of a text file or worksheet."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from tmlekit._base.arrays import Indices
from tmlekit._base.errors import DataError, OptionError, listing
from tmlekit.files.cells import ALWAYS_MISSING, MISSING_NUMBER
from tmlekit.files.contract import FileOptions
from tmlekit.files.numbers import NUMBER

SAMPLE_ROWS = 200
MOST_LABEL_ROWS = 3
LABEL = re.compile(r"\W*[^\W\d].*", re.DOTALL)  # its first letter comes before any digit
SUMMARY_WORD = re.compile(r"((grand|sub) ?)?totals?:?|(sum|mean|average|summe|gesamt|totaal|totale):?", re.IGNORECASE)


def find_header(sample: Sequence[Sequence[str]]) -> int:
    """The position of the row with the most distinct words, looking no further than the first full row of data."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in sample]
    fullest = max(map(len, filled))
    scores = []
    for row, cells in zip(sample, filled, strict=True):
        words = [cell for cell in cells if not NUMBER.fullmatch(cell)]
        # R and pandas leave the first name blank, above the row names.
        scores.append(len(set(words)) + (len(cells) == fullest - 1 > 0 and not row[0].strip()))
        if len(words) < len(cells) == fullest:
            break
    return scores.index(max(scores))


def data_rows(columns: Sequence[Any], numbers: Indices, place: str, options: FileOptions) -> Indices:
    """The positions of the rows that hold anything and are not skipped. Rows of labels or totals are refused."""
    if len(numbers) and (above := [row for row in options.skip_rows if row < numbers[0] - 1]):
        raise OptionError(f"`skip_rows` is for rows below the column names, not {listing(above)}. Use `header_row`.")
    empty = np.arange(len(numbers))
    for column in columns:
        cells = column if len(empty) == len(numbers) else column.take(empty)
        empty = empty[np.asarray(pc.equal(pc.utf8_trim_whitespace(cells), ""))]
        if len(empty) == 0:
            break
    kept = np.delete(np.arange(len(numbers)), empty)
    if options.skip_rows:
        kept = kept[~np.isin(numbers[kept], options.skip_rows)]
    if len(kept) == 0:
        raise DataError(f"There are no rows of data in {place}.")
    for column in columns:
        word = column[kept[-1]].as_py()
        if SUMMARY_WORD.fullmatch(word.strip()) and pc.sum(pc.equal(column, word)).as_py() == 1:
            raise DataError(
                f"Row {numbers[kept[-1]]} of {place} is a summary ({word!r}), not data. "
                f"Delete it, or {_skipping([numbers[kept[-1]]], options)}."
            )
    first = kept[:SAMPLE_ROWS]
    _refuse_label_rows([column[: first[-1] + 1].take(first) for column in columns], numbers[first], place, options)
    return kept


def _refuse_label_rows(columns: Sequence[Any], numbers: Indices, place: str, options: FileOptions) -> None:
    """Survey tools put each question's text, or its unit, under its name: words above columns of numbers."""
    gaps = {code.casefold() for codes in (ALWAYS_MISSING, *options.missing.values()) for code in codes}

    def filled(cells: Any) -> list[str]:
        texts = (cell.strip() for cell in cells.to_pylist())
        return [text for text in texts if text.casefold() not in gaps and not re.fullmatch(MISSING_NUMBER, text)]

    count = 0
    while count < min(MOST_LABEL_ROWS, len(numbers) - 1):
        if any(NUMBER.fullmatch(column[count].as_py().strip()) for column in columns):
            break
        count += 1
    if count == 0:
        return
    of_numbers = [
        column for column in columns if (below := filled(column[count:])) and all(map(NUMBER.fullmatch, below))
    ]
    labels = [
        dict.fromkeys(
            text[:40] for column in of_numbers for text in filled(column[at : at + 1]) if LABEL.fullmatch(text)
        )
        for at in range(count)
    ]
    rows = [at for at in range(count) if len(labels[at]) > 1]
    if rows:
        examples = listing(labels[rows[0]], most=3)
        raise DataError(
            f"Row {numbers[rows[0]]} of {place} holds labels ({examples}) above columns of numbers, not data. "
            f"If it holds the column names, say so with `header_row`; otherwise {_skipping(numbers[rows], options)}."
        )


def _skipping(rows: Any, options: FileOptions) -> str:
    listed = ",".join(map(str, sorted({*options.skip_rows, *rows})))
    return f"leave it out with `skip_rows={listed!r}`" if "," in listed else f"leave it out with `skip_rows={listed}`"
