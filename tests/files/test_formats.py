import json
import sys
from datetime import date

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from click.testing import CliRunner

import tmlekit as tk
from tables import ROOT, confounded, glms
from tmlekit.cli import main

SAS = ROOT.parent / "shared" / "data" / "sas"
LABELS = {"arm": {1: "placebo", 2: "drug"}, "died": {0: "Alive", 1: "Dead"}, "site": {1: "None", 2: "Sud", 9: "Été"}}


def coded():
    base, rng = confounded(200, binary=True), np.random.default_rng(1)
    data = pd.DataFrame({"age": base.w.round(3), "arm": base.a + 1.0, "died": base.y * 1.0})
    data["site"] = rng.choice([1.0, 2.0, 9.0], 200)
    data["sex"] = rng.choice(["female", "male"], 200)
    data.loc[:9, "age"] = data.loc[20:24, "site"] = data.loc[30:39, "died"] = np.nan
    return data


def worded():
    data = coded()
    return data.assign(**{name: data[name].map(labels) for name, labels in LABELS.items()})


def with_letters(data, letter):
    return data.astype({name: object for name in data if data[name].hasnans}).fillna(letter)


def write_stata(path):
    gaps = {name: ["a"] for name in ("age", "died", "site")}
    labels = LABELS | {"site": LABELS["site"] | {"a": "Refused"}, "age": {"a": "Refused"}}
    pyreadstat.write_dta(with_letters(coded(), "a"), path, variable_value_labels=labels, missing_user_values=gaps)


def write_spss(path):
    gaps = {"age": [{"lo": 990, "hi": 999}], "died": [999], "site": [999]}
    labels = LABELS | {"site": LABELS["site"] | {999: "Refused"}, "age": {999: "Refused"}}
    pyreadstat.write_sav(
        coded().fillna(999), path, variable_value_labels=labels, missing_ranges=gaps, compress=path.suffix == ".zsav"
    )


def write_sas(path):
    data = worded().fillna({"site": "", "died": ""})
    pyreadstat.write_sas7bdat(with_letters(data, "A"), path, missing_user_values={"age": ["A"]})


def write_workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Exported for analysis"]}).to_excel(book, sheet_name="Notes")
        worded().to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1, na_rep="#N/A")
        book.sheets["Data"]["A1"] = "Study 12"


WRITERS = {
    "t.csv": lambda path: worded().to_csv(path, index=False),
    "t.tsv.gz": lambda path: worded().to_csv(path, sep="\t", decimal=",", na_rep="."),
    "t.xlsx": write_workbook,
    "t.parquet": lambda path: worded().astype({"site": "category"}).set_axis(np.arange(200) ** 2).to_parquet(path),
    "t.dta": write_stata,
    "pandas.dta": lambda path: coded().to_stata(path, write_index=False, value_labels=LABELS, version=118),
    "t.sav": write_spss,
    "t.zsav": write_spss,
    "t.por": lambda path: pyreadstat.write_por(worded().replace("Été", "Ete").fillna({"site": "", "died": ""}), path),
    "t.sas7bdat": write_sas,
    "t.xpt": lambda path: pyreadstat.write_xport(worded(), path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_one_table_gives_one_estimate_from_every_format(tmp_path, name):
    WRITERS[name](tmp_path / name)
    roles = {"outcome": "died", "treatment": "arm", "reference": "placebo", "event": "Dead"}
    expected = glms().fit(worded(), **roles, covariates=["age", "site", "sex"])["ate"]
    options = roles | {"covariates": "*", "outcome-learner": "glm", "propensity-learner": "glm", "folds": 1}
    flags = [f"--{key}={value}" for key, value in options.items()]
    run = CliRunner().invoke(main, ["estimate", str(tmp_path / name), *flags, "--variance=influence", "--format=json"])
    assert run.exit_code == 0, run.output
    printed = json.loads(run.stdout)
    assert printed["estimates"]["ate"]["ci"] == pytest.approx(expected.ci, rel=1e-7)
    assert (printed["data"]["unobserved"], sorted(printed["data"]["covariate_gaps"].values())) == (10, [5, 10])


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "t.csv"])
def test_a_file_that_was_cut_short_is_refused(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4 + 1])
    with pytest.raises(tk.DataError, match="complete"):
        tk.read_table(path)


@pytest.fixture
def spss(tmp_path):
    def read(values, labels, **options):
        path = tmp_path / "t.sav"
        pyreadstat.write_sav(pd.DataFrame({"x": values}), path, variable_value_labels={"x": labels})
        return tk.read_table(path, **options)["x"]

    return read


def test_labels_on_only_some_values_are_not_guessed_at(spss):
    column = [30, 41, 99], {99: "Refused"}
    with pytest.raises(tk.DataError, match="99 = 'Refused'"):
        spss(*column)
    for code in (99, "refused"):
        np.testing.assert_array_equal(spss(*column, missing={"x": code}), [30, 41, np.nan])
    assert spss(*column, numeric="x").tolist() == [30, 41, 99]
    assert spss(*column, categorical="x").tolist() == ["30", "41", "Refused"]


def test_only_codes_0_and_1_say_which_label_is_the_reference(spss):
    for values in ([0, 1], [1, 1]):
        assert spss(values, {0: "usual", 1: "new"}).dtype == pd.CategoricalDtype(["usual", "new"], ordered=True)
    assert not spss([1, 2], {1: "usual", 2: "new"}).cat.ordered


def test_two_codes_with_one_label_stay_apart(spss):
    assert spss([1, 2], {1: "other", 2: "other"}).tolist() == ["other (1)", "other (2)"]


def test_text_codes_take_their_labels(spss):
    assert spss(["M", "F"], {"M": "male", "F": "female"}).tolist() == ["male", "female"]
    assert spss(["1", "9"], {"1": "low", "9": "unknown"}, missing="9").isna().tolist() == [False, True]


def test_parquet_keeps_its_types(tmp_path):
    frame = pd.DataFrame(
        {
            "grade": pd.Categorical(["low", "high"] * 10, ["low", "high"], ordered=True),
            "code": ["01", "02"] * 10,
            "amount": [f"{index}.5" for index in range(20)],
            "id": np.arange(20) + 2**60,
            "day": pd.date_range("2020-01-01", periods=20).date,
        }
    )
    frame.to_parquet(tmp_path / "t.parquet")
    found = tk.read_table(tmp_path / "t.parquet")
    assert found["grade"].dtype == frame["grade"].dtype
    assert found.iloc[1].tolist() == ["high", "02", 1.5, 2**60 + 1, pd.Timestamp("2020-01-02")]


def test_two_suitable_sheets_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"x": [1, 2]}).to_excel(book, sheet_name="old")
        pd.DataFrame({"x": [1.234, "2,5"], "z": [1, "#DIV/0!"]}).to_excel(book, sheet_name="new")
    with pytest.raises(tk.DataError, match="'old', 'new'"):
        tk.read_table(tmp_path / "t.xlsx", ["x"])
    assert tk.read_table(tmp_path / "t.xlsx", ["x"], sheet="new")["x"].tolist() == [1.234, 2.5]
    with pytest.raises(tk.DataError, match="#DIV/0!"):
        tk.read_table(tmp_path / "t.xlsx", ["z"], numeric="z")


def test_too_many_cells_are_refused_before_they_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr("tmlekit.files.contract.MOST_CELLS", 999)
    write_spss(tmp_path / "t.sav")
    with pytest.raises(tk.DataError, match="200 rows by 5 columns"):
        tk.read_table(tmp_path / "t.sav")


def test_a_library_that_is_not_installed_is_named(tmp_path, monkeypatch):
    write_spss(tmp_path / "t.sav")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(tk.OptionError, match="pip install pyreadstat"):
        tk.read_table(tmp_path / "t.sav")


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("t.rds", {}, "Save the table as CSV"),
        ("t.dta.gz", {}, "Unpack"),
        ("t.xlsx", {}, "extension names its format"),
        ("t.csv", {"sheet": "Data"}, "does not apply"),
        ("t.csv", {"encoding": "klingon"}, "no text encoding"),
        ("t.csv", {"numeric": "a", "categorical": "*"}, "cannot be both"),
        ("t.csv", {"missing": {"c": 9}}, "no column 'c'"),
    ],
)
def test_the_wrong_format_or_option_is_named(tmp_path, name, options, cause):
    (tmp_path / name).write_text("a,b\n1,2\n")
    with pytest.raises(tk.TmlekitError, match=cause):
        tk.read_table(tmp_path / name, **options)


@pytest.mark.skipif(not SAS.is_dir(), reason="No open library writes a catalog, and ../shared/data/sas is absent")
def test_a_sas_catalog_gives_the_labels(tmp_path):
    table, catalog = SAS / "test_data_win.sas7bdat", SAS / "test_formats_win.sas7bcat"
    assert tk.read_table(table)["SEXA"].tolist() == ["1", "2", "1"]
    found = tk.read_table(table, catalog=catalog)
    assert found["SEXA"].tolist() == found["SEXB"].tolist() == ["Male", "Female", "Male"]
    assert tk.read_table(table, ["ID"], catalog=catalog).shape == (3, 1)
    write_sas(tmp_path / "other.sas7bdat")
    with pytest.raises(tk.DataError, match="has a format from"):
        tk.read_table(tmp_path / "other.sas7bdat", catalog=catalog)


@pytest.mark.parametrize("dtype", ["Int8", "Int16", "Int32", "float32", "float64"])
@pytest.mark.parametrize("last", [2, None])
def test_a_gap_in_a_stata_column_changes_nothing_else(tmp_path, dtype, last):
    codes = pd.Series([1, 2, 9, last], dtype=dtype)
    labels = {"labelled": {1: "low", 2: "high", 9: "unknown"}}
    frame = pd.DataFrame({"labelled": codes, "coded": codes, "region": codes})
    frame.to_stata(tmp_path / "t.dta", write_index=False, value_labels=labels)
    found = tk.read_table(tmp_path / "t.dta", missing={"coded": [9]}, categorical="region")
    assert found["labelled"][:3].tolist() == ["low", "high", "unknown"]
    np.testing.assert_array_equal(found["coded"], [1, 2, np.nan, last or np.nan])
    assert found["region"].cat.categories.tolist() == [1, 2, 9]
    assert found.iloc[3].isna().tolist() == [last is None] * 3


def test_the_label_of_an_extended_missing_value_may_be_named(tmp_path):
    write_stata(tmp_path / "t.dta")
    assert tk.read_table(tmp_path / "t.dta", missing="Refused").equals(tk.read_table(tmp_path / "t.dta"))


def test_options_apply_to_dates(tmp_path):
    pd.DataFrame({"end": [date(2020, 1, 2), date(9999, 12, 31), None]}).to_parquet(tmp_path / "t.parquet")
    assert tk.read_table(tmp_path / "t.parquet", missing="9999-12-31")["end"].isna().tolist() == [False, True, True]
    assert tk.read_table(tmp_path / "t.parquet", categorical="end")["end"].cat.codes.tolist() == [0, 1, -1]


def test_a_workbook_with_a_row_of_labels(tmp_path):
    pd.DataFrame({"q1": ["Your age", 50, 61], "q2": ["Weight", 70.5, 80]}).to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.raises(tk.DataError, match=r"Row 2 .* holds labels .*`skip_rows=2`"):
        tk.read_table(tmp_path / "t.xlsx")
    assert tk.read_table(tmp_path / "t.xlsx", skip_rows=2).to_dict("list") == {"q1": [50, 61], "q2": [70.5, 80]}


def test_cells_merged_downwards_fill_their_rows(tmp_path):
    frame = pd.DataFrame({"site": ["north", "north", "south", "south"], "id": [1, 2, 3, 4], "x": [5, 6, 7, 8]})
    frame.set_index(["site", "id"]).to_excel(tmp_path / "t.xlsx", merge_cells=True, startrow=2, startcol=1)
    assert tk.read_table(tmp_path / "t.xlsx").to_dict("list") == frame.to_dict("list")
