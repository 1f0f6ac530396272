"""``read_table``: one way in for every format."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from tmlekit._base.docstrings import taking_fields_of
from tmlekit._base.errors import DataError, OptionError, TmlekitError
from tmlekit.files.columns import ColumnReader, Kind
from tmlekit.files.contract import Choose, FileOptions, RawTable
from tmlekit.files.delimited import OPENERS, read_delimited
from tmlekit.files.excel import read_workbook
from tmlekit.files.names import Header
from tmlekit.files.serials import NAMED_SERIALS
from tmlekit.files.typed import READSTAT_READERS, read_parquet, read_statistical

Reader = Callable[[Path, Choose, FileOptions], RawTable]

READERS: dict[str, Reader] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys(READSTAT_READERS, read_statistical),
}
OTHER_FORMATS = {".rds", ".rdata", ".rda", ".zip", ".json", ".feather", ".pkl", ".numbers", ".sas7bcat"}
ONLY_FOR: dict[str, tuple[Reader, ...]] = {
    "sheet": (read_workbook,),
    "header_row": (read_workbook, read_delimited),
    "skip_rows": (read_workbook, read_delimited),
    "delimiter": (read_delimited,),
    "encoding": (read_delimited, read_statistical),
    "catalog": (read_statistical,),
}


@taking_fields_of(FileOptions)
def read_table(path: str | PathLike[str], columns: Sequence[str] | None = None, **options: Any) -> pd.DataFrame:
    """Read delimited text, Excel, Parquet, Stata, SPSS or SAS, by the file's extension.

    Whatever could be read in two ways raises ``DataError``, which names the option that settles it.

    Parameters
    ----------
    path
        The file.
    columns
        Names or patterns, such as ``"lab_*"``. By default, every column that has a name.
    **options
        The fields of ``tk.FileOptions``, which follow.

    Returns
    -------
    pandas.DataFrame
        Numbers, dates, and text as categoricals.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import tmlekit as tk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "export.csv")
    ...     _ = path.write_text("Age;Cost\\n61,5;1.200,50\\n-99;850\\n")
    ...     table = tk.read_table(path, ["age", "cost"], missing={"age": [-99]})
    >>> table.to_numpy().tolist()
    [[61.5, 1200.5], [nan, 850.0]]
    """
    wanted = ["*"] if columns is None else [columns] if isinstance(columns, str) else columns

    def choose(header: Header) -> dict[str, int]:
        names = [name for pattern in wanted for name in header.expand(pattern)]
        return {name: header.find(name) for name in names}

    settings = FileOptions(**options)
    raw = read_raw(Path(path), choose, settings)
    return typed_frame(raw, choose(raw.header), settings).reset_index(drop=True)


def typed_frame(raw: RawTable, chosen: dict[str, int], options: FileOptions) -> pd.DataFrame:
    """The chosen columns as numbers, dates or levels, indexed by their rows' numbers in the file."""
    header = raw.header
    kinds: dict[int, Kind] = {}
    for kind in get_args(Kind):
        for at in (at for pattern in getattr(options, kind) for at in header.match(pattern)):
            if {"numeric", "dates"} & ({kinds.get(at, kind)} ^ {kind}):
                raise OptionError(f"Column {header.names[at]!r} cannot be both {kinds[at]} and {kind}.")
            kinds[at] = kind
    missing = [(set(header.match(pattern)), codes) for pattern, codes in options.missing.items()]
    named_serial = NAMED_SERIALS.get(options.date_format or "")
    if named_serial is not None and "dates" not in kinds.values():
        raise OptionError(f"Any number could be a date of {options.date_format}. List the columns under `dates`.")
    date_format = options.date_format if named_serial is None else None
    columns = {}
    for name, at in chosen.items():
        codes = tuple(code.strip() for positions, own in missing if at in positions for code in own)
        is_text = not isinstance(raw.columns[at], pd.Series)
        decimal = options.decimal or raw.decimal
        serial = raw.serials.get(at) or (named_serial if kinds.get(at) == "dates" else None)
        reader = ColumnReader(name, raw.rows, kinds.get(at), codes, decimal, date_format, is_text, serial)
        columns[name] = reader.read(raw.columns[at], raw.value_labels.get(at, {}))
    if date_format is not None and not any(column.dtype.kind == "M" for column in columns.values()):
        raise OptionError(
            f"None of the columns that are used holds dates in the form {date_format!r}. Correct `date_format`, or "
            "leave it out."
        )
    return pd.DataFrame(columns, index=raw.rows)


def read_raw(path: Path, choose: Choose, options: FileOptions) -> RawTable:
    suffix = path.suffix.lower()
    if not path.exists():
        raise DataError(f"There is no file {str(path)!r}.")
    if suffix in OTHER_FORMATS:
        raise DataError(f"{suffix} files cannot be read. Save the table as CSV, Excel, Parquet, Stata, SPSS or SAS.")
    if suffix in OPENERS and Path(path.stem).suffix.lower() in READERS:
        raise DataError(f"Only text can be read while it is compressed. Unpack {path.name} first.")
    reader = READERS.get(suffix, read_delimited)
    for option, readers in ONLY_FOR.items():
        if getattr(options, option) and reader not in readers:
            raise OptionError(f"`{option}` does not apply to {path.name}. Leave it out.")
    try:
        return reader(path, choose, options)
    except TmlekitError:
        raise
    except MemoryError as error:
        raise DataError(f"There is not enough memory to read {path.name}. Save fewer columns or rows.") from error
    except Exception as error:
        # Each library has errors of its own for a damaged or misnamed file.
        raise DataError(
            f"{path.name} could not be read as a {suffix or 'text'} file: {str(error).rstrip('.')}. "
            "Check that it is complete, and that its extension names its format."
        ) from error
