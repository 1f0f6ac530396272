"""Marginal structural models, against the policies' own means and an independent fit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import tmlekit as tk
import tmlekit_simulations as sim
from tables import binary_table
from tmlekit.testing import check_influence
from tmlekit.testing.estimands import TWO_STEPS

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")

GLM = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
LINKS = ["identity", "log", "logit"]
ARMS = [tk.Static(0), tk.Static(1)]
SCENARIO = sim.get_scenario("months_of_treatment")
VISITS = {key: value for key, value in SCENARIO.roles.items() if key != "estimands"}


def test_a_table_by_hand():
    table = pd.DataFrame({"a": np.repeat([0, 1, 2], 20), "y": np.concatenate([np.arange(20) < k for k in (2, 4, 12)])})
    arms, dose = [tk.Static(level) for level in range(3)], {"dose": [0, 1, 2]}
    models = {"equal": tk.MSM("dose", arms, dose), "weighted": tk.MSM("dose", arms, dose, weights=[2, 1, 1])}
    result = GLM.replace(variance="influence").fit(table, outcome="y", treatment="a", covariates=[], estimands=models)
    assert result.to_frame()["estimate"].tolist() == pytest.approx([0.05, 0.25, 0.8 / 11, 2.6 / 11])
    assert result["equal[dose]"].std_error ** 2 == pytest.approx((0.09 + 0.24) / 20 / 4 * 60 / 59)
    assert result.working_model("equal")["fitted"].tolist() == pytest.approx([0.05, 0.3, 0.55])
    assert result.heterogeneity("equal").degrees_of_freedom == 1


@pytest.mark.parametrize("link", LINKS)
def test_influence_values_are_the_derivative(link):
    policies = [tk.Static([0, 0]), tk.Static([1, 0]), tk.Static([1, 1])]
    model = tk.MSM("months", policies, {"months": [0, 1, 2]}, link=link, weights=[1, 2, 3])
    check_influence(model, binary_table(["a", "l", "a2", "y"]), **TWO_STEPS)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000), origin=st.sampled_from([0, 2020]))
def test_the_fit_is_scikit_learns_even_with_a_risk_of_zero(seed, origin):
    rng = np.random.default_rng(seed)
    x, means, weights = rng.normal(size=(8, 2)), np.r_[0, rng.uniform(0.01, 0.9, 7)], rng.uniform(1, 3, 8)
    terms = tuple(map(tuple, np.column_stack([np.ones(8), x + origin])))
    theirs = {
        "log": PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(x, means, weights),
        "logit": LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12).fit(
            np.vstack([x, x]), np.repeat([1, 0], 8), np.r_[weights * means, weights * (1 - means)]
        ),
    }
    for link, fitted in theirs.items():
        ours = tk.ScoreEquation(link, terms, tuple(weights)).solve(means)[0]
        assert ours[1:] == pytest.approx(fitted.coef_.ravel(), abs=1e-5)


def test_a_saturated_model_is_the_policy_means():
    models = {link: tk.MSM("policy * C(horizon)", ARMS, link=link) for link in LINKS}
    result = GLM.fit(SCENARIO.draw(600), **VISITS, estimands=models)
    means = np.concatenate([result.curve(f"mean[{arm}]")["estimate"] for arm in (0, 1)])
    for link in LINKS:
        assert result.working_model(link)["fitted"].to_numpy() == pytest.approx(means)


def test_a_time_to_an_event_with_weights_clusters_and_gaps(tmp_path):
    scenario = sim.get_scenario("informative_loss")
    table = scenario.draw(400).assign(k=np.linspace(1, 2, 400), c=np.arange(400) // 4)
    table.loc[:5, scenario.roles["covariates"][0]] = np.nan
    estimands = {"each": tk.MSM("policy", ARMS, link="logit"), "all": tk.MSM("policy + horizon", ARMS), "or": "or"}
    outcome = scenario.analysis.outcome
    outcome = tk.TimeToEvent(outcome.time, outcome.status, horizons=[1, 2, 3])
    result = GLM.fit(table, **scenario.roles | {"outcome": outcome, "estimands": estimands}, weights="k", cluster="c")
    slopes, ratios = result.curve("each[policy[T.1]]"), result.curve("or")
    assert np.exp(slopes["estimate"]).tolist() == pytest.approx(ratios["estimate"].tolist())
    assert slopes["std_error"].tolist() == pytest.approx(ratios["std_error"].tolist())
    differences = result.curve("mean[1]")["estimate"] - result.curve("mean[0]")["estimate"]
    assert result["all[policy[T.1]]"].estimate == pytest.approx(differences.mean())
    result.save(tmp_path / "saved.tmle")
    again = tk.load(tmp_path / "saved.tmle").retarget()
    pd.testing.assert_frame_equal(again.working_model("all"), result.working_model("all"))


@pytest.mark.parametrize("link", ["logistic", "identity"])
def test_early_risks_of_zero_spoil_only_the_coefficients_that_rest_on_them(link):
    table = SCENARIO.draw(600).query("y1 == 0")
    models = {
        "free": tk.MSM("policy + C(horizon)", ARMS, link="logit"),
        "later": tk.MSM("policy + C(horizon)", ARMS, link="logit", horizons=[2, 3]),
        "line": tk.MSM("policy + horizon", ARMS, link="log"),
    }
    result = GLM.replace(link=link).fit(table, **VISITS, estimands=models)
    free, later = result["free[policy[T.1]]"], result["later[policy[T.1]]"]
    assert (free.estimate, free.std_error) == pytest.approx((later.estimate, later.std_error), rel=1e-5)
    assert np.isnan(result["free[Intercept]"].estimate)
    assert any("No interval is given for 'free[Intercept]" in text for text in result.warnings)
    assert np.isfinite(result["line[horizon]"].ci).all()
    assert result.heterogeneity("free").degrees_of_freedom == 1
    assert result.heterogeneity("free").p_value == pytest.approx(result.heterogeneity("later").p_value, rel=1e-3)
    assert "marginal structural model “free”" in " ".join(str(result).split())


def test_within_subgroups():
    table = binary_table(["a", "y"])
    estimands = {"model": tk.Subgroups("x1", tk.MSM("policy", ARMS, link="logit"))}
    result = GLM.fit(table, outcome="y", treatment="a", covariates=["x1"], estimands=estimands)
    untreated, treated = (logit(result[f"mean[{arm} | x1=2]"].estimate) for arm in (0, 1))
    assert result["model[policy[T.1]][x1=2]"].estimate == pytest.approx(treated - untreated)
    assert expit(result["model[Intercept][x1=2]"].estimate) == pytest.approx(expit(untreated))
    test = result.heterogeneity("model[policy[T.1]]")
    assert test.degrees_of_freedom + len(test.left_out) == 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tk.MSM("month", ARMS, {"months": [0, 1]}), "Did you mean 'months'"),
        (lambda: tk.MSM("months", ARMS, {"months": [0]}), "2 policies, but 1 values"),
        (lambda: tk.MSM("months", ARMS, {"months": [0, np.nan]}), "finite numbers"),
        (lambda: tk.MSM("months", ARMS, {"months": [[0, 0], [1, 2]]}), "spans 1 horizons"),
        (lambda: tk.MSM("policy + months", ARMS, {"months": [0, 1]}), "follows from the terms before it"),
        (lambda: tk.MSM("policy", ARMS, link="probit"), "'identity', 'log' or 'logit'"),
        (lambda: tk.MSM("policy", ARMS, link="logit"), r"needs an outcome in \[0, 1\]"),
        (lambda: tk.MSM("policy", ARMS, weights=[1, 0]), "above 0"),
        (lambda: tk.MSM("policy", ARMS, horizons=[7]), "increasing list of the analysis's"),
        (lambda: tk.MSM("policy", ["ate", "att"], link="log"), "not for differences"),
        (lambda: tk.MSM("policy", [0, 1]), "is not an estimand"),
    ],
)
def test_refusals(make, message):
    table = binary_table(["a", "y"])
    with pytest.raises(tk.TmlekitError, match=message):
        GLM.fit(table.assign(y=table.y + table.x1), outcome="y", treatment="a", covariates=[], estimands={"it": make()})
