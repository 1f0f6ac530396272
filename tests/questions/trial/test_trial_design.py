"""``tk.Trial`` against textbook tests and R's RobinCar2, and what it chooses, says and refuses."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tmlekit as tk
import tmlekit_simulations as sim
from tables import REFERENCE
from tmlekit_simulations.randomising import Randomiser

ROLES = {"outcome": "y", "treatment": "a", "covariates": ["w1", "w2"]}
CRUDE = ROLES | {"covariates": []}
BY_CENTRE = tk.Trial(strata=["centre"])
# From RobinCar2 0.2.3 under pb(centre): the estimate and standard error of the arms high and low, against control.
SCORE = [(0.58689623817, 0.10652957623), (0.47742379183, 0.094629643664)]
EVENT = [(-0.063928013628, 0.042684399385), (-0.073865936926, 0.042098803463)]
CRUDE_SCORE = [(0.40391666667, 0.17414251453), (0.33277666667, 0.15882814989)]


@pytest.fixture(scope="module")
def table():
    return sim.get_scenario("curved_trial").sample(400, np.random.default_rng(0))


def fit(data, estimator=None, **roles):
    return (estimator or tk.TMLE()).fit(data, **{**ROLES, "design": BY_CENTRE, **roles})


def assert_matches(found, expected):
    for arm, (estimate, std_error) in zip(("high", "low"), expected, strict=True):
        assert found[f"ate[{arm} vs control]"].estimate == pytest.approx(estimate, abs=0.1 * std_error)
        assert found[f"ate[{arm} vs control]"].std_error == pytest.approx(std_error, rel=0.04)


def test_glms_match_robincar():
    data = pd.read_csv(REFERENCE / "trial.csv")
    roles = {"treatment": "arm", "covariates": ["x1", "x2"], "reference": "control"}
    score = fit(
        data, tk.TMLE(outcome_learner={"name": "glm", "interactions": "treatment"}, folds=1), outcome="score", **roles
    )
    assert_matches(score, SCORE)
    assert_matches(score.unadjusted, CRUDE_SCORE)
    assert_matches(fit(data, tk.TMLE(outcome_learner="glm", folds=1), outcome="event", **roles), EVENT)


@pytest.mark.parametrize("chances", [None, 0.3])
def test_without_covariates_it_is_welchs_test(table, chances):
    data = table[:60].assign(a=np.arange(60) % 4 == 0)
    found = tk.TMLE().fit(data, **CRUDE, design=tk.Trial(chances=chances))["ate"]
    welch = stats.ttest_ind(data.y[data.a], data.y[~data.a], equal_var=False)
    assert (*found.ci, found.p_value) == pytest.approx((*welch.confidence_interval(), welch.pvalue))


def test_pairs_of_equal_clusters_give_the_paired_t_test(table):
    clinic = np.arange(400) // 20
    data = table.assign(clinic=clinic, pair=clinic // 2, a=clinic % 2)
    found = tk.TMLE().fit(data, **CRUDE, cluster="clinic", design=tk.Trial(strata=["pair"]))["ate"]
    means = data.groupby("clinic").y.mean().to_numpy()
    assert found.ci == pytest.approx(tuple(stats.ttest_rel(means[1::2], means[::2]).confidence_interval()))


def test_minimisation_is_credited_for_each_factor(table):
    data = table.assign(sex=table.w5 > 0, y=table.w8 + 3 * (table.w5 > 0) + 2 * table.centre)
    design = tk.Trial(strata=["centre", "sex"], minimisation=True)
    data["a"] = Randomiser.of(design, data, 0.5)(np.random.default_rng(0))[0]
    found = tk.TMLE().fit(data, **CRUDE, design=design)
    # The noise alone has a standard error of 0.1; a t test would give 0.29.
    assert found["ate"].std_error == pytest.approx(0.1, rel=0.1)
    assert found.unadjusted["ate"].std_error == pytest.approx(0.1, rel=0.25)


def test_curved_covariates_halve_ancovas_variance(table):
    covariates = [f"w{number}" for number in range(1, 9)]
    ancova = fit(table, tk.TMLE(outcome_learner="glm", folds=1), covariates=covariates)["ate"]
    assert fit(table, covariates=covariates)["ate"].std_error ** 2 < 0.5 * ancova.std_error**2


def test_neither_the_seed_nor_the_order_of_rows_moves_the_answer(table):
    data = table.assign(w1=table.w1.mask(table.w5 > 1), y=table.y.mask(table.w2 + table.w6 > 1.5))
    result, other = fit(data), fit(data.sample(frac=1, random_state=0), tk.TMLE(seed=1))
    assert result["ate"].ci == pytest.approx(other["ate"].ci)
    assert not result.nuisance.sample.imputed and result.alternative is None


def test_a_known_propensity_gets_the_same_answer(table):
    known = tk.TMLE(propensity_learner={"name": "known", "propensity": 0.5})
    assert known.fit(table, **ROLES)["ate"].ci == pytest.approx(fit(table, design=tk.Trial())["ate"].ci)


def test_chances_that_differ_by_stratum_weight_both_estimates():
    rng = np.random.default_rng(0)
    centre = np.arange(2000) % 2
    data = pd.DataFrame({"centre": centre, "p": 0.25 + 0.5 * centre, "y": 5 * centre + rng.normal(size=2000)})
    data["a"] = np.arange(2000) // 2 % 4 < 4 * data.p
    stated = tk.TMLE().fit(data, **CRUDE, design=tk.Trial(strata=["centre"], chances="p"))
    assert abs(stated["ate"].estimate) < 0.15 and abs(stated.unadjusted["ate"].estimate) < 0.15
    with pytest.warns(tk.TmlekitWarning, match="shares differ between the strata"):
        tk.TMLE().fit(data, **CRUDE, design=BY_CENTRE)


@pytest.mark.parametrize("rows", [60, 400])
def test_arms_far_from_their_stated_chances_are_an_alarm(table, rows):
    with pytest.warns(tk.TmlekitWarning, match="chance") as caught:
        fit(table[:rows].assign(a=np.arange(rows) % 3 == 0), design=tk.Trial(chances=2 / 3))
    assert len(caught) == 1


def test_a_time_to_an_event_gains_too(table):
    times = np.random.default_rng(1).exponential(np.exp(-1.5 * table.w1))
    data = table.assign(time=np.minimum(times, 2 + table.w7), status=times < 2 + table.w7).query("time > 0")
    result = fit(data, outcome=tk.TimeToEvent("time", "status", [1]), estimands=["ate", "rmst"])
    for label, found in result.estimates.items():
        assert found.ci[0] < 0 < found.ci[1]
        assert found.std_error < 0.9 * result.unadjusted[label].std_error


def test_rules_and_conditional_effects_still_have_folds(table):
    result = fit(table[:200], estimands={"rule": tk.Learned()})
    effects = tk.TMLE().fit_effects(table[:200], **ROLES, design=BY_CENTRE, learner="glm")
    assert (
        result.nuisance.fits[0].predictions.folds.max() == effects.result.nuisance.fits[0].predictions.folds.max() == 9
    )


def test_the_report_is_written_for_a_trial_and_survives_saving(table, tmp_path):
    data = table.assign(w1=table.w1.mask(table.index < 40), y=table.y.mask(table.index % 10 == 0))
    result = fit(data)
    result.save(tmp_path / "trial.tmle")
    opened = tk.load(tmp_path / "trial.tmle")
    assert opened.unadjusted == result.unadjusted
    assert opened.retarget(link="identity")["ate"].std_error == pytest.approx(result["ate"].std_error, rel=0.01)
    by_arm = data.groupby("a").y.agg(["size", "count", "size"]).to_numpy().tolist()
    section = next(own for own in opened.sections if "trial" in own.title.lower())
    assert [list(row[1:]) for row in section.blocks[1].rows] == by_arm
    opened.report(tmp_path / "trial.html")
    text = (tmp_path / "trial.html").read_text() + repr(opened)
    extra = 400 * ((result.unadjusted["ate"].std_error / result["ate"].std_error) ** 2 - 1)
    assert f"about {extra:,.0f} more participants" in text and "ICH E9(R1)" in text
    assert not re.search("confound|E-value|>Balance", text, re.IGNORECASE)


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"strata": "centre"}, "is for a survey"),
        ({"cluster": "centre"}, "both the `cluster` and"),
        ({"mediators": ["w3"]}, "Mediators are not randomised"),
        ({"treatment": "w3"}, "needs arms"),
        ({"design": tk.Trial(strata=["w3"])}, "No level of 'w3' has more than one arm"),
        ({"design": tk.Trial(strata=["center"])}, "centre"),
        ({"design": tk.Trial(strata=["y"])}, "only one of these roles"),
    ],
)
def test_it_refuses(table, roles, message):
    with pytest.raises(tk.TmlekitError, match=message):
        fit(table, **roles)


def test_chances_are_never_ignored(table):
    with pytest.raises(tk.OptionError, match="not both"):
        fit(table, tk.TMLE(propensity_learner="glm"), design=tk.Trial(chances=0.5))
