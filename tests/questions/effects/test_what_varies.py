"""Conditional effects say what varies, cover a time to an event, and can be saved."""

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk

ESTIMATOR = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=5, progress=False)
ROLES = {"treatment": "a", "covariates": ["noise", "age"]}
STEP = {"name": "glm", "formula": "age"}


@pytest.fixture(scope="module")
def table():
    """Treatment raises the risk of the young by 0.25, and lowers that of the old by 0.15."""
    rng, size = np.random.default_rng(0), 4000
    age, a = rng.uniform(20, 80, size), rng.integers(2, size=size)
    risk = 0.4 + a * np.where(age < 50, 0.25, -0.15)
    event, loss = rng.exponential(-2 / np.log1p(-risk)), rng.exponential(np.where(a, 3, 8))
    columns = {"y": (event <= 2) * 1, "time": np.minimum(event, loss), "status": (event <= loss) * 1}
    return pd.DataFrame({"age": age, "noise": rng.normal(size=size), "a": a, **columns})


@pytest.fixture(scope="module")
def effects(table):
    return ESTIMATOR.fit_effects(table, outcome="y", **ROLES)


def test_the_report_opens_with_what_varies(effects):
    headline = " ".join(effects.with_section().sections[0].headline)
    assert headline.startswith("The effect varies, chiefly with age.")
    assert "The mean age is" in headline
    assert effects.modifiers["covariate"].tolist() == ["age", "noise"]
    for row, truth in zip(effects.by_sign().itertuples(), (-0.075, 0.125), strict=True):
        assert abs(row.estimate - truth) < 2 * row.std_error < 0.05


def test_a_constant_effect_is_not_said_to_vary(table):
    effects = ESTIMATOR.fit_effects(table, outcome="y", treatment="a", covariates=["noise"], learner="glm")
    assert effects.with_section().sections[0].headline[0].startswith("There is no clear evidence")


def test_saved_effects_give_the_same_checks(effects, table, tmp_path):
    effects.save(tmp_path / "effects.tmle")
    loaded = tk.Effects.load(tmp_path / "effects.tmle")
    np.testing.assert_array_equal(loaded.held_out, effects.held_out)
    assert loaded.calibration() == effects.calibration()
    pd.testing.assert_frame_equal(loaded.by_quantile(3), effects.by_quantile(3))
    assert loaded.with_section().sections == tk.load(tmp_path / "effects.tmle").sections
    with pytest.raises(tk.DataError, match="hold no models"):
        loaded.predict(table)


def test_effects_on_the_risk_are_those_at_the_last_horizon(table):
    outcome = tk.TimeToEvent("time", "status", [0.2, 2])
    effects = ESTIMATOR.fit_effects(table, outcome=outcome, learner=STEP, **ROLES)
    for row, truth in zip(effects.by_quantile(2).itertuples(), (-0.15, 0.25), strict=True):
        assert abs(row.estimate - truth) < 2 * row.std_error < 0.08
    # The least-squares line through that step has the slope -0.01.
    young, old = effects.predict({"age": [35, 65], "noise": [0, 0]})
    assert young - old == pytest.approx(0.3, abs=0.1)


def test_a_rule_without_a_tree_says_whom_it_treats(table):
    result = ESTIMATOR.fit(table, outcome="y", estimands={"rule": tk.Learned(learner=STEP)}, **ROLES)
    (rule,) = result.rules.values()
    assert rule["who"].str.startswith("age").all()
    assert rule["given 1"].iloc[0] > 0.9 > 0.1 > rule["given 1"].iloc[-1]
    assert "of those with age <= " in result.sections[0].headline[0]
