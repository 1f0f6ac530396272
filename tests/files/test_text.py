import bz2
import csv
import gzip
import io
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tmlekit as tk

CLEAN = "âge,cancer,cost,treated\n61.5,None,1200,yes\n,Métastase,850,no\n47.25,None,1234567,no\n-3,Métastase,90,yes\n"
EXPECTED = {
    "âge": [61.5, None, 47.25, -3],
    "cancer": ["None", "Métastase", "None", "Métastase"],
    "cost": [1200, 850, 1234567, 90],
    "treated": ["yes", "no", "no", "yes"],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def values(frame):
    return {name: [None if pd.isna(value) else value for value in frame[name]] for name in frame}


@pytest.fixture
def read(tmp_path):
    def read(content, columns=None, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return values(tk.read_table(tmp_path / name, columns, **options))

    return read


def column(*cells, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("id", "x"), *enumerate(cells)])
    return text.getvalue()


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "decimal commas in quotes": CLEAN.replace("61.5", '"61,5"').replace("47.25", '"47,25"'),
    "thousands commas": CLEAN.replace("1200", '"1,200"').replace("1234567", '"1,234,567"'),
    "thousands points": GERMAN.replace("1200", "1.200").replace("1234567", "1.234.567"),
    "thousands spaces": GERMAN.replace("1200", "1\u00a0200").replace("1234567", "1 234 567"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "byte order mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "title": "Study 12, final; do not edit\n\n" + CLEAN,
    "padded title and details": "Study,,,\nRows,4,,\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "group names": "Baseline,,Care,\n" + CLEAN,
    "empty rows": CLEAN.replace("no\n", "no\n\n,,,\n  \n") + "\n\n",
    "padding": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "quotes after spaces": CLEAN.replace(",None", ', "None"').replace(",cost", ', "cost"'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "row names": "".join(f"{index or ''},{line}\n" for index, line in enumerate(CLEAN.splitlines())),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    **{f"missing as {code}": CLEAN.replace("\n,", f"\n{code},") for code in ("NA", ".", " ", "n/a", "NULL", ".a")},
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, content):
    assert read(content) == EXPECTED


@pytest.mark.parametrize(("name", "pack"), [("t.csv.gz", gzip.compress), ("T.TSV.BZ2", bz2.compress)])
def test_compressed_text(read, name, pack):
    assert read(pack(CLEAN.encode()), name=name) == EXPECTED
    with pytest.raises(tk.DataError, match="complete"):
        read(pack(CLEAN.encode())[:-20], name=name)


def test_names_match_in_any_case_and_keep_the_spelling_asked_for(read):
    assert read("Blood Pressure,LAB_A,lab b\n1,2,3\n", ["blood_pressure", "lab*"]) == {
        "blood_pressure": [1],
        "LAB_A": [2],
        "lab b": [3],
    }
    assert read("a,A\n1,2\n", ["A"]) == {"A": [2]}
    assert read("dose [mg],dose m\n1,2\n", ["dose [mg]"]) == {"dose [mg]": [1]}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Male", "male ", "MALE.", "Male", "F"], ["Male"] * 4 + ["F"]),
        (["yes", "Y", "no", "yes", "n/a"], ["yes", "yes", "no", "yes", None]),
    ],
)
def test_spellings_of_a_level_merge_with_a_warning(read, cells, expected):
    with pytest.warns(tk.TmlekitWarning, match="In column 'x', read"):
        assert read(column(*cells))["x"] == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["None", "null", "Na", "A+", "A-"],
        ["18 thru 24", "25 thru 34"],
        [f"Site {index}" for index in range(20)],
        ["12345678901234567890", "12345678901234567891"],
    ],
)
def test_levels_stay_levels(read, cells):
    assert read(column(*cells))["x"] == cells


MANY = [f"{index}.5" for index in range(300)]
DAYS = ["01/02/2024", "03/02/2024"]
# A file, what its message says, and the option that settles it with the value that it gives to the last row.
DOUBTS = [
    (column(*MANY, "pending"), r"except for 'pending' \(row 302\)", {"missing": ["pending"]}, None),
    (column("1", "2", "None"), "except for 'None'", {"categorical": "x"}, "None"),
    (column("1", "2", "10²"), "except for '10²'", {"missing": {"x": "10²"}}, None),
    (column(*(f"{n} kg" for n in MANY)), "units in '0.5 kg'", {"categorical": "x"}, "299.5 kg"),
    (column(*(f"{n}-" for n in MANY)), "signs or units", None, None),
    (column("850", "1,234"), "decimals or thousands in '1,234'", {"decimal": "."}, 1234),
    (column("850", "1,234"), "decimals or thousands", {"decimal": ","}, 1.234),
    (column("850", "1.234", delimiter=";"), "decimals or thousands", {"decimal": ","}, 1234),
    ('x,answers\n7.359,"1,2"\n', "decimals or thousands", {"decimal": "."}, 7.359),
    ("x;code\n7,359;250.1\n", "decimals or thousands", {"decimal": ","}, 7.359),
    ('x,z\n"1,2",0.5\n', "decimal commas, where points", {"categorical": "x"}, "1,2"),
    (column("1.5", "2.5", "3,5"), r"mixes decimal points and commas: '3,5' \(row 4\)", None, None),
    (column("AA", "Aa", "aa"), "differ only in case", {"verbatim": "x"}, "aa"),
    (column(*DAYS), "holds dates", {"date_format": "%d/%m/%Y"}, pd.Timestamp("2024-02-03")),
    (column("2024-01-01", "2024-01-02", "soon"), "'soon'", {"missing": "soon"}, None),
    (column("a", "é").encode("cp1252"), r"not utf-8 text \(row 3\)", {"encoding": "cp1252"}, "é"),
    ("id x\n1 2\n", "divide", {"delimiter": " "}, 2),
    ("Export,of,today\nx,1,2\n5,6,7\n", "no column 'x'.*row 1", {"header_row": 2}, 5),
    ("id,x\n1,2\n\n \n3,4,5\n6,7\n", "Row 5 .* should have 2 fields, not 3", None, None),
    ("id,x\n1,2\n\n \n3,4\n5,?\n", r"\(row 6\)", {"missing": "?"}, None),
    ('x,note\n1,"open\n2,b\n3,"c"\n', "quote opens in row 2", None, None),
    ("id,x\n1,2\n2,3\nTotal,5\n", "Row 4 .* is a summary", None, None),
    ("x,x\n1,2\n", "More than one column", None, None),
    ("id,x\n\n", "no rows of data", None, None),
    ("", "is empty", None, None),
]


@pytest.mark.parametrize(("content", "cause", "option", "last"), DOUBTS, ids=[doubt[1] for doubt in DOUBTS])
def test_doubt_gives_its_cause_and_an_option_settles_it(read, content, cause, option, last):
    with pytest.raises(tk.DataError, match=cause):
        read(content, ["x"])
    if option:
        assert read(content, ["x"], **option)["x"][-1] == last


def test_only_the_columns_asked_for_need_to_be_clean(read):
    assert read('x,note,note\n1,"two\nlines",3\n2,4,?\n', ["x"]) == {"x": [1, 2]}


def test_a_row_that_is_empty_only_in_those_columns_is_kept(read):
    assert read("x,z\n1,1\n,2\n", ["x"]) == {"x": [1, None]}


def test_missing_codes_apply_to_their_own_columns(read):
    assert read("a,b\n-99.0,-99\n1,NA\n", missing={"a": [-99]}) == {"a": [None, 1], "b": [-99, None]}
    assert read(column("NA", "EU", ""), verbatim="x")["x"] == ["NA", "EU", None]


@pytest.mark.parametrize("day", ["2021-03-15", "2021/03/15", "15mar2021", "15 March 2021", "Mar 15, 2021"])
def test_unambiguous_dates(read, day):
    assert read(column(day, ""))["x"] == [pd.Timestamp("2021-03-15"), None]


def test_text_past_the_limit_is_refused_while_it_is_unpacked(read, monkeypatch):
    monkeypatch.setattr("tmlekit.files.delimited.MOST_BYTES", 1000)
    with pytest.raises(tk.DataError, match="more than 1,000 bytes"):
        read(gzip.compress(b"a,b\n" * 1000), name="t.csv.gz")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(-(10**9), 10**9).map(lambda n: n / 1000), min_size=1, max_size=5),
    st.sampled_from([".,", ",.", ". ", ", ", ".'"]),
    st.sampled_from([",f", ",.3f", ".3f", ",.0f"]),
    st.sampled_from(",;\t"),
)
def test_numbers_are_read_rightly_or_refused(tmp_path_factory, numbers, marks, form, delimiter):
    texts = [format(number, form) for number in numbers]
    path = tmp_path_factory.mktemp("numbers") / "t.csv"
    path.write_text(column(*(text.translate(str.maketrans(".,", marks)) for text in texts), delimiter=delimiter))
    expected = [float(text.replace(",", "")) for text in texts]
    np.testing.assert_array_equal(tk.read_table(path, decimal=marks[0])["x"], expected)
    # Alone in a file that is not divided by semicolons, 1.234 is a decimal.
    if not (marks == ",." and form == ",.0f" and delimiter != ";"):
        try:
            np.testing.assert_array_equal(tk.read_table(path)["x"], expected)
        except tk.DataError as error:
            assert "decimal" in str(error)
