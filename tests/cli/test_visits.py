"""A file with visits on irregular days."""

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
from tables import glms

COLUMNS = "--id id --time seen --survival --outcome status --end left --treatment a --covariates w --time-varying x"
STATUSES = "--event dead --censored alive --competing moved"


def clinic():
    rng, size = np.random.default_rng(0), 300
    start = pd.Timestamp("2021-03-01") + pd.to_timedelta(rng.integers(500, size=size), unit="D")
    people = pd.DataFrame({"id": range(size), "start": start, "w": rng.normal(size=size)})
    people["left"] = start + pd.to_timedelta(rng.integers(1, 500, size), unit="D")
    people["status"] = rng.choice(["dead", "alive", "moved"], size)
    visits = people.merge(pd.DataFrame({"due": [0, 80, 170]}), "cross")
    visits["seen"] = visits.start + pd.to_timedelta(np.round(visits.due * rng.uniform(0.8, 1.2, 3 * size)), unit="D")
    visits = visits.assign(x=rng.normal(size=3 * size), a=rng.binomial(1, 0.2 + 0.6 * (visits.id % 2)))
    return visits[visits.seen < visits.left]


@pytest.mark.parametrize(
    ("flags", "toml"),
    [
        ("--grid 0:270:90 --carry 200 --horizons 90,270 --pooled", None),
        ("--grid 0,90,180,270 --carry '{x = 200, a = inf}' --origin start --horizons 90:270:180 --pooled", None),
        ("", "version = 1\n[analysis]\ngrid = [0, 90, 180, 270]\ncarry = 200\nhorizons = [90, 270]\npooled = true"),
    ],
)
def test_it_gives_what_python_does(program, flags, toml):
    columns = {"id": "id", "time": "seen", "outcome": "status", "end": "left", "treatment": "a", "time_varying": "x"}
    statuses = {"survival": True, "event": "dead", "censored": "alive", "competing": "moved"}
    data, roles = tk.widen(clinic(), **columns, **statuses, covariates="w", grid=[0, 90, 180, 270], carry=200)
    expected = glms().fit(data, **roles, horizons=[90, 270], pooled=True).curve("ate").estimate
    found = program.json(clinic(), f"{COLUMNS} {STATUSES} {flags}", toml)["curves"]["ate"]
    assert [row["estimate"] for row in found] == pytest.approx(expected.tolist())


def test_what_was_done_is_printed_beside_the_result(program):
    run = program.run(clinic(), f"{COLUMNS} {STATUSES} --grid 0:270:90 --carry 200")
    assert "longest_carry" in run.stderr
    assert "'moved' in 'status' competes" in run.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--grid 0:100:30 --carry 9", "whole number of steps"),
        ("--grid 0,90 --carry 3months", "--carry takes numbers"),
        ("--grid 0,90", "still holds, with --carry"),
    ],
)
def test_refusals(program, flags, message):
    assert message in program.error(clinic(), f"{COLUMNS} {STATUSES} {flags}")


def test_irregular_visits_need_a_grid(program):
    assert "needs a --grid" in program.error(clinic(), f"{COLUMNS} --carry 9")
