"""Dropout that depends on an earlier visit."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import tmlekit as tk

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")
GLM = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
WIDE = {"outcome": tk.LastVisit("y3", earlier=["y1", "y2"]), "treatment": "a", "covariates": ["w"]}


def visits(n, seed=0, skipping=0.0):
    """The effect is 0.5 x 0.64 + 0.3 x 0.8 + 0.2 = 0.76. The treated who do badly leave."""
    rng = np.random.default_rng(seed)
    w, a = rng.normal(size=n), rng.integers(0, 2, n)
    data, last, stays = {"w": w, "a": a}, w, rng.random(n) < 0.95
    for visit, effect in enumerate([0.5, 0.3, 0.2], 1):
        last = 0.8 * last + effect * a + rng.normal(size=n)
        data[f"y{visit}"] = np.where(stays & (rng.random(n) >= skipping * (visit < 3)), last, np.nan)
        stays = stays & (rng.random(n) < expit(1.8 + 0.8 * a * (last - 1)))
    return pd.DataFrame(data)


def test_the_defaults_find_the_effect_that_complete_cases_miss():
    data = visits(6000)
    found = tk.TMLE().fit(data, **WIDE)["ate"]
    ignoring = GLM.fit(data, **WIDE | {"outcome": "y3"})["ate"]
    assert abs(found.estimate - 0.76) < 3 * found.std_error
    assert ignoring.estimate - 0.76 > 4 * ignoring.std_error


def test_it_is_the_analysis_with_observed_columns_built_by_hand():
    data = visits(500)
    built = data.assign(o1=data.y1.notna(), o2=data.y2.notna(), o3=data.y3.notna())
    by_hand = {"outcome": "y3", "observed": ["o1", "o2", "o3"], "time_varying": [[], ["y1"], ["y2"]]}
    assert GLM.fit(data, **WIDE)["ate"] == GLM.fit(built, **WIDE | by_hand)["ate"]


def long(data):
    rows = data.rename(columns={"w": "y0"}).reset_index(names="id")
    return pd.wide_to_long(rows, "y", "id", "week").reset_index().sort_values(["id", "week"])


@pytest.mark.parametrize("keeps_blank_rows", [True, False])
def test_a_long_table_gives_the_same_and_a_skipped_visit_is_no_dropout(keeps_blank_rows):
    data = visits(400, skipping=0.03)
    rows = long(data) if keeps_blank_rows else long(data).dropna(subset="y")
    outcome = tk.LastVisit("y", id="id", time="week", at=[1, 2, 3])
    result = GLM.fit(rows, outcome=outcome, treatment="a", covariates=["y at 0"])
    assert result["ate"].estimate == pytest.approx(GLM.fit(data, **WIDE)["ate"].estimate)
    assert result.nuisance.sample.lost == data.y3.isna().sum()
    assert "Dropout is taken to be at random" in " ".join(str(result).split())


@pytest.mark.parametrize(
    ("change", "at", "message"),
    [
        (lambda rows: pd.concat([rows, rows[:1]]), [1, 2, 3], "a person's visit again"),
        (lambda rows: rows.assign(a=rows.week % 2), [1, 2, 3], "'a' changes between a person's visits"),
        (lambda rows: rows, [1, 3], "a time between the visits"),
        (lambda rows: rows, [1, 2, 4], "'week' is never 4"),
        (lambda rows: rows, [3, 2, 1], "in order"),
    ],
)
def test_refusals(change, at, message):
    with pytest.raises(tk.TmlekitError, match=message):
        outcome = tk.LastVisit("y", id="id", time="week", at=at)
        GLM.fit(change(long(visits(100))), outcome=outcome, treatment="a", covariates=[])
