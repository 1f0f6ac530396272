"""What the checks share."""

from dataclasses import replace

import numpy as np

import tmlekit as tk

MOST_POSITIONS = 5


def restricted(column: tk.Column, rows: tk.Indices) -> tk.Column:
    """A column for some of its rows, which are positions in the table, in order."""
    if len(rows) == len(column.rows):
        return column
    return replace(column, values=column.values[np.searchsorted(column.rows, rows)], rows=rows)


def located(rows: tk.Indices) -> str:
    """Rows for the analyst, counted as errors count them."""
    if len(rows) == 1:
        return f"row {rows[0]} (counting from 0)"
    first = ", ".join(map(str, rows[:MOST_POSITIONS])) + (", ..." if len(rows) > MOST_POSITIONS else "")
    return f"{len(rows):,} rows (at positions {first}, counting from 0)"
