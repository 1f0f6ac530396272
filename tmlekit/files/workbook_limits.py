"""Sizes up a workbook before calamine reads it. Calamine holds every cell between a sheet's corners, even if empty."""

import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from tmlekit._base.errors import DataError
from tmlekit.files.contract import MOST_BYTES

SMALL_SPAN = 5_000_000  # cells, which take 32 bytes each
SPARSEST = 100  # a larger sheet must fill one cell in this many
DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z\d]+:([A-Z]+)(\d+)"')
FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</)')


def check_unpacked_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise DataError(f"{path.name} unpacks to more than {MOST_BYTES:,} bytes, the limit. Save it as CSV.")


def check_span(path: Path, sheet: str) -> None:
    """Refuse a sheet that a stray cell stretches far beyond its table."""
    if path.suffix.lower() not in (".xlsx", ".xlsm") or not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if (member := _member_of(archive, sheet)) is None:
            return
        with archive.open(member) as file:
            block = file.read(1 << 20)
            # The stated corner may be too far out, since it counts cells that have only a format.
            if (stated := DIMENSION.search(block)) and _column_number(stated[1]) * int(stated[2]) <= SMALL_SPAN:
                return
            filled, last_row, letters = 0, 1, {b"A"}
            while block:
                if cells := FILLED_CELL.findall(block):
                    filled, last_row = filled + len(cells), max(last_row, int(cells[-1][1]))
                    letters.update(column for column, _ in cells)
                block = file.read(1 << 20)
    last_column = max(letters, key=_column_number)
    span = last_row * _column_number(last_column)
    if span > max(SMALL_SPAN, SPARSEST * filled):
        raise DataError(
            f"Sheet {sheet!r} of {path.name} reaches to column {last_column.decode()} and row {last_row}, but only "
            f"{filled:,} of those {span:,} cells hold anything. The limit for so empty a sheet is {SMALL_SPAN:,} "
            "cells. Delete the stray cells beyond the table, or choose another sheet with `sheet`."
        )


def _member_of(archive: zipfile.ZipFile, sheet: str) -> str | None:
    """The name of the sheet's own file in the archive, if that is laid out as usual."""
    names = archive.namelist()
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(names):
        return None
    entries = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    ids = [
        value for entry in entries if entry.get("name") == sheet for key, value in entry.items() if key.endswith("}id")
    ]
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = [link.get("Target", "").removeprefix("/").removeprefix("xl/") for link in links if link.get("Id") in ids]
    return next((f"xl/{target}" for target in targets if f"xl/{target}" in names), None)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
