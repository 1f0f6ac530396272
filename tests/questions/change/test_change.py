"""A change between two periods."""

import json

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
from tables import REFERENCE, glms
from tests.cli.conftest import Program

PANEL = pd.read_csv(REFERENCE / "panel.csv")
ROLES = {"outcome": tk.Change("after", before="before"), "treatment": "treated", "covariates": ["x1", "x2"]}


def test_it_matches_drdid():
    expected = json.loads((REFERENCE / "designs.json").read_text())["panel"]
    in_each_arm = {"name": "glm", "formula": "treated * (x1 + x2)"}
    found = glms(outcome_learner=in_each_arm, link="identity").fit(PANEL, **ROLES)["att"]
    assert found.estimate == pytest.approx(expected["estimate"], abs=1e-6)
    assert found.std_error == pytest.approx(expected["std_error"], rel=0.02)


def test_a_level_that_both_periods_share_changes_nothing():
    level = 5 * PANEL.treated + PANEL.x1**2
    moved = PANEL.assign(before=PANEL.before + level, after=PANEL.after + level)
    assert tk.TMLE().fit(moved, **ROLES)["att"].ci == pytest.approx(tk.TMLE().fit(PANEL, **ROLES)["att"].ci)


def test_the_words_speak_of_parallel_trends(tmp_path, monkeypatch):
    result = glms().fit(PANEL, **ROLES)
    result.save(tmp_path / "saved.tmle")
    words = " ".join(str(tk.load(tmp_path / "saved.tmle")).split())
    assert "assumes parallel trends" in words
    assert "staggered adoption is not covered" in words
    monkeypatch.chdir(tmp_path)
    printed = Program(tmp_path).json(PANEL, "--outcome after --before before --treatment treated --covariates x1,x2")
    assert "difference in differences" in json.dumps(printed["sections"])
    assert list(printed["estimates"]) == ["att"]


def test_adjusting_for_the_first_period_is_no_difference_in_differences():
    roles, estimator = ROLES | {"covariates": ["x1", "x2", "before"]}, glms(link="identity")
    with pytest.warns(tk.TmlekitWarning, match="not a difference in differences"):
        result = estimator.fit(PANEL, **roles)
    plain = estimator.fit(PANEL, **roles | {"outcome": "after"}, estimands="att")
    assert result["att"].estimate == pytest.approx(plain["att"].estimate)
    assert "If trends are parallel" not in str(result)


@pytest.mark.parametrize("period", ["before", "after"])
def test_a_gap_in_either_period_is_a_missing_change(period):
    data = PANEL.assign(**{period: PANEL[period].mask(PANEL.index % 7 == 0)})
    plain = glms().fit(data.assign(y=data.after - data.before), **ROLES | {"outcome": "y"}, estimands="att")
    result = glms().fit(data, **ROLES)
    assert result["att"] == plain["att"]
    assert not result.warnings


def test_losing_those_who_began_high_is_noticed():
    is_lost = (PANEL.before > PANEL.before.median()) & (PANEL.index % 2 == 0)
    with pytest.warns(tk.TmlekitWarning, match="depends on 'before'"):
        glms().fit(PANEL.assign(after=PANEL.after.mask(is_lost)), **ROLES)


@pytest.mark.parametrize(
    ("columns", "roles", "message"),
    [
        ({}, {"estimands": "rr"}, "ratio of changes"),
        ({}, {"estimands": "did"}, r"tk\.Change"),
        ({"later": 1}, {"treatment": ["treated", "later"], "time_varying": [[], []]}, "staggered adoption"),
        ({}, {"covariates": ["after"]}, "'after'"),
        ({"before": np.resize(["low", "mid", "high"], len(PANEL))}, {}, "'before' holds text"),
        ({"before": PANEL.after - 0.1}, {}, "same in every row"),
    ],
)
def test_refusals(columns, roles, message):
    with pytest.raises(tk.TmlekitError, match=message):
        glms().fit(PANEL.assign(**columns), **ROLES | roles)
