"""Dates that a file holds as numbers, or in a zone."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import tmlekit as tk

DAY = pd.Timestamp("2015-07-01")
DAYS = (DAY - pd.Timestamp("1960-01-01")).days
SPSS_SECONDS = 86_400 * (DAYS + 137_775)
STATA = {
    **dict.fromkeys(["%td", "%tdDD/NN/CCYY", "%tdnn/dd/CCYY", "%-td", "%dD_m_Y"], DAYS),
    "%tcDDmonCCYY_HH:MM": 86_400_000 * DAYS,
    "%tC": 86_400_000 * DAYS + 26_000,
    "%tmCCYY-NN": 55 * 12 + 6,
    "%tq": 55 * 4 + 2,
    "%th": 55 * 2 + 1,
}
SPSS = dict.fromkeys(
    ["DATE11", "ADATE10", "EDATE8", "SDATE10", "JDATE7", "MOYR8", "QYR8", "DATETIME23.2"], SPSS_SECONDS
)
SAS = {
    **dict.fromkeys(["DATE7", "DDMMYYP10", "YYMMDDN8", "MONYY7", "WORDDATE18", "E8601DA10", "NLDATE20"], DAYS),
    **dict.fromkeys(["DATETIME16", "E8601DT19", "DTDATE9", "NLDATM30"], 86_400 * DAYS),
}


@pytest.mark.parametrize(
    ("suffix", "write", "counts"),
    [("dta", pyreadstat.write_dta, STATA), ("sav", pyreadstat.write_sav, SPSS), ("xpt", pyreadstat.write_xport, SAS)],
)
def test_every_display_format_of_a_date(tmp_path, suffix, write, counts):
    formats, path = {f"d{at}": form for at, form in enumerate(counts)}, tmp_path / f"t.{suffix}"
    table = pd.DataFrame({name: [counts[form], np.nan] for name, form in formats.items()}).assign(plain=20_000.0)
    write(table, path, variable_format=formats)
    found = tk.read_table(path)
    assert {form: found[name][0] for name, form in formats.items()} == dict.fromkeys(counts, DAY)
    assert found.loc[1].isna().sum() == len(counts)
    assert found.plain[0] == 20_000
    assert tk.read_table(path, numeric="d0").d0[0] == table.d0[0]


def test_weeks_of_stata_and_times_of_day(tmp_path):
    pyreadstat.write_dta(pd.DataFrame({"x": [55 * 52 + 1.0]}), tmp_path / "t.dta", variable_format={"x": "%tw"})
    pyreadstat.write_sav(pd.DataFrame({"x": [5400.0]}), tmp_path / "t.sav", variable_format={"x": "TIME8"})
    assert tk.read_table(tmp_path / "t.dta").x[0] == pd.Timestamp("2015-01-08")
    assert tk.read_table(tmp_path / "t.sav").x[0] == pd.Timedelta(minutes=90)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize(
    ("number", "options"),
    [
        (20150701, {"date_format": "%Y%m%d"}),
        (1072015, {"date_format": "%d%m%Y"}),
        (201507, {"date_format": "%Y%m"}),
        (42186, {"date_format": "excel", "dates": "day"}),
        (DAYS, {"date_format": "sas", "dates": "day"}),
    ],
)
def test_numbers_are_dates_if_the_format_is_given(tmp_path, suffix, number, options):
    table, path = pd.DataFrame({"day": [number, None, -9], "income": [42186, 2015, 7]}), tmp_path / f"t.{suffix}"
    getattr(table, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(path, index=False)
    found = tk.read_table(path, missing=-9, **options)
    assert found.day.tolist() == [DAY, pd.NaT, pd.NaT]
    assert found.income.tolist() == [42186, 2015, 7]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"date_format": "%Y%m%d"}, r"impossible or unlike '%Y%m%d': '20150231' \(row 4\)"),
        ({"date_format": "%d/%m/%Y"}, "None of the columns .* holds dates"),
        ({"date_format": "excel"}, "List the columns under `dates`"),
        ({"date_format": "YYYYMMDD"}, "codes of strftime"),
        ({"date_format": "%Q"}, "date_format"),
        ({"dates": "day"}, "Give their form with `date_format`"),
    ],
)
def test_no_option_for_dates_is_ignored(tmp_path, options, message):
    (tmp_path / "t.csv").write_text("day,x\n20150131,1\n20150228,2\n20150231,3\n")
    with pytest.raises(tk.TmlekitError, match=message):
        tk.read_table(tmp_path / "t.csv", **options)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_local_times_are_read_by_their_clock_and_utc_stays_marked(tmp_path, suffix):
    days = pd.Series(pd.date_range("2023-10-28", periods=3, freq="7D"))
    local = days.dt.tz_localize("America/New_York")
    getattr(pd.DataFrame({"local": local, "utc": local.dt.tz_convert("UTC")}), f"to_{suffix}")(tmp_path / f"t.{suffix}")
    found = tk.read_table(tmp_path / f"t.{suffix}")
    assert found.local.tolist() == days.tolist()
    assert found.utc.tolist() == local.tolist()
