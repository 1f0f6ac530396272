"""Reads a million rows in each format, beside an earlier release; and refuses each limit on input in 2 GB of memory.

git worktree add ../tmlekit-0.2.0 52f842f
python simulations/benchmarks/reading.py --earlier ../tmlekit-0.2.0
"""

import argparse
import bz2
import gzip
import lzma
import os
import resource
import sys
import time
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from measure import Call, Figures, duration, measure, megabytes, print_header, print_row

MEMORY_CAP = 2 * 10**9
BLOCK = 10**7
FORMATS = {
    "CSV": "t.csv",
    "CSV with decimal commas": "commas.csv",
    "CSV with dates": "dates.csv",
    "Parquet": "t.parquet",
}


def write_tables(folder: str, size: int) -> Figures:
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    table = pd.DataFrame({f"x{index}": rng.normal(50, 10, size).round(index) for index in range(6)})
    table["y"] = rng.standard_normal(size)
    table["gaps"] = table["x1"].where(rng.random(size) < 0.9)
    table["a"], table["site"] = rng.choice(["no", "yes"], size), rng.choice([f"site {n}" for n in range(30)], size)
    table.to_csv(Path(folder, "t.csv"), index=False)
    Path(folder, "commas.csv").write_text(Path(folder, "t.csv").read_text().translate(str.maketrans(",.", ";,")))
    table.to_parquet(Path(folder, "t.parquet"))
    days = pd.date_range("2010-01-01", periods=4000)
    dates = {form: rng.choice(days.strftime(form), size) for form in ("%Y-%m-%d", "%d%b%Y")}
    table[["x0", "a"]].assign(**dates).to_csv(Path(folder, "dates.csv"), index=False)
    return {}


def read(path: str, source: str | None) -> Call:
    if source is not None:
        sys.path.insert(0, source)
    import tmlekit as tk

    assert source is None or Path(tk.__file__).is_relative_to(source), f"{source} holds no tmlekit"
    read_table = tk.read_table
    return lambda: {"rows": len(read_table(path))}


def long_text(path: Path) -> None:
    path.write_text("a,b\n1,2\n")
    os.truncate(path, 3 * 10**9)


def packed_text(pack: Callable[[bytes], bytes], path: Path) -> None:
    path.write_bytes(pack(b"1,2\n" * (BLOCK // 4)) * 300)


def long_parquet(path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    part = pa.table(dict.fromkeys(map(str, range(101)), pa.nulls(BLOCK)))
    pyarrow.parquet.write_table(part, path)


def long_spss(path: Path) -> None:
    import pandas as pd
    import pyreadstat

    pyreadstat.write_sav(pd.DataFrame({"a": [1.0], "b": [2.0]}), path)
    with path.open("r+b") as file:
        file.seek(80)  # the header's count of rows
        file.write((10**9).to_bytes(4, "little"))


def stray_cell(path: Path) -> None:
    import openpyxl

    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"], book.active["Z1048576"] = "a", 1, " "
    book.save(path)


def swollen_archive(path: Path) -> None:
    archive = zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("result.json", "w", force_zip64=True) as member:
        for _ in range(210):
            member.write(b" " * BLOCK)


def fit(columns: Callable[[Any], dict[str, Any]], size: int, **arguments: Any) -> None:
    import numpy as np

    import tmlekit as tk

    rows = np.arange(size)
    outcome, treatment = np.random.default_rng(0).integers(2, size=(2, size))
    table = {"y": outcome, "a": treatment, **columns(rows)}
    roles = {"outcome": "y", "treatment": "a", "covariates": [name for name in table if name not in ("y", "a")]}
    tk.TMLE().fit(table, **roles, sites=[], **arguments)  # as sites, many levels would need no indicators


def levels(count: int, names: str = "w") -> Callable[[Any], dict[str, Any]]:
    import pandas as pd

    return lambda rows: dict.fromkeys(names, pd.Categorical(rows % count))


def subgroups() -> None:
    import tmlekit as tk

    fit(levels(51), 10**5, estimands={"by": tk.Subgroups("w")})


def widen(people: int, times: int) -> None:
    import numpy as np

    import tmlekit as tk

    rows = np.arange(max(people, times))
    table = {"id": rows % people, "time": rows % times, "y": rows % 2, "a": rows % 2}
    tk.widen(table, id="id", time="time", outcome="y", treatment="a", covariates=[], survival=True)


FILE_LIMITS: dict[str, tuple[str, Callable[[Path], None]]] = {
    "3 GB of text": ("t.csv", long_text),
    "The same in .gz": ("t.csv.gz", partial(packed_text, gzip.compress)),
    "The same in .bz2": ("t.csv.bz2", partial(packed_text, partial(bz2.compress, compresslevel=1))),
    "The same in .xz": ("t.csv.xz", partial(packed_text, partial(lzma.compress, preset=0))),
    "Parquet of over 10^9 cells": ("t.parquet", long_parquet),
    "SPSS that states 2 x 10^9 cells": ("t.sav", long_spss),
    "A workbook with a space in Z1048576": ("t.xlsx", stray_cell),
    "A workbook that unpacks to 2.1 GB": ("t.xlsx", swollen_archive),
    "A saved result that unpacks to 2.1 GB": ("t.tmle", swollen_archive),
}
TABLE_LIMITS: dict[str, Callable[[], None]] = {
    "A covariate of 100,000 levels": lambda: fit(levels(10**5), 10**6),
    "A treatment of 1,000 levels": lambda: fit(levels(1000, "a"), 10**6),
    "12,000 encoded columns": lambda: fit(levels(2000, "bcdefg"), 50_000),
    "2 x 10^9 encoded cells": lambda: fit(levels(2000), 10**6),
    "51 subgroups": subgroups,
    "100,000 times to widen": lambda: widen(10, 10**5 + 1),
    "10^9 people x times to widen": lambda: widen(10**6, 1000),
}


def refuse(limit: str, folder: str) -> Figures:
    import tmlekit as tk

    if limit in FILE_LIMITS:
        name, write = FILE_LIMITS[limit]
        write(path := Path(folder, name))
        attempt = partial(tk.load if path.suffix == ".tmle" else tk.read_table, path)
    else:
        tk.TMLE()  # loads the libraries
        attempt = TABLE_LIMITS[limit]
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    start = time.process_time()
    try:
        attempt()
    except tk.TmlekitError as error:
        return {"cpu": time.process_time() - start, "message": str(error).replace(folder + os.sep, "")}
    raise AssertionError(f"{limit} was not refused")


def compare(folder: str, size: int, earlier: Path | None) -> None:
    measure("reading.write_tables", folder=folder, size=size, once=True)
    print_header(f"{size:,} rows", "CPU", "Peak memory", "CPU over the earlier release's")
    for label, name in FORMATS.items():
        reading = partial(measure, "reading.read", path=str(Path(folder, name)))
        now = reading(source=None)
        ratio = "" if earlier is None else f"{now['cpu'] / reading(source=str(earlier.resolve()))['cpu']:.2f}"
        print_row([label, duration(now["cpu"]), megabytes(now["peak"]), ratio])


def limits(folder: str) -> None:
    print_header("Input", "CPU to refuse it in 2 GB", "Message")
    for limit in [*FILE_LIMITS, *TABLE_LIMITS]:
        figures = measure("reading.refuse", limit=limit, folder=folder, once=True)
        print_row([limit, duration(figures["cpu"]), figures["message"][:110]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--earlier", type=Path, help="a checkout of the release to compare with")
    parser.add_argument("--rows", type=int, default=10**6)
    parser.add_argument("--only", choices=["speed", "limits"])
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        if given.only != "limits":
            compare(scratch, given.rows, given.earlier)
        if given.only != "speed":
            limits(scratch)
