"""Writes a table to a file for Word, LaTeX, Markdown or a spreadsheet."""

import re
from pathlib import Path
from typing import IO

import pandas as pd

from tmlekit._base.atomic import FilePath, replacing
from tmlekit._base.errors import OptionError
from tmlekit._base.formats import in_words, number
from tmlekit.results.export import TableFormat, format_table, text_rows

TEXT_FORMATS: dict[str, TableFormat] = {".csv": "csv", ".md": "markdown", ".tex": "latex"}
SUFFIXES = (".docx", *TEXT_FORMATS)
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_table(frame: pd.DataFrame, path: FilePath) -> None:
    """Write any table to a file. Its text stays text: it never becomes a formula, markup or a command.

    Parameters
    ----------
    frame
        Such as ``result.baseline_table()``. A ``note`` among its ``attrs`` is set below it, except in CSV.
    path
        Ends in .docx for Word, .tex for LaTeX with the booktabs package, .md for Markdown, or .csv.
    """
    suffix = checked_suffix(path)
    with replacing(path) as file:
        if suffix == ".docx":
            _write_word(frame, file)
            return
        text = format_table(frame, TEXT_FORMATS[suffix], note=frame.attrs.get("note", ""))
        # Without the mark at its start, Excel reads a CSV file in the computer's old encoding.
        file.write(text.encode("utf-8-sig" if suffix == ".csv" else "utf-8", errors="replace"))


def checked_suffix(path: FilePath) -> str:
    """The ending of a file for a table."""
    if (suffix := Path(path).suffix.lower()) not in SUFFIXES:
        raise OptionError(f"A table cannot be written to {path}. The endings that work are {in_words(SUFFIXES)}.")
    return suffix


def _write_word(frame: pd.DataFrame, file: IO[bytes]) -> None:
    from docx import Document
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.shared import Pt

    rows, is_number = text_rows(frame, None, number)
    document = Document()
    document.styles["Normal"].font.size = Pt(9)
    table = document.add_table(rows=0, cols=len(is_number), style="Table Grid")
    for position, row in enumerate(rows):
        for cell, text, is_right in zip(table.add_row().cells, row, is_number, strict=True):
            cell.paragraphs[0].add_run(NOT_IN_XML.sub(" ", text)).bold = position == 0
            if is_right:
                cell.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.RIGHT
    if note := frame.attrs.get("note"):
        document.add_paragraph(NOT_IN_XML.sub(" ", note))
    document.core_properties.author = document.core_properties.comments = ""
    document.save(file)
