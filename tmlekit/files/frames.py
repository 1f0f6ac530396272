"""Text in a frame's column, read as the same cells in a file would be."""

import re
from typing import Any

import pandas as pd

from tmlekit._base.arrays import Indices, Name
from tmlekit._base.errors import DataError, listing
from tmlekit.files.cells import MISSING_NUMBER, Cells, Doubt
from tmlekit.files.dtypes import as_text
from tmlekit.files.numbers import fits
from tmlekit.files.text import FEW_LEVELS, read_values

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].+)?")


def values_in_text(name: Name, column: "pd.Series[Any]", rows: Indices) -> Any:
    """A number or date for each row, or None if the labels are levels. ``rows`` are the positions, for messages.

    Unlike a file, a frame could have held numbers. So a few labels are levels as they stand, and whole numbers in
    text, which may be codes, are refused.
    """
    try:
        distinct = column.dropna().unique()
        if len(distinct) <= FEW_LEVELS + 1:
            labels = [text for label in distinct if (text := str(label).strip())]
            if len(labels) <= FEW_LEVELS and not (labels and all(map(ISO_DATE.fullmatch, labels))):
                return None
        cells = Cells.of(as_text(column))
    except (TypeError, ValueError):
        return None  # lists, say, or bytes that are not text
    cells = cells.without(fits(cells.texts, MISSING_NUMBER))
    try:
        values = read_values(cells.texts)
        if values is not None and (is_whole := fits(cells.texts, "[0-9]+")).all():
            raise Doubt(is_whole, "is mostly numbers but is stored as text:", "Convert it to numbers")
    except Doubt as doubt:
        positions = listing(rows[cells.rows_with(doubt.odd)][:6].tolist())
        raise DataError(
            f"Column {name!r} {doubt.what} {cells.examples(doubt.odd)} (at position {positions}, counting from 0). "
            f"{doubt.mend}. If the values are levels, make the column a categorical."
        ) from None
    return None if values is None else cells.spread(values)
