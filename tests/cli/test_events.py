"""A time and a status on the command line."""

import pandas as pd
import pytest

import tmlekit as tk
from tables import REFERENCE, glms

TABLE = pd.read_csv(REFERENCE / "events.csv")
WORDED = TABLE.assign(status=TABLE.status.map({0: "Alive", 1: "Stroke", 2: "Death, other"}))
ROLES = "--treatment arm --covariates '*' --estimands ate,rmst"


def expected(**options):
    outcome = tk.TimeToEvent("time", "status", [2, 5], entry="entry", **options)
    result = glms().fit(TABLE, outcome=outcome, treatment="arm", covariates=["weight"], estimands=["ate", "rmst"])
    return pytest.approx(result.curve("ate").estimate.tolist())


def curve(document):
    return [point["estimate"] for point in document["curves"]["ate"]]


def test_flags(program):
    flags = f"{ROLES} --status status --horizons 2,5 --entry entry"
    assert curve(program.json(TABLE, f"--outcome time {flags}")) == expected()
    assert curve(program.json(TABLE, f"--time time {flags} --event 1,2")) == expected(event=[1, 2])
    worded = program.json(WORDED, f"--outcome time {flags} --event 'Death, other' --censored alive,stroke")
    assert curve(worded) == expected(event=2, censored=[0, 1])


@pytest.mark.needs("time_to_event")
def test_dates_in_an_analysis_file(program):
    dates = {
        name: pd.Timestamp("2020-01-01") + pd.to_timedelta((10 * TABLE[name]).round(), "W")
        for name in ("time", "entry")
    }
    toml = """version = 1
        [analysis]
        outcome = "time"
        status = "status"
        entry = "entry"
        origin = 2020-01-01
        unit = "weeks"
        horizons = [20, 50]
        event = ["stroke"]
        censored = "alive"
        competing = ["Death, other"]
    """
    assert curve(program.json(WORDED.assign(**dates), ROLES, toml)) == expected()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--status status", "needs --horizons"),
        ("--entry entry", "--entry needs --status"),
        ("--status status --horizons 5 --event stroke", "--censored ''"),
        (
            "--status status --horizons 5 --entry weight --event stroke --censored alive --competing 'death, other'",
            "entry after the exit",
        ),
    ],
)
def test_refusals(program, flags, message):
    assert message in program.error(WORDED, f"--outcome time {ROLES} {flags}")
