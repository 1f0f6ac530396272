"""Projections, and subgroups by cut points and combinations."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import tmlekit as tk
import tmlekit_simulations as sim
from tables import ROLES, glms, saturated, t40
from tmlekit.testing import check_influence

PEOPLE = {"outcome": "y", "treatment": "a", "covariates": ["age", "sex", "x"]}


def people(n=600, seed=0):
    """The effect is 0.1 (age - 60), and 1 more for men."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"age": rng.integers(40, 81, n), "sex": rng.choice(["F", "M"], n), "x": rng.normal(size=n)})
    data["a"] = rng.binomial(1, expit(0.7 * data.x))
    return data.assign(y=data.x + data.a * (0.1 * (data.age - 60) + (data.sex == "M")) + rng.normal(size=n))


def project(data, formula, estimand="ate", estimator=None, **options):
    return (estimator or glms()).fit(data, **PEOPLE | options, estimands={"it": tk.Projection(formula, estimand)})


def test_the_hand_table():
    result = saturated().fit(t40(), **ROLES, estimands={"it": tk.Projection("w")})
    assert result["it[Intercept]"].estimate == pytest.approx(2 / 5 - 3 / 15)
    assert result["it[w]"].estimate == pytest.approx((12 / 15 - 2 / 5) - (2 / 5 - 3 / 15))
    assert result["it[w]"].std_error == pytest.approx(np.sqrt(2 * (0.24 / 5 + 0.16 / 15) * 40 / 39))
    assert result.heterogeneity("it").p_value == pytest.approx(result["it[w]"].p_value)


@pytest.mark.parametrize("estimand", ["ate", "att", "ato", tk.Static(1)])
@pytest.mark.parametrize("design", [{}, {"weights": "weight", "cluster": "ward"}])
def test_a_saturated_projection_is_the_subgroups(estimand, design):
    data = people().assign(weight=lambda d: 1 + d.age % 3, ward=lambda d: d.index // 6)
    data["y"] = data.y.mask(data.index % 7 == 0)
    estimands = {"fit": tk.Projection("sex", estimand), "by": tk.Subgroups("sex", estimand)}
    result = glms(folds=3, propensity_bound=0).fit(data, **PEOPLE, **design, estimands=estimands)
    for sex, row in result.projection("fit").iterrows():
        assert row.estimate == pytest.approx(result[f"by[sex={sex}]"].estimate, rel=1e-7)
        assert row.std_error == pytest.approx(result[f"by[sex={sex}]"].std_error, rel=1e-6)
    assert result.heterogeneity("fit").statistic == pytest.approx(result.heterogeneity("by").statistic, rel=1e-6)


@pytest.mark.parametrize("estimand", ["ate", "att", "ato"])
def test_influence_values_are_the_derivative(estimand):
    cells = np.array([(w, v, a, y) for w in (0, 1, 3) for v in (0, 1) for a in (0, 1) for y in (0, 1)])
    data = pd.DataFrame(cells.repeat(np.random.default_rng(0).integers(1, 4, len(cells)), axis=0), columns=[*"wvay"])
    check_influence(tk.Projection("w + v", estimand), data, outcome="y", treatment="a", covariates=["w", "v"])


def test_aipw_is_least_squares_on_the_pseudo_outcome():
    data = people()
    result = project(data, "age + sex", estimator=glms(method="aipw", propensity_bound=0))
    x = np.column_stack([np.ones(len(data)), data.age, data.sex == "M", data.x])
    g, outcome = sm.Logit(data.a, x).fit(disp=False).predict(), sm.OLS(data.y, np.column_stack([x, data.a])).fit()
    pseudo = outcome.params.iloc[-1] + (data.a - g) / (g * (1 - g)) * outcome.resid
    expected = sm.OLS(pseudo, x[:, :3]).fit(cov_type="HC0")
    found = result.to_frame()
    assert list(found.index) == ["it[Intercept]", "it[age]", "it[sex[T.M]]"]
    np.testing.assert_allclose(found.estimate, expected.params, rtol=1e-5)
    np.testing.assert_allclose(found.std_error, expected.bse * np.sqrt(600 / 599), rtol=1e-5)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(scale=st.sampled_from([1e-6, 0.3, 1e7]), shift=st.floats(-1e4, 1e4))
def test_units_change_only_the_coefficient_s_units(scale, shift):
    data, estimator = people(200), glms(variance="finite_sample")
    plain = project(data, "age + sex", estimator=estimator)
    moved = project(data.assign(age=(data.age + shift) * scale), "age + sex", estimator=estimator)
    assert not moved.warnings
    assert moved["it[age]"].estimate * scale == pytest.approx(plain["it[age]"].estimate, rel=1e-5)
    assert moved.heterogeneity("it").statistic == pytest.approx(plain.heterogeneity("it").statistic, rel=1e-4)


def test_a_spline_s_band_holds_the_truth_and_survives_saving(tmp_path):
    result = project(people(1500), "bs(age, df=4) + sex", estimator=glms(variance="finite_sample"))
    band, pointwise = result.projection("it", simultaneous=True), result.projection("it", "age")
    points = band.index.to_frame()
    truth = 0.1 * (points.age - 60) + (points.sex == "M")
    assert band.index.names == ["sex", "age"]
    assert ((band.ci_lower < truth) & (truth < band.ci_upper) & (band.ci_lower < pointwise.ci_lower)).all()
    assert result.heterogeneity("it").degrees_of_freedom == 5

    result.save(tmp_path / "it.tmle")
    loaded = tk.load(tmp_path / "it.tmle")
    pd.testing.assert_frame_equal(loaded.projection("it", simultaneous=True), band)
    assert len(loaded.plot_projection().collections) == 2
    assert [label.get_text() for label in loaded.plot_projection("it", "sex").get_yticklabels()] == ["F", "M"]
    assert "every coefficient of it but the intercept" in repr(loaded)


@pytest.mark.parametrize("cluster", [None, "ward"])
def test_the_default_variance_of_a_spline_is_the_jackknife_s(cluster):
    """Few controls have a large x, so plain influence values are far too small there."""
    data = people(400).assign(ward=lambda d: d.index // 4, y=lambda d: d.y - d.a * 0.1 * (d.age - 60))
    estimator = glms(link="identity", propensity_bound=0, variance={"name": "finite_sample", "remainder": 0})
    result = project(data, "cr(x, df=3, constraints='center')", estimator=estimator, cluster=cluster)
    tracks = result.inference.repeats[0].tracks[:2]
    terms, units = tracks[0].basis, data.ward if cluster else data.index

    def coefficients(kept):
        weights = [(t.stages[0].clever * t.stages[0].followed)[0] * kept for t in tracks]
        treated, control = (
            np.linalg.solve((terms.T * w) @ terms, terms.T @ (w * (data.y - t.initial[0][0])))
            for t, w in zip(tracks, weights, strict=True)
        )
        return treated - control

    left_out = np.array([coefficients(np.asarray(units != unit)) for unit in np.unique(units)])
    jackknife = np.sqrt((len(left_out) - 1) * left_out.var(axis=0))
    np.testing.assert_allclose(result.to_frame().std_error, jackknife, rtol=0.05)


def test_gaps_are_imputed_with_the_same_knots_or_counted():
    data = people().assign(age=lambda d: (d.age + d.x).mask((d.x > 0.5) & (d.index % 2 == 0)))
    result = project(data, "bs(age, df=4)", estimator=glms(imputations=2))
    first, second = (fit.plan.populations[0].basis[data.age.notna()] for fit in result.nuisance.fits)
    np.testing.assert_array_equal(first, second)
    with pytest.warns(tk.TmlekitWarning, match=f"{data.age.isna().sum()} rows have a gap in 'age'"):
        result = project(data, "age", estimator=glms(imputer="indicator", compare_assumptions=False))
    assert result["it[age]"].estimate == pytest.approx(0.1, abs=3 * result["it[age]"].std_error)


@pytest.mark.parametrize("estimand", ["ate", "rmst", tk.RestrictedMean(tk.Static(1))])
def test_a_time_to_an_event(estimand):
    data, rng = people(), np.random.default_rng(1)
    event, lost = (
        rng.exponential(np.exp(0.3 * data.x + 0.7 * data.a * (data.sex == "M"))),
        rng.exponential(3, len(data)),
    )
    data = data.assign(time=np.minimum(event, lost), status=(event < lost).astype(int))
    estimands = {"fit": tk.Projection("sex", estimand), "by": tk.Subgroups("sex", estimand)}
    follow_up = tk.TimeToEvent("time", "status", horizons=[0.5, 1])
    result = glms().fit(data, **PEOPLE | {"outcome": follow_up}, estimands=estimands)
    women, men = result.curve("by[sex=F]").estimate, result.curve("by[sex=M]").estimate
    np.testing.assert_allclose(result.curve("fit[Intercept]").estimate, women, rtol=1e-6)
    np.testing.assert_allclose(result.curve("fit[sex[T.M]]").estimate, men - women, rtol=1e-6)


def test_the_default_learners_find_the_scenario_s_coefficients():
    scenario = sim.get_scenario("effect_modification")
    result = tk.TMLE().fit(scenario.draw(1000), **scenario.roles)
    for label, truth in scenario.truth.items():
        assert result[label].estimate == pytest.approx(truth, abs=3 * result[label].std_error)


@pytest.mark.parametrize(
    ("formula", "estimand", "message"),
    [
        ("agee", "ate", "Did you mean 'age'"),
        ("a", "ate", "baseline covariates"),
        ("age + I(2 * age)", "ate", r"I\(2 \* age\) is constant, or follows"),
        ("0 + age", "ate", "removes the intercept"),
        ("age +", "ate", "cannot be read"),
        (["age"], "ate", "takes a formula"),
        ("C(age)", "ate", "the limit is 30"),
        ("log(x)", "ate", "infinite or undefined"),
        ("age", tk.Ratio(tk.Static(1), tk.Static(0)), "use tk.Subgroups"),
        ("age", tk.Projection("x"), "projected again"),
        ("I(age > 78)", "ate", "pure extrapolation"),
    ],
)
def test_a_projection_refuses(formula, estimand, message):
    with pytest.raises(tk.TmlekitError, match=message):
        project(people().assign(a=lambda d: d.a * (d.age <= 78)), formula, estimand)


def test_cuts_and_combinations_are_the_groups_made_by_hand():
    data = people().query("sex == 'M' or age < 65")
    data = data.assign(cell=(data.age >= 50).astype(int) + (data.age >= 65) + 3 * (data.sex == "M"))
    estimands = {"cut": tk.Subgroups(["sex", "age"], cuts={"age": [50, 65]}), "hand": tk.Subgroups("cell")}
    found = glms().fit(data, **PEOPLE | {"covariates": ["age", "sex", "cell"]}, estimands=estimands).to_frame()
    assert list(found.index[:5]) == [
        "cut[sex=F, age=under 50]",
        "cut[sex=F, age=50 to under 65]",
        "cut[sex=M, age=under 50]",
        "cut[sex=M, age=50 to under 65]",
        "cut[sex=M, age=65 and over]",
    ]
    np.testing.assert_allclose(found.estimate[:5], found.estimate[5:])


@pytest.mark.parametrize(
    ("by", "cuts", "message"),
    [
        ("age", [65, 50], "increasing numbers"),
        ("age", 3, "increasing numbers"),
        ("age", ["old"], "increasing numbers"),
        ("age", [200], "No row has age=200 and over"),
        ("sex", [1], "holds levels"),
        (["age", "sex"], [50], "say which is cut"),
        (["age", "sex"], {"agee": [50]}, "Did you mean 'age'"),
        ([], None, "2 to 50"),
    ],
)
def test_subgroups_refuse(by, cuts, message):
    with pytest.raises(tk.TmlekitError, match=message):
        glms().fit(people(), **PEOPLE, estimands={"it": tk.Subgroups(by, cuts=cuts)})
