"""A frame's columns go through the same code as a file's."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tmlekit as tk
from tables import confounded, glms
from tmlekit.data.table import Table

ROLES = {"outcome": "y", "treatment": "a", "covariates": ["w"]}
DATA = confounded(200).assign(w=lambda data: (data.w * 300).round() + 2000)


def day(number):
    return date(2015, 1, 1) + timedelta(number)


SPELLINGS = {
    "decimal commas": lambda w: f"{w / 100:.2f}".replace(".", ","),
    "decimal points": lambda w: f" {w / 100:.2f}",
    "percent": lambda w: f"{w / 100}%",
    "dollars": lambda w: f"${w:,.2f}",
    "month first": lambda w: f"{day(w):%m/%d/%Y}",
    "day first": lambda w: f"{day(w):%d.%m.%Y}",
    "worded": lambda w: f"{day(w):%d-%b-%y}",
    "numbers and text": lambda w: w / 8 if w % 2 else str(w / 8),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_numbers_and_dates_in_text_give_the_same_estimate(spell, tmp_path):
    text = DATA.assign(w=DATA.w.map(spell))
    text.to_csv(tmp_path / "t.tsv", sep="\t", columns=["w"])
    expected = glms().fit(DATA, **ROLES)["ate"].estimate
    for table in (text, DATA.assign(w=tk.read_table(tmp_path / "t.tsv")["w"])):
        assert glms().fit(table, **ROLES)["ate"].estimate == pytest.approx(expected)


@pytest.mark.parametrize(
    ("spell", "cause"),
    [
        (lambda w: f"{w / 10} kg", "signs or units"),
        (lambda w: f"{w % 12 + 1:.0f}/{w % 11 + 1:.0f}/2020", "in two ways"),
        (lambda w: "<17.5" if w < 1750 else str(w / 100), "Give a number for each"),
        (lambda w: f"{w % 40:.0f}", "stored as text"),
    ],
)
def test_doubtful_text_is_refused_in_a_frames_terms(spell, cause):
    with pytest.raises(tk.DataError, match=f"'w' .*{cause}") as refusal:
        glms().fit(DATA.assign(w=DATA.w.map(spell)), **ROLES)
    assert "counting from 0" in str(refusal.value)
    assert "`" not in str(refusal.value)


@pytest.mark.parametrize(
    "labels",
    [
        ["250.1", "401.9", "428.0"],
        ["1", "2", "3a"],
        ["5%", "10%"],
        ["AA", "Aa", "aa", "NA"],
        ["2020-06", "2020-07"],
        ["NA", "na", *(f"site {number}" for number in range(20))],
        [f"{age}-{age + 4}" for age in range(0, 90, 5)],
        [f"{floor}{side}" for floor in range(1, 9) for side in "AB"],
    ],
)
def test_levels_stay_as_they_are_written(labels):
    assert Table({"x": labels * 3}).column("x").labels == tuple(sorted(labels))


def test_a_categorical_is_levels_whatever_it_holds():
    labels = [f"{number},5" for number in range(10, 30)]
    assert Table({"x": pd.Categorical(labels)}).column("x").labels == tuple(labels)


@pytest.mark.parametrize("spell", ["{}A".format, "1.{}".format, str])
def test_a_cluster_is_a_label_whatever_it_looks_like(spell):
    data = DATA.assign(site=np.arange(200) % 40)
    expected = glms().fit(data, **ROLES, cluster="site")["ate"]
    assert glms().fit(data.assign(site=data.site.map(spell)), **ROLES, cluster="site")["ate"] == expected


def test_other_rows_show_the_form_but_may_hold_anything():
    days = [f"1/{number}/1970" for number in range(1, 21)]
    assert Table({"x": days}).column("x", np.arange(2)).values.tolist() == [0, 1]
    assert Table({"x": [*days, "dead"]}).column("x", np.arange(20)).values.tolist() == list(range(20))


FAR = [-135140, 2932896]  # 1600-01-01 and 9999-12-31, in days from 1970
COLUMNS = {
    "integers": ([1, 2], [1, 2]),
    "decimals": ([Decimal("1.5"), Decimal("2.0")], [1.5, 2]),
    "booleans": ([True, False], [1, 0]),
    "dates": ([date(1600, 1, 1), date(9999, 12, 31)], FAR),
    "moments": ([datetime(1600, 1, 1), datetime(9999, 12, 31)], FAR),
    "zoned": ([datetime(1970, 1, 2, tzinfo=UTC), datetime(1970, 1, 3, 12, tzinfo=UTC)], [1, 2.5]),
    "iso": (["1600-01-01", "9999-12-31"], FAR),
    "durations": ([timedelta(1), timedelta(hours=6)], [1, 0.25]),
    "times": ([time(6), time(12)], [0.25, 0.5]),
}
CONTAINERS = {
    "objects": lambda values: pd.Series(values, dtype=object),
    "nan": lambda values: pd.Series([np.nan if value is None else value for value in values], dtype=object),
    "arrow": lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values))),
    "polars": pl.Series,
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", COLUMNS)
def test_every_type_reads_alike_with_and_without_a_gap(kind, container):
    values, expected = COLUMNS[kind]
    for gap in ([], [None]):
        column = Table({"x": CONTAINERS[container](values + gap)}).column("x")
        assert column.labels is None
        np.testing.assert_array_equal(column.values, np.array(expected + gap, dtype=float))
