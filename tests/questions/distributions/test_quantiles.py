"""Quantiles of a measurement and of a time, against the sample's own and against known truths."""

from math import inf, isnan

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import tmlekit as tk
from tests.tables import glms

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")

PROBABILITIES = [0.02, 0.1, 0.25, 0.5, 0.9]
WANTED = {"q": tk.Quantiles(PROBABILITIES)}
ROLES = {"outcome": "y", "treatment": "a"}
RECORDINGS = {
    "smooth": np.exp,
    "heaped": lambda y: np.where(np.arange(len(y)) % 3, y, y.round()),
    "zeros": lambda y: y.clip(0) ** 2,
    "few values": np.round,
}


def table(size, seed=0, recording="smooth", effect=1.0, arms=2):
    """The outcome is normal before it is recorded, with a mean of effect x a and a variance of 2."""
    rng = np.random.default_rng(seed)
    w = rng.normal(size=size)
    a = rng.binomial(arms - 1, 1 / (1 + np.exp(-0.8 * w)))
    y = RECORDINGS[recording](w + effect * a + rng.normal(size=size))
    return pd.DataFrame(
        {"w": w, "a": a, "y": y, "weight": rng.uniform(0.2, 3, size), "sex": rng.integers(2, size=size)}
    )


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(40, 400), st.sampled_from(list(RECORDINGS)), st.sampled_from([0.0, 1.0, 12.0]), st.booleans())
def test_without_covariates_they_are_the_samples(size, recording, effect, is_weighted):
    data = table(size, size, recording, effect)
    result = tk.TMLE().fit(data, **ROLES, covariates=[], estimands=WANTED, weights="weight" if is_weighted else None)
    for arm, own in data.groupby("a"):
        expected = np.quantile(own.y, PROBABILITIES, weights=own.weight if is_weighted else None, method="inverted_cdf")
        assert [result[f"quantile[{p}][{arm}]"].estimate for p in PROBABILITIES] == expected.tolist()
    for found in (*result.estimates.values(), *result.means.values()):
        assert found.ci[0] <= found.estimate <= found.ci[1]
    for found in result.estimates.values():
        assert (found.p_value < 0.05) == (found.ci[0] > 0 or found.ci[1] < 0)


def test_a_large_arm_keeps_the_samples_quantile_and_the_interval_of_order_statistics():
    data = table(6000)
    result = glms().fit(data, **ROLES, covariates=[], estimands="median")
    values = np.sort(data.y[data.a == 1])
    assert result["median[1]"].estimate == np.quantile(values, 0.5, method="inverted_cdf")
    ranks = stats.binom.ppf([0.025, 0.975], len(values), 0.5)
    assert values.searchsorted(result["median[1]"].ci) == pytest.approx(ranks, abs=4)


@pytest.mark.parametrize("recording", ["smooth", "zeros"])
def test_the_defaults_remove_confounding(recording):
    result = tk.TMLE().fit(table(4000, 1, recording), **ROLES, covariates=["w"], estimands=WANTED)
    for p in PROBABILITIES:
        untreated, treated = RECORDINGS[recording](stats.norm.ppf(p, [0, 1], np.sqrt(2)))
        found = result[f"q[{p}]"]
        assert found.estimate == pytest.approx(treated - untreated, abs=found.ci[1] - found.ci[0])
    assert result.curve("q").index.tolist() == PROBABILITIES


def test_inside_a_heap_the_interval_is_the_heap():
    found = glms().fit(table(1000, 0, "zeros"), **ROLES, covariates=["w"], estimands=WANTED)["q[0.1]"]
    assert (found.estimate, found.ci, found.p_value) == (0, (0, 0), 1)


def test_two_medians_that_may_each_jump_can_differ_by_both_jumps():
    data = {"a": [0] * 200 + [1] * 200, "y": [0] * 101 + [1] * 99 + [0] * 99 + [1] * 101}
    found = glms().fit(data, **ROLES, covariates=[], estimands="median")["median"]
    assert (found.estimate, found.ci) == (1, (-1, 1))


def test_copies_of_a_row_in_one_cluster_add_no_precision():
    data = table(500).assign(person=range(500))
    once = glms().fit(data, **ROLES, covariates=["w"], estimands="median")["median"]
    copied = glms().fit(pd.concat([data] * 4), **ROLES, covariates=["w"], estimands="median", cluster="person")
    assert copied["median"].ci == pytest.approx(once.ci, rel=0.1)


def test_splits_imputations_and_saving(tmp_path):
    data = table(400, 2, "heaped")
    gaps = data.assign(w=data.w.mask(data.index % 7 == 0), y=data.y.mask(data.index % 9 == 0))
    estimator = glms().replace(folds=2, repeats=2, imputations=2)
    result = estimator.fit(gaps, **ROLES, covariates=["w", "sex"], estimands=["median", "win_probability"])
    assert result["median[1]"].estimate in set(data.y)
    assert result["median"].ci[0] < 1 < result["median"].ci[1]
    result.save(tmp_path / "saved.tmle")
    opened = tk.load(tmp_path / "saved.tmle")
    pd.testing.assert_frame_equal(opened.to_frame(means=True), result.to_frame(means=True))
    assert opened.retarget(confidence_level=0.5)["median"].ci[0] > result["median"].ci[0]
    opened.report(tmp_path / "report.html", simultaneous=True)
    assert "the median of y is" in (tmp_path / "report.html").read_text()


def test_subgroups_and_three_arms():
    data = table(600, arms=3)
    by_sex = {"by": tk.Subgroups("sex", estimand="median")}
    result = glms().fit(data, **ROLES, covariates=["w", "sex"], estimands=by_sex)
    assert list(result) == [f"by[{arm} vs 0][sex={sex}]" for arm in (1, 2) for sex in (0, 1)]
    assert "With a = 2 rather than 0, among rows with sex=1, the median" in " ".join(repr(result).split())


def test_results_with_other_thresholds_are_not_pooled():
    results = [glms().fit(table(200, seed), **ROLES, covariates=["w"], estimands="median") for seed in (0, 1)]
    with pytest.raises(tk.OptionError, match="thresholds"):
        tk.pool(results)


@pytest.mark.parametrize("probabilities", [[], [0], [1], [50]])
def test_probabilities_lie_between_0_and_1(probabilities):
    with pytest.raises(tk.OptionError, match="probabilities"):
        tk.Quantiles(probabilities)


@pytest.mark.parametrize(
    ("word", "meant"), [("qte", "tk.Quantiles"), ("hr", "average_hazard_ratio"), ("hazard_ratio", "average_hazard")]
)
def test_near_misses(word, meant):
    with pytest.raises(tk.OptionError, match=meant):
        glms().fit(table(100), **ROLES, covariates=[], estimands=word)


def cohort(size=400, ratio=1.5):
    rng = np.random.default_rng(3)
    a = rng.integers(2, size=size)
    event, loss = rng.exponential(np.where(a, ratio, 1.0)).round(2), rng.uniform(0.5, 6, size).round(2)
    return pd.DataFrame({"a": a, "time": np.minimum(event, loss), "status": (event <= loss).astype(int)})


def fit_times(data, horizons):
    outcome = tk.TimeToEvent("time", "status", horizons)
    return tk.TMLE().fit(data, outcome=outcome, treatment="a", covariates=[], estimands=["median", "ate"])


def test_the_median_time_is_kaplan_and_meiers():
    data = cohort()
    result = fit_times(data, [0.2, 3])
    for arm, own in data.groupby("a"):
        curve = stats.ecdf(stats.CensoredData.right_censored(own.time, own.status == 0)).cdf
        assert result[f"median[{arm}]"].estimate == curve.quantiles[curve.probabilities >= 0.5][0]
        assert result.curve(f"mean[{arm}]")["estimate"].tolist() == pytest.approx(curve.evaluate([0.2, 3]))


def test_a_median_that_is_not_reached_has_a_lower_limit_only(tmp_path):
    result = fit_times(cohort(ratio=8), [1, 2])
    late, early, difference = result["median[1]"], result["median[0]"], result["median"]
    assert isnan(late.estimate)
    assert isnan(difference.estimate)
    assert late.ci == (2, inf)
    assert difference.ci == (2 - early.ci[1], inf)
    assert difference.p_value < 0.001
    assert not result.warnings
    assert "median[1] is not reached" in repr(result)
    assert "2.000 to inf" in repr(result)
    result.report(tmp_path / "report.html")
    assert "is not reached" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("grid", "medians"), [(None, [2, 3]), ([0, 10, 20, 30], [15, 25])])
def test_the_median_in_steps(grid, medians):
    """By step, the risks are 0.4, 0.6 and 0.8 in one arm, and 0.2, 0.4 and 0.6 in the other."""
    steps = np.tile([1, 1, 2, 3, 4, 1, 2, 3, 4, 4], 20)
    data = {"a": ([0] * 5 + [1] * 5) * 20, **{f"y{step}": steps <= step for step in (1, 2, 3)}}
    result = glms().fit(data, outcome=["y1", "y2", "y3"], treatment="a", covariates=[], estimands="median", grid=grid)
    assert [result[f"median[{arm}]"].estimate for arm in (0, 1)] == pytest.approx(medians)
