"""Conditional effects."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.neighbors import KNeighborsRegressor

import tmlekit as tk
import tmlekit_simulations as sim
from tables import Recorder, glms
from tmlekit.data.table import Table

ROLES = {"outcome": "y", "treatment": "a", "covariates": ["w", "x", "kind"]}
LINEAR = glms(folds=4)


def varying(n=600, seed=0, slope=1.0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"w": rng.normal(size=n), "x": rng.normal(size=n), "kind": rng.choice([*"pqr"], n)})
    data = data.assign(a=rng.binomial(1, expit(0.5 * data.x)), effect=1 + slope * (data.w + (data.kind == "q")))
    return data.assign(y=data.x + data.a * data.effect + rng.normal(size=n))


def fit(data, estimator=LINEAR, **options):
    return estimator.fit_effects(data, **ROLES | {"learner": "glm"} | options)


@pytest.fixture(scope="module")
def linear():
    return fit(varying())


def test_the_defaults_find_a_curved_effect_and_say_that_it_is_real(tmp_path):
    scenario = sim.get_scenario("effect_modification")
    data, fresh = scenario.draw(1000), scenario.draw(300, replicate=1)
    effects = tk.TMLE().fit_effects(data, **scenario.roles)
    assert np.sqrt(np.mean((effects.held_out - data.effect) ** 2)) < 0.5 * data.effect.std()
    assert np.sqrt(np.mean((effects.predict(fresh) - fresh.effect) ** 2)) < 0.5 * data.effect.std()
    assert effects.calibration().p_value < 0.001
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(effects)).predict(fresh), effects.predict(fresh))
    effects.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("<h2>Conditional effects", "<h2>Effect modification", "variation is real"))


def test_the_last_stage_and_the_calibration_by_statsmodels():
    data = varying().assign(fold=lambda d: d.index % 3, weight=lambda d: 1.0 + d.index % 4)
    effects = fit(data, glms(folds=3, link="identity", propensity_bound=0), fold_column="fold", weights="weight")
    x = np.column_stack([np.ones(len(data)), data.w, data.x, data.kind == "q", data.kind == "r"])
    g, average, residuals, expected = np.empty((4, len(data)))
    for own in (data.fold.to_numpy() == fold for fold in range(3)):
        weights = data.weight[~own]
        g[own] = sm.GLM(data.a[~own], x[~own], sm.families.Binomial(), var_weights=weights).fit().predict(x[own])
        slopes = sm.WLS(data.y[~own], np.column_stack([x, data.a])[~own], weights).fit().params.to_numpy()
        average[own], residuals[own] = slopes[-1], data.y[own] - np.column_stack([x, data.a])[own] @ slopes
    pseudo = average + (data.a - g) / (g * (1 - g)) * residuals
    weights = data.weight * g * (1 - g)
    for own in (data.fold.to_numpy() == fold for fold in range(3)):
        expected[own] = sm.WLS(pseudo[~own], x[~own], weights[~own]).fit().predict(x[own])
    np.testing.assert_allclose(effects.held_out, expected, atol=1e-4)

    # With the identity link, targeting is a weighted regression of each arm's residuals.
    terms = sm.add_constant(sm.WLS(expected, pd.get_dummies(data.fold, dtype=float), weights).fit().resid)
    treated, control = (
        sm.WLS(residuals, terms, weights * (data.a == arm) / chance).fit(cov_type="HC0")
        for arm, chance in ((1, g), (0, 1 - g))
    )
    found = effects.calibration()
    assert found.slope == pytest.approx((treated.params - control.params).iloc[1], rel=1e-3)
    assert found.std_error == pytest.approx(np.sqrt(2) * np.hypot(treated.bse, control.bse).iloc[1], rel=0.1)


def test_quantile_groups_have_their_own_effects(linear):
    table = linear.by_quantile(4)
    truth = varying().effect.groupby(pd.qcut(linear.held_out, 4), observed=True).mean().to_numpy()
    assert (np.abs(table.estimate - truth) < 3 * table.std_error).all()
    assert table.predicted.is_monotonic_increasing
    assert table.predicted.mean() == pytest.approx(linear.held_out.mean(), abs=0.02)


def test_the_calibration_test_holds_its_level_where_the_plain_one_does_not():
    """With many covariates of pure noise, the plain statistic has twice its nominal variance."""
    estimator, statistics = tk.TMLE(outcome_learner="mean", propensity_learner="mean", folds=5), []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        data = dict(enumerate(rng.normal(size=(20, 300)))) | {"a": np.arange(300) % 2, "y": rng.normal(size=300)}
        found = fit(data, estimator, covariates=range(20), checks=False).calibration()
        statistics.append(found.slope / found.std_error)
    assert 0.75 < np.std(statistics) < 1.2  # without the doubling it is 1.3


def test_a_constant_prediction_has_nothing_to_calibrate():
    effects = fit(varying(), learner="mean")
    assert (effects.calibration().p_value, len(effects.by_quantile())) == (1, 5)
    assert "found no variation" in repr(effects)


def test_a_risk_difference_stays_within_its_bounds():
    data = varying(slope=3).assign(y=lambda d: d.y > 0)
    assert list(fit(data).predict(data.head(2).assign(w=[-50, 50]))) == [-1, 1]


def test_no_row_is_predicted_from_its_own_cluster():
    data, learner = varying().assign(ward=lambda d: d.index // 10), Recorder()
    fit(data, learner=learner, cluster="ward")
    assert sum(len(rows) for _, rows in learner.calls) == len(data)
    for task, rows in learner.calls:
        assert not set(data.ward[task.features.rows]) & set(data.ward[rows])


def test_missing_outcomes_imputations_and_rows_of_no_weight():
    data = varying(1500).assign(weight=lambda d: (d.index % 9 > 0) * 1.0)
    damaged = data.assign(y=data.y.mask(np.random.default_rng(1).random(1500) < expit(data.w - 1)))
    damaged["x"] = data.x.mask(data.index % 30 == 0)
    effects = fit(damaged, glms(folds=3, imputations=2, repeats=2), weights="weight")
    assert np.sqrt(np.mean((effects.held_out - data.effect) ** 2)) < 0.3
    assert effects.calibration().ci[0] < 1 < effects.calibration().ci[1]
    with pytest.raises(tk.DataError, match=r"'x' has a gap in 50 rows.*imputer='indicator'"):
        effects.predict(damaged)


def test_one_of_three_arms_and_a_learner_without_weights():
    data = varying(900).assign(
        a=lambda d: d.a.map({0: "none", 1: "drug"}).mask((d.a == 0) & (d.index % 2 == 0), "sham")
    )
    options = {"reference": "none", "learner": KNeighborsRegressor(40)}
    assert np.corrcoef(fit(data, level="drug", **options).held_out, data.effect)[0, 1] > 0.7
    assert abs(fit(data, level="sham", **options).held_out.mean()) < 0.3
    with pytest.raises(tk.DataError, match="`level=`"):
        fit(data, **options)


def test_new_rows_are_encoded_whatever_else_is_in_their_table(linear):
    data = varying()
    whole, some = linear.predict(data), data.index[data.kind == "r"][:3]
    few = data.loc[some, ["kind", "x", "w"]]
    for table in (few, few.astype({"kind": "category"}), pl.from_pandas(few), few.to_dict("list")):
        np.testing.assert_allclose(linear.predict(table), whole[some])


def test_new_rows_have_the_fitted_features_of_gaps_sites_and_dates():
    data = varying().assign(
        site=lambda d: 10**17 + d.index // 12,
        day=lambda d: pd.Timestamp("2020-01-01") + pd.to_timedelta(d.index % 50, "D"),
        x=lambda d: d.x.mask(d.index % 5 == 0),
        kind=lambda d: d.kind.mask(d.index % 7 == 0),
    )
    estimator, learner = glms(folds=3, imputer="indicator", compare_assumptions=False), Recorder()
    effects = fit(data, estimator, covariates=["x", "kind", "site", "day"], sites=["site"], learner=learner)
    encoder, rows = effects.stages[0].encoder, np.array([35, 70, 599, 5])
    table = Table(data.iloc[rows].assign(day=lambda d: d.day.dt.strftime("%Y-%m-%d")))
    np.testing.assert_array_equal(encoder.features(table).matrix, encoder.fitted.matrix[rows])
    with pytest.raises(tk.DataError, match="'site' has the level 7"):
        effects.predict(data.assign(site=7))
    with pytest.raises(tk.DataError, match="'day' holds numbers, but held dates"):
        effects.predict(data.assign(day=2020))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.drop(columns="x"), "no column 'x'"),
        (lambda d: d.assign(kind=["p", "Q", "Q"]), "'kind' has the level 'Q' in 2 rows"),
        (lambda d: d.assign(kind=None), "'kind' has a gap"),
        (lambda d: d.assign(x=[0, np.nan, 1]), "'x' has a gap in 1 row"),
        (lambda d: d.assign(x=np.inf), "infinite"),
        (lambda d: d.assign(x="high"), "'x' holds text, but held numbers"),
    ],
)
def test_new_rows_that_cannot_be_encoded(linear, change, message):
    with pytest.raises(tk.DataError, match=message):
        linear.predict(change(varying(3)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": glms()}, "`folds` must be above 1"),
        ({"mediators": ["time"]}, "no mediators"),
        ({"level": 0}, "cannot be the reference"),
        ({"treatment": "effect"}, "one treatment with levels"),
        ({"learner": KNeighborsRegressor(), "weights": "time"}, "cannot take row weights"),
        ({"learner": {"name": "glm", "formula": "a * w"}}, "'a', which is not a covariate"),
    ],
)
def test_fit_effects_refuses(options, message):
    with pytest.raises(tk.TmlekitError, match=message):
        fit(varying().assign(time=lambda d: np.exp(d.y), status=lambda d: d.index % 2), **options)
