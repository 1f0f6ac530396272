"""Finds the table among the titles, notes and empty rows of a text file or worksheet."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from tmlekit._base.arrays import Indices
from tmlekit._base.errors import DataError
from tmlekit.files.numbers import NUMBER

SAMPLE_ROWS = 200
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


def data_rows(columns: Sequence[Any], numbers: Indices, place: str) -> Indices:
    """The positions of the rows that hold anything. A last row of totals is refused."""
    empty = np.arange(len(numbers))
    for column in columns:
        cells = column if len(empty) == len(numbers) else column.take(empty)
        empty = empty[np.asarray(pc.equal(pc.utf8_trim_whitespace(cells), ""))]
        if len(empty) == 0:
            break
    kept = np.delete(np.arange(len(numbers)), empty)
    if len(kept) == 0:
        raise DataError(f"There are no rows of data in {place}.")
    for column in columns:
        word = column[kept[-1]].as_py()
        if SUMMARY_WORD.fullmatch(word.strip()) and pc.sum(pc.equal(column, word)).as_py() == 1:
            raise DataError(f"Row {numbers[kept[-1]]} of {place} is a summary ({word!r}), not data. Delete that row.")
    return kept
