"""Intervals when events, clusters or the rows of a subgroup are few."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import tmlekit as tk
from tables import RHC, ROLES, Recorder, confounded, glms, needs_rhc

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")
ARMS = {"outcome": "y", "treatment": "a", "covariates": []}
GLMS = glms(variance="finite_sample")


def rare(seed):
    """No effect, and the treated rows with the most weight have the most risk."""
    rng = np.random.default_rng(seed)
    w = rng.normal(size=1000)
    return pd.DataFrame({"w": w, "a": rng.binomial(1, expit(w - 1.5)), "y": rng.binomial(1, expit(-4 - 0.6 * w))})


def counts(treated, untreated):
    """Each arm as (events, rows)."""
    y = [np.arange(rows) < events for events, rows in (treated, untreated)]
    return pd.DataFrame({"a": np.repeat([1, 0], list(map(len, y))), "y": np.concatenate(y).astype(int)})


def test_a_rare_outcome_is_covered():
    found = [GLMS.fit(rare(seed), **ROLES, checks=False)["ate"] for seed in range(300)]
    assert 0.92 <= np.mean([each.ci[0] <= 0 <= each.ci[1] for each in found]) <= 0.99


@pytest.mark.parametrize("seed", range(4))
def test_a_nearly_certain_outcome_mirrors_a_rare_one(seed):
    data = rare(seed)
    seldom, mostly = (GLMS.fit(table, **ROLES)["ate"] for table in (data, data.assign(y=1 - data["y"])))
    assert_allclose(mostly.ci, -np.array(seldom.ci)[::-1], atol=1e-5)


def test_another_estimand_leaves_a_rare_outcomes_interval_alone():
    alone, beside = (GLMS.fit(rare(1), **ROLES, estimands=wanted)["ate"] for wanted in (["ate"], ["ate", "att"]))
    assert_allclose(alone.ci, beside.ci, rtol=1e-9)


def test_few_events_get_newcombes_interval_as_a_column_and_as_a_time(tmp_path):
    data = counts((3, 200), (12, 300))
    result = tk.TMLE().fit(data, **ARMS)
    one, other = (stats.binomtest(*arm).proportion_ci(method="wilson") for arm in ((3, 200), (12, 300)))
    margins = -np.hypot(0.015 - one.low, other.high - 0.04), np.hypot(one.high - 0.015, 0.04 - other.low)
    assert_allclose(result["ate"].ci, np.add(-0.025, margins), atol=4e-4)  # the t distribution is a little wider
    timed = tk.TMLE().fit(data.assign(t=2 - data["y"]), **ARMS | {"outcome": tk.TimeToEvent("t", "y", [1])})
    assert_allclose(timed["ate"].ci, result["ate"].ci, atol=1e-6)
    result.save(tmp_path / "rare.tmle")
    assert tk.load(tmp_path / "rare.tmle")["ate"] == result["ate"]


def test_a_common_outcome_has_a_symmetric_interval():
    found = GLMS.fit(confounded(300, binary=True), **ROLES)["ate"]
    assert np.mean(found.ci) == pytest.approx(found.estimate, abs=1e-12)


@pytest.mark.parametrize("events", [0, 60])
@pytest.mark.parametrize(
    "variance",
    [
        "robust",
        {"name": "bootstrap", "draws": 20},
        {"name": "targeted_bootstrap", "draws": 20},
        {"name": "targeted_bootstrap", "draws": 20, "interval": "percentile"},
    ],
)
def test_an_arm_whose_risk_is_0_or_1_reaches_the_rule_of_three(variance, events):
    estimands = {"treated": tk.Mean(tk.Static(1)), "ate": "ate"}
    result = glms(variance=variance).fit(counts((events, 60), (20, 60)), **ARMS, estimands=estimands)
    assert_allclose(result["treated"].ci, (0, 0.05) if events == 0 else (0.95, 1), atol=1e-3)
    (untreated,) = result.means.values()
    assert result["ate"].std_error == pytest.approx(np.hypot(untreated.std_error, result["treated"].std_error))


def test_one_heavy_cluster_leaves_an_interval_that_covers_and_is_not_wide():
    found = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        site = np.repeat(np.arange(30), np.ceil(rng.lognormal(2, 1.3, 30)).astype(int))
        data = {"site": site, "a": site % 2, "y": rng.normal(size=30)[site] + rng.normal(size=len(site))}
        found.append(GLMS.fit(data, **ARMS, cluster="site", checks=False)["ate"])
    errors, margins = np.array([(each.estimate, each.ci[1] - each.estimate) for each in found]).T
    assert np.mean(np.abs(errors) <= margins) >= 0.92
    assert margins.mean() <= 1.3 * 1.96 * np.sqrt(np.mean(errors**2))


def test_an_arm_of_three_clusters_has_two_degrees_of_freedom():
    site = np.repeat(np.arange(20), [200, *[5] * 19])
    data = {"site": site, "a": site < 3, "y": np.random.default_rng(0).normal(size=len(site))}
    assert GLMS.fit(data, **ARMS, cluster="site")["ate"].degrees_of_freedom == 2


@needs_rhc
def test_a_two_stage_survey_of_schools():
    data = pd.read_csv(RHC / "apiclus2.csv.gz")
    roles = {"outcome": "api00", "treatment": "awards", "weights": "pw", "cluster": "dnum"}
    low, high = tk.TMLE().fit(data, covariates=list(data.columns.difference(list(roles.values()))), **roles)["ate"].ci
    # R's svyglm gives 32 to 147, with a variance that is too small for so few heavy clusters.
    assert low < 32 and high > 147 and high - low < 3 * (147 - 32)
    assert tk.TMLE().fit(data, covariates=[], **roles)["ate"].estimate == pytest.approx(165.2, abs=0.05)


@pytest.mark.parametrize("seed", [0, 1])
def test_without_covariates_the_estimate_is_the_difference_of_the_weighted_means(seed):
    data = confounded(90).assign(weight=lambda table: np.exp(table["x"]), site=np.arange(90) % 15)
    data.loc[::9, "y"] = np.nan
    means = [np.average(arm["y"], weights=arm["weight"]) for _, arm in data.dropna().groupby("a")]
    result = tk.TMLE(seed=seed).fit(data, **ARMS, weights="weight", cluster="site")
    assert result["ate"].estimate == pytest.approx(means[1] - means[0], abs=1e-6)
    assert "not cross-fitted" in " ".join(str(result).split())


def test_folds_that_are_asked_for_are_used_without_covariates():
    assert glms(folds=3).fit(confounded(90), **ARMS).nuisance.fits[0].predictions.folds.max() == 2


def test_effects_by_row_are_held_out_even_without_covariates():
    assert np.ptp(glms(folds="auto").fit_effects(confounded(90), **ARMS, learner="glm").held_out) > 0.01


@pytest.mark.parametrize("estimand", ["ate", "rr"])
def test_a_subgroup_of_three_rows_is_left_out_of_the_test_by_name(estimand):
    data = confounded(403, binary=True).assign(group=["p", "q"] * 200 + ["tiny"] * 3)
    data.loc[400:, ["a", "y"]] = [[1, 1], [0, 0], [0, 0]]
    wanted = {"effect": tk.Subgroups("group", estimand)}
    result = GLMS.fit(data, **ROLES | {"covariates": ["w", "group"]}, estimands=wanted)
    test, kept = result.heterogeneity("effect"), ["effect[group=p]", "effect[group=q]"]
    assert (test.left_out, test.degrees_of_freedom) == (("effect[group=tiny]",), 1)
    first, second = (np.log(result[at].estimate) if estimand == "rr" else result[at].estimate for at in kept)
    variance = np.array([1, -1]) @ result.covariance().loc[kept, kept] @ [1, -1]
    assert test.p_value == pytest.approx(2 * stats.norm.sf(abs(first - second) / np.sqrt(variance)), abs=0.01)
    assert "too few rows or events: effect[group=tiny]." in " ".join(str(result).split())
    assert not result["effect[group=tiny]"].std_error > 1


def test_too_many_horizons_for_the_rows_are_refused_before_any_fit():
    rng, learner = np.random.default_rng(0), Recorder()
    data = {"w": rng.random(70_000), "a": np.arange(70_000) % 2, "t": rng.exponential(size=70_000)}
    outcome = tk.TimeToEvent("t", "ended", list(np.linspace(0.01, 2, 500)))
    with pytest.raises(tk.OptionError, match=r"too large: 1,000 means of 70,000 rows.*fewer `horizons`"):
        glms(propensity_learner=learner).fit(data | {"ended": data["t"] < 3}, **ROLES | {"outcome": outcome})
    assert not learner.calls
