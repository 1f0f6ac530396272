"""What a study runs and records."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import tmlekit as tk
import tmlekit_simulations as sim

GLM = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)


def run(estimators, scenario="binary", **options):
    options = {"sizes": [200], "replicates": 6} | options
    return sim.Study(scenarios=[scenario], estimators=estimators, **options).run(n_jobs=1, progress=False)


def test_rows_do_not_depend_on_order_or_on_additions():
    few = run({"tmle": GLM}).replicates
    more = sim.Study(
        scenarios=["continuous", "binary"], estimators={"ipw": "ipw", "tmle": GLM}, sizes=[100, 200], replicates=9
    ).run(n_jobs=1)
    same = more.replicates.query("scenario == 'binary' and size == 200 and estimator == 'tmle' and replicate < 6")
    pd.testing.assert_frame_equal(same.reset_index(drop=True), few, check_exact=True)
    assert few["estimate"].is_unique
    assert not set(few["estimate"]) & set(run({"tmle": GLM}, seed=1).replicates["estimate"])


def test_a_replicate_can_be_drawn_again():
    runs = run({"tmle": GLM}, seed=3)
    again = GLM.fit(runs.study.draw("binary", 200, 4), **runs.study.scenarios[0].roles)
    assert again["ate"].estimate == pytest.approx(runs.replicates["estimate"][4], abs=1e-12)


def test_baselines_match_their_textbook_formulas():
    runs = run({name: name for name in ("unadjusted", "g_computation", "ipw", "aipw")}, "continuous", replicates=1)
    t = runs.study.draw("continuous", 200, 0)
    w = sm.add_constant(t[["w1", "w2", "w3"]])
    g, outcome = sm.Logit(t.a, w).fit(disp=0).predict(w), sm.OLS(t.y, w.assign(a=t.a)).fit()
    q1, q0 = outcome.predict(w.assign(a=1)), outcome.predict(w.assign(a=0))
    h1, h0 = t.a / g, (1 - t.a) / (1 - g)
    scores = q1 - q0 + h1 * (t.y - q1) - h0 * (t.y - q0)
    m1, m0 = np.average(t.y, weights=h1), np.average(t.y, weights=h0)
    crude = sm.OLS(t.y, sm.add_constant(t.a)).fit(cov_type="HC0")
    expected = [
        (crude.params["a"], crude.bse["a"] * (200 / 199) ** 0.5),
        ((q1 - q0).mean(), np.nan),
        (m1 - m0, (h1 / h1.mean() * (t.y - m1) - h0 / h0.mean() * (t.y - m0)).sem()),
        (scores.mean(), scores.sem()),
    ]
    np.testing.assert_allclose(runs.replicates[["estimate", "std_error"]], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("scenario", "estimand"), [("competing_risks", "ate"), ("missing_outcome", "att"), ("feedback", "stochastic")]
)
def test_baselines_are_consistent_beyond_the_simple_case(scenario, estimand):
    estimators = {name: sim.WithModels(name, outcome="wrong") for name in ("ipw", "aipw")}
    rows = run(estimators, scenario, sizes=[50_000], replicates=1, estimands=[estimand]).replicates
    assert ((rows["estimate"] - rows["truth"]).abs() < 4 * rows["std_error"]).all()


def test_estimators_with_the_same_models_share_their_fits():
    fits = []

    class Counted:
        def fit(self, task):
            fits.append(task.kind)
            return tk.resolve("outcome_learner", "glm").fit(task)

    tmle = GLM.replace(outcome_learner=Counted())
    run({"a": tmle, "b": tmle.replace(link="identity"), "c": sim.AIPW(tmle), "d": sim.IPW(tmle)})
    assert len(fits) == 6


def test_one_form_that_refuses_an_estimand_fails_alone():
    with pytest.warns(tk.TmlekitWarning, match="'single' failed in every replicate"):
        runs = run({"single": GLM.replace(fluctuation="single"), "weighted": GLM}, estimands=["rr"])
    assert runs.performance()["failures"].tolist() == [6, 0]


def test_failures_and_warnings_are_rows():
    def fragile(data):
        if data["y"][0]:
            raise ZeroDivisionError("no luck")
        warnings.warn("careful", stacklevel=1)
        return {"ate": 0.0 if data["y"][1] else np.inf}

    runs = run({"fragile": fragile}, replicates=20)
    starts = np.array([runs.study.draw("binary", 200, index)["y"][:2] for index in range(20)]) == 1
    rows = runs.replicates
    assert rows["replicate"].tolist() == list(range(20))
    assert ((rows["error"] == "ZeroDivisionError: no luck") == starts[:, 0]).all()
    assert ((rows["warning"] == "UserWarning: careful") == ~starts[:, 0]).all()
    assert runs.performance()["failures"].item() == (starts[:, 0] | ~starts[:, 1]).sum()
    assert runs.problems().query("kind == 'warning'")["count"].item() == (~starts[:, 0]).sum()


def test_a_user_estimator_cannot_change_what_others_see():
    def vandal(data, covariates):
        data["y"] = 0
        covariates.clear()
        return {"ate": 0}

    rows = run({"vandal": vandal, "object": type("Mine", (), {"fit": GLM.fit})(), "tmle": GLM}).replicates
    alone = run({"tmle": GLM}).replicates["estimate"].tolist()
    assert rows["estimate"][6:].tolist() == pytest.approx(alone * 2, abs=1e-12)


def test_each_way_to_return_an_estimate():
    answers = {"bare": 2.0, "pair": (2.0, 0.5), "whole": (2.0, 0.5, 1.0, 9.0)}
    estimators = {name: lambda data, answer=answer: {"rr": answer} for name, answer in answers.items()}
    rows = run(estimators, estimands=["rr"], replicates=1).replicates
    np.testing.assert_allclose(rows["ci_upper"], [np.nan, 2 * np.exp(0.5 * 1.959964), 9], rtol=1e-6)


def test_a_scenario_may_have_its_own_sizes():
    assert set(run({"tmle": GLM}, {"name": "binary", "sizes": [70, 90]}).replicates["size"]) == {70, 90}


def test_a_sampler_with_its_own_randomness_is_refused():
    binary = sim.get_scenario("binary")
    with pytest.raises(tk.TmlekitError, match="two different tables"):
        run({"tmle": GLM}, binary.replace(sample=lambda n, rng: binary.sample(n, np.random.default_rng())))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scenarios": ["binary", "binary"]}, "its own name"),
        ({"sizes": None}, "`sizes` is needed"),
        ({"replicates": 0}, "replicates"),
        ({"estimands": ["rmst"]}, "no truth for 'rmst'"),
        ({"estimators": {"e": "aipww"}}, "Did you mean 'aipw'"),
        ({"estimators": {"e": tk.TMLE}}, "Pass an instance"),
        ({"estimators": {"e": lambda data, tuning: {}}}, "'tuning'"),
    ],
)
def test_bad_studies_are_refused_before_they_run(options, message):
    with pytest.raises(tk.TmlekitError, match=message):
        sim.Study(**{"scenarios": ["binary"], "estimators": {"tmle": GLM}, "sizes": [100]} | options)
