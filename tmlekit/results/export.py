"""A frame as CSV, Markdown or LaTeX, in which a user's text never becomes a formula, markup or a command."""

import csv
import io
import re
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd

from tmlekit._base.errors import OptionError, did_you_mean
from tmlekit._base.formats import number

TableFormat = Literal["csv", "markdown", "latex"]

# Spreadsheets run a cell that starts with one of these signs, unless it is a plain number.
FORMULA = re.compile(r"(?![+-][\d.]+([eE][+-]?\d+)?\Z)\s*[=+\-@]")
MARKDOWN_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "\\`*[]{|"} | {sign: f"&#{ord(sign)};" for sign in "&<>$~"}
)
LATEX_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    # At the start of a row, a bare [ or * would be read as an option of the \\ before it.
    | {sign: "{" + sign + "}" for sign in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
    }
)


def format_table(
    frame: pd.DataFrame,
    format: TableFormat,
    *,
    index: bool | None = None,
    float_format: Callable[[float], str] | None = None,
    note: str = "",
) -> str:
    """The frame as text. LaTeX output needs the booktabs package.

    Floats keep every digit in CSV and four elsewhere, and gaps are blank. By default the index is
    shown unless it is unnamed row numbers.

    Parameters
    ----------
    frame
        Any table.
    format
        One of csv, markdown and latex.
    index
        Whether to show the index.
    float_format
        Turns a number into text.
    note
        A paragraph to set below it, in Markdown and LaTeX.

    Returns
    -------
    str
        The table.
    """
    writers = {"csv": _csv, "markdown": _markdown, "latex": _latex}
    if format not in writers:
        raise OptionError(f"There is no table format {format!r}. {did_you_mean(format, writers)}")
    text = writers[format](*text_rows(frame, index, float_format or (repr if format == "csv" else number)))
    if not note or format == "csv":
        return text
    return f"{text}\n{_as_markdown(note) if format == 'markdown' else _as_latex(note)}\n"


def text_rows(
    frame: pd.DataFrame, index: bool | None, as_text: Callable[[float], str]
) -> tuple[list[tuple[str, ...]], list[bool]]:
    """The headings and then each row, as text; and for each column, whether it holds numbers."""
    if index is None:
        index = any(name is not None for name in frame.index.names) or frame.index.dtype.kind not in "iu"
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)] if index else []
    columns: list[Any] = [*levels, *(column for _, column in frame.items())]
    cells = [[_cell(value, as_text) for value in (column.name, *column)] for column in columns]
    is_number = [column.dtype.kind in "iuf" for column in columns]
    return list(zip(*cells, strict=True)), is_number


def _cell(value: Any, as_text: Callable[[float], str]) -> str:
    if isinstance(value, tuple):
        return " ".join(_cell(part, as_text) for part in value).strip()
    if pd.isna(value) is True:
        return ""
    return as_text(float(value)) if isinstance(value, float | np.floating) else str(value)


def _csv(rows: list[tuple[str, ...]], is_number: list[bool]) -> str:
    text = io.StringIO()
    rows = [tuple(f"'{cell}" if cell != "-inf" and FORMULA.match(cell) else cell for cell in row) for row in rows]
    csv.writer(text, lineterminator="\n").writerows([re.sub(r"\r\n?", "\n", cell) for cell in row] for row in rows)
    return text.getvalue()


def _as_markdown(cell: str) -> str:
    # An underscore inside a word is never emphasis, so names such as std_error stay legible.
    return re.sub(r"(?<![^\W_])_|_(?![^\W_])", r"\\_", " ".join(cell.split()).translate(MARKDOWN_ESCAPES))


def _markdown(rows: list[tuple[str, ...]], is_number: list[bool]) -> str:
    lines = [[_as_markdown(cell) for cell in row] for row in rows]
    lines.insert(1, ["---:" if right else "---" for right in is_number])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _as_latex(cell: str) -> str:
    return re.sub(r"(?<!\S)-(?=\d)", "$-$", " ".join(cell.split()).translate(LATEX_ESCAPES))


def _latex(rows: list[tuple[str, ...]], is_number: list[bool]) -> str:
    header, *body = [" & ".join(map(_as_latex, row)) + r" \\" for row in rows] or [""]
    begin = r"\begin{tabular}{" + "".join("r" if right else "l" for right in is_number) + "}"
    return "\n".join([begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])
