"""Dates of follow-up on the command line."""

import json
import shlex

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from click.testing import CliRunner

import tmlekit as tk
from tables import RHC, needs_rhc
from tmlekit.cli import main

# In each arm, a quarter of those left die on each of three monthly anniversaries.
MONTH = np.tile(np.repeat([1, 2, 3, 3], [16, 12, 9, 27]), 2)
START = pd.Series(pd.date_range("2015-01-29", periods=128, freq="5D"))
LEFT = pd.Series([start + pd.DateOffset(months=months) for start, months in zip(START, MONTH, strict=True)])
DEAD = np.tile(np.repeat([True, False], [37, 27]), 2)
TABLE = pd.DataFrame({"status": np.where(DEAD, "dead", "alive"), "arm": np.repeat([0, 1], 64)})
DATES = {"start": START, "died": LEFT.where(DEAD), "seen": LEFT.mask(MONTH == 1, START)}
FLAGS = (
    "--outcome died --or-else seen --status status --origin start --event dead --censored alive --treatment arm "
    "--covariates '' --unit months --horizons 1,2,3"
)
FORMS = {
    "%Y%m%d": lambda days: days.dt.strftime("%Y%m%d"),
    "excel": lambda days: (days - pd.Timestamp("1899-12-30")).dt.days,
}


@pytest.mark.parametrize("form", FORMS)
def test_dates_held_as_numbers_need_their_format(program, form):
    table = TABLE.assign(**{name: FORMS[form](days) for name, days in DATES.items()})
    assert f"--date-format {form}" in program.error(table, FLAGS)
    curve = program.json(table, f"{FLAGS} --date-format {form}")["curves"]["mean[1]"]
    assert [point["estimate"] for point in curve] == pytest.approx([0.25, 0.4375, 0.578125], abs=1e-6)


def test_json_says_which_statuses_compete(program):
    table = TABLE.assign(**DATES, status=TABLE.status.mask(MONTH == 2, "transplant"))
    assert "'transplant'. List each under --censored" in program.error(table, FLAGS)
    data = program.json(table, f"{FLAGS} --competing transplant")["data"]
    assert data["statuses"] == {"event": ["dead"], "censored": ["alive"], "competing": ["transplant"]}
    assert data["unit"] == "months"


VISITS = TABLE.assign(id=TABLE.index).merge(pd.DataFrame({"month": [0, 1, 12]}), "cross")
VISITS = VISITS.assign(cd4=np.sin(VISITS.index), y=1 * (VISITS.index % 7 == 0))
BY_VISIT = "--id id --time month --outcome y --treatment arm --covariates '' --time-varying cd4"


@pytest.mark.parametrize(("column", "value", "what"), [("cd4", np.inf, "an infinite value"), ("arm", np.nan, "a gap")])
def test_a_fault_in_a_visit_is_named_by_the_files_column_and_row(program, column, value, what):
    table = VISITS.assign(**{column: VISITS[column].mask(VISITS.index == 40, value)})
    assert f"Column {column!r} has {what} in 1 row (at row 42)" in program.error(table, f"{BY_VISIT} --no-survival")


def test_the_end_of_the_last_step(program):
    table = VISITS[VISITS.groupby("id").y.cumsum() == VISITS.y]
    curve = program.json(table, f"{BY_VISIT} --survival --end 24")["curves"]["ate"]
    assert [point["horizon"] for point in curve] == [1, 12, 24]


@pytest.mark.needs("time_to_event")
def test_stata_dates_in_any_display_format(program):
    days = {name: (dates - pd.Timestamp("1960-01-01")).dt.days for name, dates in DATES.items()}
    pyreadstat.write_dta(TABLE.assign(**days), "t.dta", variable_format=dict.fromkeys(days, "%tdDD/NN/CCYY"))
    run = CliRunner().invoke(main, shlex.split(f"estimate t.dta {FLAGS} --format json --save saved.tmle"))
    assert json.loads(run.stdout)["means"]["mean[1]"]["estimate"] == pytest.approx(0.578125, abs=1e-6)
    assert "seen" in dict(tk.load("saved.tmle").nuisance.sample.roles.named)["the outcome"]


@needs_rhc
def test_the_raw_rhc_table_as_a_time_to_an_event(program):
    table = pd.read_csv(RHC / "rhc_raw.csv.gz")
    follow_up = "--outcome dthdte --or-else lstctdte --status death --origin sadmdte --horizons 30"
    means = program.json(table, f"{follow_up} --treatment swang1 --reference 'No RHC' --covariates ''")["means"]
    for arm, risk in table.dth30.eq("Yes").groupby(table.swang1).mean().items():
        assert means[f"mean[{arm}]"]["estimate"] == pytest.approx(risk, abs=0.002)
