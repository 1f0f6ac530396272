"""Random tables, written by the real libraries in every format that can be written, and read back."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tmlekit as tk

LABELS = {1: "low", 2: "None", 5: "very high"}
MISSING_CODE = 99
VALUES = {
    "small": st.integers(-90, 90),
    "whole": st.integers(-(10**9), 10**9),
    "real": st.integers(-(10**7), 10**7).map(lambda number: number / 64),
    "flag": st.booleans(),
    "word": st.sampled_from(["north", "None", "a, b", 'say "so"', "x;y"]),
    "day": st.dates(date(1600, 1, 1), date(2500, 1, 1)),
    "moment": st.datetimes(datetime(1600, 1, 1), datetime(2500, 1, 1)).map(lambda at: at.replace(microsecond=0)),
    "labelled": st.sampled_from(list(LABELS)),
    "coded": st.sampled_from([1, 2, 3, MISSING_CODE]),
    "region": st.integers(1, 4),
}
DTYPES = {"small": "Int8", "whole": "Int32", "real": float, "flag": "boolean", "labelled": "Int8", "coded": "Int16"}


@st.composite
def tables(draw):
    """A column of each type, each with or without gaps."""
    size = draw(st.integers(2, 5))
    table = {name: draw(st.lists(values, min_size=size, max_size=size)) for name, values in VALUES.items()}
    for column in table.values():
        for row in draw(st.sets(st.integers(0, size - 1), max_size=size - 1)):
            column[row] = None
    return {"row": list(range(size)), **table}


def objects(table):
    return pd.DataFrame({name: pd.Series(column, dtype=object) for name, column in table.items()})


def worded(table):
    return objects(table | {"labelled": [LABELS.get(code) for code in table["labelled"]]})


def for_readstat(frame):
    numbers = [name for name in ("row", "small", "whole", "real", "flag", "coded", "region") if name in frame]
    return frame.astype(dict.fromkeys(numbers, float)).assign(word=[word or "" for word in frame["word"]])


def labelled(write, **options):
    def writer(table, path):
        frame = for_readstat(objects(table)).astype({"labelled": float})
        write(frame, path, variable_value_labels={"labelled": LABELS}, **options)

    return writer


def unlabelled(write):
    def writer(table, path):
        frame = for_readstat(worded(table))
        write(frame.assign(labelled=[word or "" for word in frame["labelled"]]), path)

    return writer


def write_stata_integers(table, path):
    frame = objects(table).astype(DTYPES | {"row": int, "flag": "Int8", "region": "Int8"})
    frame = frame.assign(word=[word or "" for word in table["word"]], day=as_iso(table["day"]))
    frame.assign(moment=as_iso(table["moment"])).to_stata(path, write_index=False, value_labels={"labelled": LABELS})


def as_iso(dates):
    return ["" if day is None else day.isoformat() for day in dates]


def write_workbook(table, path):
    # Spreadsheets have no dates before 1900, and keep what is typed as text.
    frame = worded(table)
    for name in ("day", "moment"):
        frame[name] = pd.Series([at.isoformat() if at and at.year <= 1900 else at for at in table[name]], dtype=object)
    frame.to_excel(path, index=False)


WRITERS = {
    "t.csv": lambda table, path: worded(table).to_csv(path, index=False),
    "t.tsv.xz": lambda table, path: worded(table).to_csv(path, index=False, sep="\t", na_rep="NA"),
    "t.xlsx": write_workbook,
    "t.ods": write_workbook,
    "t.parquet": lambda table, path: worded(table).to_parquet(path),
    "typed.parquet": lambda table, path: worded(table).astype(DTYPES | {"labelled": "category"}).to_parquet(path),
    "t.dta": labelled(pyreadstat.write_dta),
    "integers.dta": write_stata_integers,
    "t.sav": labelled(pyreadstat.write_sav),
    "t.zsav": labelled(pyreadstat.write_sav, compress=True),
    "t.por": unlabelled(pyreadstat.write_por),
    "t.sas7bdat": unlabelled(pyreadstat.write_sas7bdat),
    "t.xpt": unlabelled(pyreadstat.write_xport),
}


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(table=tables())
def test_a_table_comes_back_as_it_was_written(tmp_path_factory, name, table):
    path = tmp_path_factory.mktemp("round-trip") / name
    WRITERS[name](table, path)
    found = tk.read_table(path, list(table), missing={"coded": [MISSING_CODE]}, categorical="region")

    def cells(column, convert):
        return [None if pd.isna(value) else convert(value) for value in found[column]]

    for column in ("small", "whole", "real"):
        assert found[column].dtype.kind in "if"
        np.testing.assert_allclose(found[column], np.array(table[column], dtype=float), rtol=1e-12)
    for column in ("day", "moment"):
        np.testing.assert_array_equal(found[column].dt.round("s"), np.array(table[column], "datetime64[us]"))
    assert cells("flag", lambda value: value in (1, "True")) == table["flag"]
    assert cells("word", str) == table["word"]
    assert cells("labelled", str) == [LABELS.get(code) for code in table["labelled"]]
    assert cells("coded", int) == [None if code == MISSING_CODE else code for code in table["coded"]]
    assert cells("region", int) == table["region"]
    assert all(found[column].dtype == "category" for column in ("word", "labelled", "region"))
