"""Formats whose columns have types: Parquet, Stata, SPSS and SAS."""

from pathlib import Path
from typing import Any

import numpy as np

from tmlekit._base.errors import DataError
from tmlekit.files.contract import Choose, FileOptions, RawTable, check_size, optional_library
from tmlekit.files.names import Header
from tmlekit.files.serials import serial_of

XPORT_RECORD = 80  # bytes
READSTAT_READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read_parquet(path: Path, choose: Choose, options: FileOptions) -> RawTable:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        names = file.schema_arrow.names
        # pandas stores an unnamed index as a column, which a pattern must not take for a covariate.
        header = Header(["" if name.startswith("__index_level_") else name for name in names], path.name)
        chosen = {at: names[at] for at in choose(header).values()}
        check_size(header, file.metadata.num_rows, len(chosen))
        frame = file.read(list(chosen.values())).to_pandas(ignore_metadata=True, date_as_object=False)
    return RawTable(header, {at: frame[name] for at, name in chosen.items()}, np.arange(len(frame)) + 1)


def read_statistical(path: Path, choose: Choose, options: FileOptions) -> RawTable:
    """ReadStat turns system, user-defined and extended missing values into gaps."""
    if path.suffix.lower() == ".xpt" and path.stat().st_size % XPORT_RECORD:
        # The format stores no count of rows, so ReadStat would return those that are left without a word.
        raise DataError(f"{path.name} is not a complete SAS transport file: it ends within a record. Copy it again.")
    pyreadstat = optional_library("pyreadstat", path)
    reader = getattr(pyreadstat, READSTAT_READERS[path.suffix.lower()])
    settings: dict[str, Any] = {"encoding": options.encoding} if options.encoding else {}
    _, whole = reader(path, metadataonly=True, **settings)
    header = Header(whole.column_names, path.name)
    chosen = {at: whole.column_names[at] for at in choose(header).values()}
    check_size(header, whole.number_rows or 0, len(chosen))
    frame, about = reader(path, usecols=list(chosen.values()), disable_datetime_conversion=True, **settings)
    by_name = about.variable_value_labels
    if options.catalog is not None:
        if not options.catalog.is_file():
            raise DataError(f"There is no catalog {str(options.catalog)!r}.")
        catalog = pyreadstat.read_sas7bcat(options.catalog, **settings)[1].value_labels
        formats = {_format_name(name): labels for name, labels in catalog.items()}
        by_name = {name: formats.get(_format_name(used)) for name, used in about.variable_to_label.items()}
        if not formats.keys() & set(map(_format_name, whole.variable_to_label.values())):
            raise DataError(
                f"No column of {path.name} has a format from {options.catalog.name}. Is it another table's?"
            )
    labels = {at: by_name[name] for at, name in chosen.items() if by_name.get(name)}
    columns = {at: frame[name] for at, name in chosen.items()}
    # ReadStat's own conversion knows only a few of each program's formats, and leaves the rest as numbers.
    serials = {at: serial_of(path.suffix.lower(), about.original_variable_types[name]) for at, name in chosen.items()}
    return RawTable(header, columns, np.arange(len(frame)) + 1, value_labels=labels, serials=serials)


def _format_name(written: str) -> str:
    """A SAS format without its width and final point: ARM8. and ARM. are both ARM."""
    return written.rstrip("0123456789.").upper()
