"""Gaps in blocks, by design, over time and in rows of no weight, each against its truth or the complete table."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import tmlekit as tk

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")

GLM = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=2, imputations=5)
SIZE = 4000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def coin(log_odds, rng):
    return (rng.random(len(log_odds)) < expit(log_odds)) * 1.0


def confounded_by(risk, rng, **covariates):
    """The effect is 1."""
    a = coin(0.7 * (risk - risk.mean()), rng)
    return pd.DataFrame({**covariates, "a": a, "y": a + 1.5 * risk + rng.standard_normal(len(a))})


def blanked(data, names, share, rng):
    gaps = rng.random(len(data)) < share
    return data.assign(**{name: data[name].mask(gaps) for name in names})


def fit(data, estimator=GLM, **roles):
    covariates = list(data.columns.difference(["a", "y"]))
    return estimator.fit(data, **{"outcome": "y", "treatment": "a", "covariates": covariates} | roles)


def assert_effect_of_one(result, within=0.12):
    assert abs(result["ate"].estimate - 1) < min(3 * result["ate"].std_error, within)


def indicators(rng):
    k = rng.integers(3, size=SIZE)
    return confounded_by(k, rng, **{f"k{level}": (k == level) * 1.0 for level in range(3)}), ["k0", "k1", "k2"]


def weight_and_bmi(rng):
    height, bmi = rng.normal(1.7, 0.09, SIZE), rng.normal(26, 4, SIZE)
    return confounded_by(bmi / 4, rng, height=height, weight=bmi * height**2, bmi=bmi), ["weight", "bmi"]


def two_readings(rng):
    first, second = rng.standard_normal(SIZE) + rng.standard_normal((2, SIZE)) / 7
    return confounded_by((first + second) / 2, rng, first=first, second=second), ["first", "second"]


@pytest.mark.parametrize(("together", "alone"), [(0.25, 0), (0.2, 0.05), (0, 0.4)])
@pytest.mark.parametrize("draw", [indicators, weight_and_bmi, two_readings])
def test_columns_that_determine_each_other(draw, together, alone, rng):
    complete, block = draw(rng)
    data = blanked(complete, block, together, rng)
    for name in block:
        data = blanked(data, [name], alone, rng)
    assert fit(data)["ate"].estimate == pytest.approx(fit(complete)["ate"].estimate, abs=0.06)


def test_a_block_under_the_defaults(rng):
    data, block = indicators(rng)
    assert_effect_of_one(fit(blanked(data[:1500], block, 0.25, rng), tk.TMLE()), within=0.17)


def smokers(rng, as_text=False):
    smoker, amount = rng.random(SIZE) < 0.4, rng.integers(1, 4 if as_text else 30, SIZE)
    cigarettes = pd.Series([f"grade {grade}" for grade in amount] if as_text else amount).where(smoker)
    return confounded_by(2 * smoker * amount / amount.mean(), rng, smoker=smoker * 1.0, cigarettes=cigarettes)


@pytest.mark.parametrize("as_text", [False, True])
def test_nothing_is_imputed_for_non_smokers(as_text, rng, tmp_path):
    data = smokers(rng, as_text)
    result = fit(data)
    by_hand = data.fillna({"cigarettes": "none" if as_text else 0})
    assert result["ate"].estimate == pytest.approx(fit(by_hand)["ate"].estimate, abs=1e-4)
    assert_effect_of_one(result)
    text = " ".join(str(result).split())
    assert f"Nothing was imputed for {(data['smoker'] == 0).sum():,} gaps in cigarettes" in text
    assert "values of smoker" in text and "it is biased" not in text and result.alternative is None
    result.save(tmp_path / "result.tmle")
    assert str(tk.load(tmp_path / "result.tmle")) == str(result)


@pytest.mark.parametrize("as_text", [False, True])
def test_an_imputed_smoker_decides_whether_there_is_an_amount(as_text, rng):
    data = blanked(blanked(smokers(rng, as_text), ["smoker"], 0.05, rng), ["cigarettes"], 0.15, rng)
    result = fit(data)
    assert_effect_of_one(result)
    for each in result.nuisance.fits:
        seen = each.design.features(0, with_treatment=False).frame
        is_marked = seen["cigarettes"] == "(missing)" if as_text else seen["cigarettes_missing"] == 1
        assert is_marked.equals((seen["smoker"] == 0) & data["cigarettes"].isna())


@pytest.mark.parametrize("sign", [1, -1])
def test_a_group_may_be_the_tail_of_a_number(sign, rng):
    age, score = rng.uniform(30, 75, SIZE), rng.standard_normal(SIZE)
    data = confounded_by((age > 50) * score, rng, age=sign * age, score=np.where(age > 50, score, np.nan))
    result = fit(data)
    assert [(gaps.count, gaps.by) for gaps in result.nuisance.sample.by_design] == [((age <= 50).sum(), ("age",))]
    assert_effect_of_one(result)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.floats(-3, 2), st.floats(0, 3))
def test_gaps_that_are_only_likelier_in_a_group_are_all_imputed(seed, intercept, slope):
    rng = np.random.default_rng(seed)
    x, z = rng.standard_normal((2, 600))
    data = confounded_by(x, rng, x=x, z=z, ward=[f"ward {code}" for code in rng.integers(15, size=600)])
    data = blanked(data, ["x"], expit(intercept + slope * z), rng)
    sample = fit(data, GLM.replace(imputations=2, compare_assumptions=False), checks=False).nuisance.sample
    assert (sample.imputed, sample.gaps) == ((("x", data["x"].isna().sum()),), ())


def test_a_covariate_that_one_arm_never_has_is_refused(rng):
    data, _ = two_readings(rng)
    with pytest.raises(tk.DataError, match="'first' is blank in every row whose 'a' is 0"):
        fit(data.assign(first=data["first"].where(data["a"] == 1)))


def two_visits(rng):
    x, noise, e = rng.standard_normal((3, SIZE))
    a1, l2 = coin(0.4 * x, rng), 0.4 * x + noise
    a2 = coin(l2, rng)
    return pd.DataFrame({"x": x, "a1": a1, "l2": l2, "a2": a2, "y": 0.5 * (a1 + a2) + 1.5 * l2 + e})


VISITS = {"covariates": ["x"], "treatment": ["a1", "a2"], "time_varying": [[], ["l2"]]}


def test_a_confounder_of_the_second_treatment_is_imputed(rng):
    complete = two_visits(rng)
    data = blanked(complete, ["l2"], 0.25, rng)
    with pytest.warns(tk.TmlekitWarning, match="why values of l2 are missing"):
        result = fit(data, tk.TMLE(), **VISITS)
    assert_effect_of_one(result, within=0.25)
    assert result["ate"].estimate == pytest.approx(fit(complete, tk.TMLE(), **VISITS)["ate"].estimate, abs=0.08)
    assert result.nuisance.imputations == 4 and result.alternative["ate"].estimate > result["ate"].estimate + 0.15
    marked = fit(data, GLM.replace(imputer={"name": "chained", "indicator": ["l2"]}), **VISITS)
    assert marked["ate"] == fit(data, **VISITS).alternative["ate"]


def test_what_follows_an_event_or_a_loss_is_no_gap(rng):
    data = two_visits(rng)
    data = data.assign(c1=coin(2 + data["x"], rng), y1=coin(data["x"] - 2, rng), y2=coin(data["y"] - 1, rng))
    at_risk = (data["c1"] == 1) & (data["y1"] == 0)
    data[["l2", "a2", "y2"]] = data[["l2", "a2", "y2"]].where(at_risk)
    roles = VISITS | {"outcome": ["y1", "y2"], "observed": ["c1", None]}
    complete = fit(data, **roles)
    assert complete.nuisance.imputations == 1 and complete.alternative is None
    data = blanked(data, ["l2"], 0.3, rng)
    result = fit(data, **roles)
    assert result.nuisance.sample.imputed == (("l2", data["l2"][at_risk].isna().sum()),)
    assert result["ate"].estimate == pytest.approx(complete["ate"].estimate, abs=0.012)
    assert fit(data.assign(l2=data["l2"].where(at_risk, 999)), **roles)["ate"] == result["ate"]


def test_a_test_that_only_the_treated_get_is_blank_by_design(rng):
    data = two_visits(rng)
    sample = fit(data.assign(l2=data["l2"].where(data["a1"] == 1)), **VISITS).nuisance.sample
    assert not sample.imputed and sample.by_design[0].by == ("a1",)


@pytest.mark.parametrize("blank", [np.nan, "", None])
@pytest.mark.parametrize("imputer", ["chained", "indicator"])
@pytest.mark.parametrize("name", ["x", "l2"])
def test_a_covariate_that_is_blank_throughout_is_refused(name, imputer, blank, rng):
    with pytest.raises(tk.DataError, match=f"'{name}' is blank in every row.*leave it out"):
        fit(two_visits(rng).assign(**{name: blank}), GLM.replace(imputer=imputer), **VISITS)


def test_a_covariate_that_recurs_may_skip_a_visit(rng):
    data = two_visits(rng).assign(l1=np.nan)
    skipped = fit(data, **VISITS | {"time_varying": [["l1"], ["l2"]]})
    assert skipped["ate"].estimate == pytest.approx(fit(data, **VISITS)["ate"].estimate, abs=1e-5)


QUESTIONS = {
    "one treatment": {"covariates": ["x"], "treatment": "a1"},
    "two": VISITS,
    "mediator": {"covariates": ["x"], "treatment": "a1", "mediators": ["l2"]},
    "time": {"covariates": ["x"], "treatment": "a1", "outcome": tk.TimeToEvent("time", "a2", [1.0])},
}


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("lacking", [["a1"], ["l2", "time"], ["x", "a1", "l2", "a2", "y", "time"]])
def test_rows_of_no_weight_need_no_values(question, lacking, rng):
    unit = np.arange(800) // 20
    data = two_visits(rng)[:800].assign(time=rng.integers(1, 9, 800) / 4, unit=unit, stratum=unit % 4)
    data["weight"] = (rng.random(800) < 0.7) * (unit >= 8) * rng.uniform(1, 3, 800)
    inside = data["weight"] > 0
    roles = QUESTIONS[question] | {"weights": "weight", "cluster": "unit", "strata": "stratum"}
    estimator = GLM.replace(folds=1, link="identity", variance="influence")
    result = fit(data.assign(**{name: data[name].where(inside) for name in lacking}), estimator, **roles)
    assert result["ate"].ci == pytest.approx(fit(data, estimator, **roles)["ate"].ci, rel=1e-4)
    dropped = fit(data[inside], estimator, **roles)["ate"]
    assert result["ate"].estimate == pytest.approx(dropped.estimate, abs=2e-3)
    assert result["ate"].std_error != pytest.approx(dropped.std_error, rel=1e-4)
    assert result.nuisance.imputations == 1


def test_a_covariate_that_only_rows_of_no_weight_have_is_refused(rng):
    data = two_visits(rng).assign(weight=np.arange(SIZE) % 2)
    with pytest.raises(tk.DataError, match="'x' is blank in every row that is used"):
        fit(data.assign(x=data["x"].where(data["weight"] == 0)), **VISITS, weights="weight")


def test_a_rule_can_see_the_gaps_that_are_imputed(rng):
    x = rng.standard_normal(SIZE)
    data = blanked(confounded_by(x, rng, x=x), ["x"], 0.3, rng)

    def treat_gaps(history, step):
        return history["x"].isna().astype(int)

    policies = {"seen": tk.Dynamic(treat_gaps, sees_gaps=True), "filled": tk.Dynamic(treat_gaps), "none": tk.Static(0)}
    result = fit(data, estimands=policies)
    assert result["filled"].estimate == pytest.approx(result["none"].estimate)
    assert result["seen"].estimate - result["none"].estimate == pytest.approx(0.3, abs=0.06)


def test_an_imputed_treatment_keeps_the_variation_of_its_effect(rng):
    x, v, e = rng.standard_normal((3, 20_000))
    a, v = coin(0.6 * x, rng), (v > 0) * 1.0
    complete = pd.DataFrame({"x": x, "v": v, "a": a, "y": a * (1 + 2 * v) + x + e})
    estimator, wanted = GLM.replace(impute_treatment=True), {"by": tk.Projection("v")}
    expected, found = (
        fit(data, estimator, estimands=wanted) for data in (complete, blanked(complete, ["a"], 0.3, rng))
    )
    assert found["by[v]"].estimate == pytest.approx(expected["by[v]"].estimate, abs=0.035)


@pytest.mark.parametrize("rows", [8, 80, 160])
def test_a_site_that_is_often_blank(rows, rng):
    site = np.arange(SIZE) // rows
    complete = confounded_by(rng.standard_normal(SIZE)[site], rng, site=[f"site {code}" for code in site])
    result = fit(blanked(complete, ["site"], 0.35, rng), GLM.replace(folds=5))
    assert result["ate"].estimate == pytest.approx(fit(complete, GLM.replace(folds=5))["ate"].estimate, abs=0.08)
