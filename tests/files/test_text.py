import bz2
import csv
import gzip
import io
import re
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
    "a separator after the header only": CLEAN.replace("\n", ",\n", 1),
    "a separator after the rows only": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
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
        ["2009-10", "2010-11", "2011-12"],
        [f"{floor}{side}" for floor in range(1, 9) for side in "AB"],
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
    (column("13/01/2024", "01/13/2024", "14/01/2024"), "impossible or unlike .* '01/13/2024'", None, None),
    (column("2024-02-03", "13/01/2024", "14/01/2024"), "impossible or unlike .* '2024-02-03'", None, None),
    (column("2023-02-28", "2023-02-29"), "impossible or unlike .* '2023-02-29'", None, None),
    (
        column("1-Jan-01", "1-Jan-25", "1-Jan-50", "1-Jan-75", *(f"2-Jan-{y}" for y in range(10, 99))),
        "century",
        None,
        None,
    ),
    (column("2020-06-26 13h05"), "not known", {"date_format": "%Y-%m-%d %Hh%M"}, pd.Timestamp("2020-06-26 13:05")),
    (column(*(f"${n}" for n in MANY), "€5"), "signs or units in '.0.5'", None, None),
    (column(*(f"{n}%" for n in MANY), "0.25"), "signs or units in '0.5%'", None, None),
    ("x,sex\nAge,Sex\n50,f\n61,m\n", "`skip_rows=2`", {"skip_rows": 2}, 61),
    ("x,y\n61,5,1\n47,2,0\n", "3 fields, but there are 2 names", None, None),
    ("id\tx\n1\t50\tnote\n2\t61\tnote\n", "nothing shows which", None, None),
    ('"x"\t"z"\n"1"\t50\t\n"2"\t61\t\n', "which field has none", None, None),
    ("id,x\n1,2\n3,4\nExported on Monday\n", "Row 4 .* `skip_rows`", {"skip_rows": 4}, 4),
    (column("2024-01-01", "2024-01-02", "soon"), "'soon'", {"missing": "soon"}, None),
    (column("a", "é").encode("cp1252"), r"not utf-8 text \(row 3\)", {"encoding": "cp1252"}, "é"),
    ("id x\n1 2\n", "divide", {"delimiter": " "}, 2),
    ("Export,of,today\nx,1,2\n5,6,7\n", "no column 'x'.*row 1", {"header_row": 2}, 5),
    ("id,x\n1,2\n\n \n3,4,5\n6,7\n", "Row 5 .* should have 2 fields, not 3", None, None),
    ("id,x\n1,2\n\n \n3,4\n5,?\n", r"\(row 6\)", {"missing": "?"}, None),
    ('x,note\n1,"open\n2,b\n3,"c"\n', "quote opens in row 2", None, None),
    ("id,x\n1,2\n2,3\nTotal,5\n", "Row 4 .* is a summary", {"skip_rows": 4}, 3),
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


@pytest.mark.parametrize(
    "day",
    [
        *("2020-06-26", "2020/06/26", "2020.6.26", "6/26/2020", "26.06.2020", "26/6/2020", "06-26-2020", "6/26/20"),
        *("26jun2020", "26-Jun-20", "26 June 2020", "June 26, 2020", "Friday, June 26th, 2020", "2020-Jun-26"),
    ],
)
def test_dates_that_can_be_read_one_way(read, day):
    assert read(column(day, ""))["x"] == [pd.Timestamp("2020-06-26"), None]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1/2/2020", "1/13/2020"], ["2020-01-02", "2020-01-13"]),
        (["1/2/2020", "13/1/2020"], ["2020-02-01", "2020-01-13"]),
        (["2020-06", "2020-12"], ["2020-06-01", "2020-12-01"]),
        (["June 2020", "Dec 2020"], ["2020-06-01", "2020-12-01"]),
        (["26-Jun-48", "3-May-01"], ["1948-06-26", "2001-05-03"]),
        (["6/26/2020 1:05 PM", "6/2/2020 0:30"], ["2020-06-26 13:05", "2020-06-02 00:30"]),
        (["26JUN2020:13:05:09", "02JUN2020:00:00:00"], ["2020-06-26 13:05:09", "2020-06-02"]),
        (["2020-06-26T01:00:00+02:00", "2020-06-26 12:00Z"], ["2020-06-26 01:00", "2020-06-26 12:00"]),
        (["1600-01-01", "9999-12-31"], ["1600-01-01", "9999-12-31"]),
        (["01/01/1600", "31/12/9999 23:59"], ["1600-01-01", "9999-12-31 23:59"]),
    ],
)
def test_a_column_shows_how_its_dates_are_written(read, cells, expected):
    assert read(column(*cells))["x"] == [pd.Timestamp(np.datetime64(day)) for day in expected]


@pytest.mark.parametrize("day", ["01/02/2020", "1.2.2020", "01-02-20", "1/2/20 0:00"])
def test_the_hints_for_an_ambiguous_date_work(read, day):
    with pytest.raises(tk.DataError, match="in two ways") as refusal:
        read(column(day))
    hints = re.findall(r"date_format='(.*?)'", str(refusal.value))
    found = [read(column(day), date_format=hint)["x"][0] for hint in hints]
    assert found[:2] == [pd.Timestamp("2020-02-01"), pd.Timestamp("2020-01-02")]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["24.5%", "3%", "-0.5 %", "NA"], [24.5, 3, -0.5, None]),
        (["$3,230.00", "-$5.25", "($7.00)", ""], [3230, -5.25, -7, None]),
        (["£3,230", "£850"], [3230, 850]),
        (["3.230,50 €", "12,00\u00a0€"], [3230.5, 12]),
    ],
)
def test_one_sign_throughout_is_dropped(read, cells, expected):
    assert read(column(*cells, delimiter="\t"))["x"] == expected


@pytest.mark.parametrize("cells", [["<2.8", *MANY], ["pending", "≥ 500", *MANY], ["<LOD", *MANY]])
def test_a_value_beyond_a_limit_is_never_advised_to_be_missing(read, cells):
    with pytest.raises(tk.DataError, match="Give a number for each") as refusal:
        read(column(*cells))
    assert "missing" not in str(refusal.value)


def test_a_number_written_oddly_is_never_advised_to_be_missing(read):
    with pytest.raises(tk.DataError, match=r"'\(0.17\)', '2-', 'about 6'.*plain number") as refusal:
        read(column("(0.17)", "2-", "about 6", *MANY))
    assert "missing" not in str(refusal.value)


def test_the_table_can_be_edited(tmp_path):
    (tmp_path / "t.csv").write_text("x,n,day\n1.5,1,2020-01-01\n2.5,2,2020-01-02\n")
    pd.read_csv(tmp_path / "t.csv", parse_dates=["day"]).to_parquet(tmp_path / "t.parquet")
    for name in ("t.csv", "t.parquet"):
        table = tk.read_table(tmp_path / name)
        for position in range(3):
            table.iloc[0, position] = table.iloc[1, position]
        assert table.iloc[0].tolist() == [2.5, 2, pd.Timestamp("2020-01-02")]


NOTED = "x,name,Straße\n1,Zoë,a\n2,Al,b\n".encode("cp1252")


def test_bytes_that_are_not_unicode_matter_only_in_the_columns_used(read):
    assert read(NOTED, ["x"]) == {"x": [1, 2]}
    for columns, row in ((["name"], 2), (["Straße"], 1), (["s*"], 1)):
        with pytest.raises(tk.DataError, match=rf"not utf-8 text \(row {row}\).*`encoding='cp1252'`"):
            read(NOTED, columns)


@pytest.mark.parametrize("delimiter", [" ", "\t", ",", ";"])
def test_row_names_as_r_writes_them(read, delimiter):
    written = '"x"|"arm name"\n"3"|1.5|"new drug"\n"7"|NA|NA\n'.replace("|", delimiter)
    written += f'"9"{delimiter}2{delimiter}"none"\n'
    assert read(written, decimal=".") == {"x": [1.5, None, 2], "arm name": ["new drug", None, "none"]}


def test_row_names_without_quotes_are_read_with_a_warning(read):
    with pytest.warns(tk.TmlekitWarning, match="row's name"):
        assert read("x\tz\nann\t5\t6\nbob\t7\tNA\n") == {"x": [5, 7], "z": [6, None]}


def test_rows_of_labels_are_named_even_if_the_columns_used_are_text(read):
    export = 'q1,q2,q3\nAge,"Weight,\nin kg",Sex\n{id:1},{id:2},{id:3}\n50,70.5,f\n61,,m\n'
    with pytest.raises(tk.DataError, match=r"Row 2 .* holds labels \('Age', .*`skip_rows='2,3'`"):
        read(export, ["q3"])
    for rows in ("2,3", [2, 3]):
        assert read(export, skip_rows=rows) == {"q1": [50, 61], "q2": [70.5, None], "q3": ["f", "m"]}


def test_a_first_row_of_gaps_is_not_a_row_of_labels(read):
    assert read("x,z\nn/a,refused\n1,2\n", missing="refused") == {"x": [None, 1], "z": [None, 2]}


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
