"""Excel and OpenDocument workbooks."""

from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tmlekit._base.errors import DataError, OptionError, did_you_mean, listing
from tmlekit.files.contract import Choose, FileOptions, RawTable, optional_library
from tmlekit.files.grid import SAMPLE_ROWS, data_rows, find_header
from tmlekit.files.names import Header
from tmlekit.files.numbers import marks_in
from tmlekit.files.workbook_limits import check_span, check_unpacked_size


def read_workbook(path: Path, choose: Choose, options: FileOptions) -> RawTable:
    check_unpacked_size(path)
    with path.open("rb") as file:
        workbook = optional_library("python_calamine", path).CalamineWorkbook.from_filelike(file)
    names = workbook.sheet_names
    if options.sheet is not None and options.sheet not in names:
        raise OptionError(f"{path.name} has no sheet {options.sheet!r}. {did_you_mean(options.sheet, names)}")
    has_merges = path.suffix.lower() != ".ods"  # calamine cannot see them there
    suitable, causes = {}, []
    for name in names if options.sheet is None else [options.sheet]:
        check_span(path, name)
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=has_merges)
        top = sheet.to_python(skip_empty_area=False, nrows=SAMPLE_ROWS + (options.header_row or 0))
        sample = [[_text(cell) for cell in row] for row in top]
        if len(sample) >= (options.header_row or 1):
            first = options.header_row - 1 if options.header_row else find_header(sample)
            header = Header(sample[first], f"sheet {name!r} of {path.name} (column names in row {first + 1})")
            try:
                suitable[name] = sheet, header, first, choose(header)
            except DataError as error:
                causes.append(str(error))
    if len(suitable) > 1:
        raise DataError(f"The sheets {listing(suitable)} of {path.name} could each be meant. Choose with `sheet`.")
    if not suitable:
        raise DataError(" ".join(causes[:3]) or f"{path.name} is empty.")

    ((sheet, header, first, chosen),) = suitable.values()
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)[first + 1 :]
    # A value in cells that are merged downwards belongs to each row, but is stored only in the first.
    for (top_row, at), (bottom_row, _) in sheet.merged_cell_ranges if has_merges else ():
        merged = rows[top_row - first - 1 : bottom_row - first] if top_row > first and at < len(header.names) else []
        for row in merged:
            row[at] = merged[0][at]
    columns = [pa.array(map(_text, cells), pa.string()) for cells in zip(*rows, strict=True)]
    numbers = np.arange(len(rows)) + first + 2
    kept = data_rows(columns, numbers, header.place, options)
    marks = marks_in(cell for cell in chain.from_iterable(rows[:SAMPLE_ROWS]) if isinstance(cell, str))
    decimal = marks.pop() if len(marks) == 1 else None
    if (options.decimal or decimal) == ",":
        # Cells that hold real numbers must be written like those typed as text, or 1.234 would become 1234.
        for at in chosen.values():
            columns[at] = pa.array([_text(row[at], ",") for row in rows], pa.string())
    return RawTable(header, {at: columns[at].take(kept) for at in chosen.values()}, numbers[kept], decimal)


def _text(cell: Any, mark: str = ".") -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", mark)
    return str(getattr(cell, "value", cell))  # an error, such as #DIV/0!, has a value
