"""The variance estimators, repeats and simultaneous intervals, against hand calculations."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import tmlekit as tk
from tables import MEANS, ROLES, CellMeans, confounded, glms, saturated, t40

BOTH = {**ROLES, "covariates": ["w", "x"]}


def test_finite_sample_variance_by_hand():
    data = t40()
    chance = np.where(data.w == data.a, 0.75, 0.25)
    cell = data.groupby(["w", "a"]).y.transform("mean")
    # Each arm's weights already sum to 40, so a row's leverage is its weight over 40.
    residual = (2 * data.a - 1) * (data.y - cell) / chance * (39 / 40) / (1 - 1 / chance / 40)
    influence = residual + np.where(data.w == 1, 0.4, 0.2) - 0.3
    spread = ((data.y - cell) ** 2 / chance**2).groupby(data.a).transform("sum") / (15 / 0.75**2 + 5 / 0.25**2)
    shares = spread / chance**2
    ate = saturated(variance="finite_sample").fit(data, **ROLES)["ate"]
    assert ate.std_error**2 == pytest.approx(influence.var() / 40)  # in one 0/1 covariate, every model is straight
    assert ate.degrees_of_freedom == pytest.approx(shares.sum() ** 2 / (shares**2).sum() - 1)
    assert ate.ci[1] - ate.estimate == pytest.approx(stats.t.ppf(0.975, ate.degrees_of_freedom) * ate.std_error)


@pytest.mark.parametrize("bend", [0.02, 0.1, 1.0])
def test_the_allowance_follows_the_confounding_beyond_straight_lines(bend):
    # With w spread evenly on -1, 0 and 1, the part of w^2 that is off its straight line is w^2 - 2/3.
    rng, w = np.random.default_rng(0), np.tile([-1.0, 0.0, 1.0], 300)
    chance = special.expit(2 * w**2 / 3 - 1)
    a = rng.binomial(1, chance)
    data = pd.DataFrame({"w": w, "a": a, "q": 3 * w + bend * w**2, "g": chance})
    data["y"] = rng.normal(data.q)
    estimator = tk.TMLE(
        outcome_learner={"name": "predictions", "columns": {0: "q", 1: "q"}},
        propensity_learner={"name": "known", "propensity": "g"},
        link="identity",
        folds=1,
    )
    result = estimator.fit(data, outcome="y", treatment="a", covariates=["w"])
    without = result.retarget(variance={"name": "finite_sample", "remainder": 0})
    curved = w**2 - 2 / 3
    confounding = np.sqrt(np.mean((bend * curved) ** 2) * np.mean((2 / 3 * curved * (1 - chance)) ** 2))
    shares, errors = a / chance / np.sum(a / chance), data.y - data.q
    variance = np.sum((shares * (errors - shares @ errors)) ** 2)
    factor = 1 + 2 * min(2 * confounding**2 / variance, 3) / 30
    assert (result["mean[1]"].std_error / without["mean[1]"].std_error) ** 2 == pytest.approx(factor)


def test_finite_sample_corrections_vanish_in_large_samples():
    result = glms().fit(confounded(200_000), **BOTH, estimands=["ate", "att"])
    corrected = result.retarget(variance="finite_sample")
    for label in result:
        assert corrected[label].ci == pytest.approx(result[label].ci, abs=0.02 * result[label].std_error)


@pytest.mark.parametrize("link", ["logistic", "identity"])
def test_an_arm_without_events_gets_the_rule_of_three(link):
    data = {"a": np.arange(2000) % 2, "y": np.isin(np.arange(2000), [0, 2, 4, 6])}
    with pytest.warns(tk.TmlekitWarning, match="have the same outcome"):
        result = glms(variance="finite_sample", link=link).fit(data, **{**ROLES, "covariates": []})
    assert result["mean[1]"].ci[1] == pytest.approx(3 / 1000, rel=0.05)
    # Fisher's exact test of 4 events against none gives p = 0.12.
    assert result["ate"].p_value > 0.05


def test_a_cluster_trial_gets_the_degrees_of_freedom_of_its_smaller_arm():
    data = confounded(600).assign(site=lambda d: d.index % 30, a=lambda d: (d.site < 3).astype(int))
    with pytest.warns(tk.TmlekitWarning, match="3 clusters"):
        result = glms(variance="finite_sample").fit(data, **{**ROLES, "covariates": []}, cluster="site")
    assert 2 <= result["ate"].degrees_of_freedom < 4


def test_robust_variance_counts_the_weights_that_the_sample_missed():
    # Where w = 1 the chance of treatment is known to be 0.01, and the one treated row there has no residual.
    data = pd.DataFrame({"w": [0] * 200 + [1] * 200, "a": [0, 1] * 100 + [1] + [0] * 199})
    data["y"] = np.where((data.w == 1) & (data.a == 1), 0.0, np.tile([1.0, 1.0, -1.0, -1.0], 100))
    data["chance"] = np.where(data.w == 1, 0.01, 0.5)
    estimator = saturated(propensity_learner={"name": "known", "propensity": "chance"}, link="identity")
    with pytest.warns(tk.PositivityWarning):
        usual = estimator.fit(data, **ROLES, estimands=MEANS)
        robust = usual.retarget(variance="robust")
    assert usual["always"].std_error ** 2 == pytest.approx(100 * 2**2 / 399 / 400)
    expected = (200 / 0.5 + 200 / 0.01) * 100 / 101
    assert robust["always"].std_error ** 2 == pytest.approx(expected / 400**2, rel=1e-3)


@pytest.mark.parametrize("name", ["bootstrap", "targeted_bootstrap"])
def test_bootstraps_match_resampling_clusters_by_hand(name):
    data = confounded(120).assign(site=lambda d: d.index % 30)
    estimator = glms(
        variance={"name": name, "draws": 20, "interval": "percentile"}, link="identity", propensity_bound=0
    )
    result = estimator.fit(data, **BOTH, cluster="site")
    rows = result.diagnostics.predictions
    estimates = []
    for draw in range(20):
        picks = np.random.default_rng([0, 1, draw]).integers(30, size=30)
        copies = np.concatenate([np.flatnonzero(data.site == site) for site in picks])
        if name == "bootstrap":
            estimates.append(estimator.replace(variance="influence").fit(data.iloc[copies], **BOTH)["ate"].estimate)
        else:
            arms = [rows[rows["mean"] == f"mean[{arm}]"].iloc[copies] for arm in (1, 0)]
            means = [r.initial.mean() + np.average(r.target - r.initial, weights=r.clever * r.followed) for r in arms]
            estimates.append(means[0] - means[1])
    assert result["ate"].std_error ** 2 == pytest.approx(np.var(estimates, ddof=1) * 30 / 29, rel=1e-5)
    assert result["ate"].ci == pytest.approx(np.quantile(estimates, [0.025, 0.975]), rel=1e-5)


def test_resamples_that_miss_a_rare_arm_are_failures():
    data = confounded(200).assign(a=lambda d: (d.index < 2).astype(int))
    with pytest.raises(tk.DataError, match="too sparse for a bootstrap"):
        glms(variance={"name": "targeted_bootstrap", "draws": 200}).fit(data, **BOTH)


def test_the_bootstrap_keeps_each_row_in_its_fold():
    trained_on = []

    class Recording(CellMeans):
        def fit(self, task):
            trained_on.append(task.features.rows)
            return super().fit(task)

    variance = {"name": "bootstrap", "draws": 20}
    result = saturated(outcome_learner=Recording(), folds=3, variance=variance).fit(pd.concat([t40()] * 3), **ROLES)
    folds = result.diagnostics.folds.to_numpy()
    assert len(trained_on) == 21 * 3
    assert all(len(set(folds[rows])) == 2 for rows in trained_on)


def test_repeats_average_the_splits_and_add_their_spread():
    data = confounded(300)
    result = glms(folds=3, repeats=4).fit(data, **BOTH)
    splits = [data.assign(fold=result.diagnostics.for_repeat(repeat).folds) for repeat in range(4)]
    each = [glms(folds=3).fit(split, **BOTH, fold_column="fold")["ate"] for split in splits]
    estimates = [one.estimate for one in each]
    assert np.std(estimates) > 0
    assert result["ate"].estimate == pytest.approx(np.mean(estimates))
    assert result["ate"].std_error ** 2 == pytest.approx(
        np.mean([one.std_error**2 for one in each]) + np.var(estimates)
    )
    assert result.to_frame().loc["ate", "split_sd"] == pytest.approx(np.std(estimates))
    assert "split SD" in str(result)


def test_simultaneous_intervals_of_independent_estimates_are_sidaks():
    data = confounded(2000).assign(group=lambda d: d.index % 4)
    roles = {**ROLES, "covariates": ["w", "group"]}
    frame = glms().fit(data, **roles, estimands={"ate": tk.Subgroups("group")}).to_frame(simultaneous=True)
    multiples = (frame.ci_upper - frame.estimate) / frame.std_error
    assert multiples.to_numpy() == pytest.approx(stats.norm.ppf((1 + 0.95**0.25) / 2), abs=0.02)


def test_simultaneous_intervals_do_not_widen_for_a_repeated_estimand():
    result = glms().fit(confounded(500), **BOTH, estimands={"one": "ate", "again": "ate"})
    margin = result.to_frame(simultaneous=True).ci_upper.iloc[0] - result["one"].estimate
    assert margin / result["one"].std_error == pytest.approx(1.96, abs=0.02)
