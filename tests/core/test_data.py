"""Awkward tables: each gives the right number, or an error that names the cause."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import tmlekit as tk
from tables import ROLES, confounded, glms, saturated, t40

BOTH = {**ROLES, "covariates": ["w", "x"]}
ESTIMATORS = pytest.mark.parametrize("make", [glms, tk.TMLE], ids=["glm", "default"])


class NeverFitted:
    supports = tk.Supports(kinds=tk.ALL_KINDS, weights=True)

    def fit(self, task):
        pytest.fail("The table should have been refused before any fit.")


def with_values(column, value, rows=(3, 7)):
    return lambda d: d.assign(**{column: d.get(column, d.w.abs()).astype(float).mask(d.index.isin(rows), value)})


REFUSALS = {
    "outcome as covariate": (None, {"covariates": ["w", "y"]}, "'y' is given as a covariate and as the outcome"),
    "treatment as covariate": (None, {"covariates": ["a"]}, "'a' is given as a covariate and as the treatment"),
    "outcome as treatment": (None, {"treatment": "y"}, "'y' is given as the treatment and as the outcome"),
    "misspelt": (lambda d: d.assign(weight=1), {"covariates": ["wieght"]}, "Did you mean 'weight'"),
    "wrong case": (None, {"outcome": "Y"}, "Did you mean 'y'"),
    "name used twice": (lambda d: pd.concat([d, d.w], axis=1), {}, "more than one column named 'w'"),
    "gap in treatment": (with_values("a", np.nan), {}, r"'a' has a gap in 2 rows \(at position 3, 7"),
    "blank treatment": (lambda d: d.assign(a=d.a.astype(str).mask(d.index == 5, " ")), {}, "'a' has a gap in 1 row"),
    "gap in weights": (with_values("k", np.nan), {"weights": "k"}, r"'k' has a gap in 2 rows \(at position 3, 7"),
    "gap in cluster": (with_values("k", np.nan), {"cluster": "k"}, r"'k' has a gap in 2 rows \(at position 3, 7"),
    "negative weight": (with_values("k", -1), {"weights": "k"}, "'k' has a negative weight in 2 rows"),
    "infinite weight": (with_values("k", np.inf), {"weights": "k"}, "'k' has an infinite value in 2 rows"),
    "zero weights": (lambda d: d.assign(k=0), {"weights": "k"}, "all zero"),
    "an arm without weight": (lambda d: d.assign(k=d.a), {"weights": "k"}, "Nobody follows the policy '0'"),
    **{f"infinite {c}": (with_values(c, -np.inf), {}, f"'{c}' has an infinite value in 2 rows") for c in "way"},
    "ids": (lambda d: d.assign(w=[f"p{i}" for i in d.index]), {}, "'w' has 60 levels in 60 rows"),
    "almost ids": (lambda d: d.assign(w=[f"p{i % 50}" for i in d.index]), {}, "'w' has 50 levels in 60 rows"),
    "stray words": (lambda d: d.assign(w=["high", *d.w[1:].astype(str)]), {}, "mostly numbers.*'high'"),
    "outside bounds": (None, {"outcome_bounds": (0, 100)}, "'y' has a value outside outcome_bounds"),
    "not a fraction": (None, {"outcome_kind": "fractional"}, "'y' has a value outside"),
    "not binary": (None, {"outcome_kind": "binary"}, "more than two values"),
    "reversed bounds": (None, {"outcome_bounds": (100, -100)}, "the lower first"),
    "constant outcome": (lambda d: d.assign(y=3), {}, "'y' is constant"),
    "no outcome": (lambda d: d.assign(y=np.nan), {}, "missing in every row"),
    "no outcome in an arm": (lambda d: d.assign(y=d.y.where(d.a == 0)), {}, "Nobody follows the policy '1'"),
    "one level": (lambda d: d.assign(a=1), {}, "'a' has one level"),
    "unknown reference": (None, {"reference": 5}, "Nobody received the treatment 5"),
    "dose": (lambda d: d.assign(a=d.x), {}, "counts as a dose"),
    "odds of amounts": (None, {"estimands": ["or"]}, "odds ratio needs an outcome in"),
    "one cluster": (lambda d: d.assign(k=1), {"cluster": "k"}, "at least two clusters"),
    "an arm in one cluster": (lambda d: d.assign(k=d.index * (1 - d.a)), {"cluster": "k"}, "lie in one cluster"),
    "one treated row": (lambda d: d.assign(a=d.index == 0), {}, "only 1 row, too few for 10 folds"),
    "no rows": (lambda d: d[:0], {}, "no rows"),
    "an array": (lambda d: d.to_numpy(), {}, "pandas or polars"),
    "a matrix in a dict": (lambda d: {**d, "w": d.to_numpy()}, {}, "'w' must be a vector"),
    "ragged": (lambda d: {**d, "w": [1, 2]}, {}, "differ in length"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_refused_before_any_fit(case):
    change, arguments, message = REFUSALS[case]
    data = confounded(60)
    estimator = tk.TMLE(outcome_learner=NeverFitted(), propensity_learner=NeverFitted(), folds=10)
    with pytest.raises(tk.TmlekitError, match=message):
        estimator.fit(change(data) if change else data, **ROLES | arguments)


def test_gaps_in_covariates_are_filled_and_marked():
    data = confounded(300).assign(site=lambda d: np.where(d.x > 0, "north", "south"))
    data.loc[:29, "w"], data.loc[20:39, "site"] = np.nan, None
    result = glms(imputer="indicator").fit(data, **ROLES | {"covariates": ["w", "site"]})
    by_hand = data.assign(gap=data.w.isna(), w=data.w.fillna(0), site=data.site.fillna("unknown"))
    expected = glms().fit(by_hand, **ROLES | {"covariates": ["w", "gap", "site"]})
    assert result["ate"].estimate == pytest.approx(expected["ate"].estimate)
    text = " ".join(str(result).split())
    assert "300 rows" in text
    assert "w (30), site (20). This assumes" in text


def test_a_masked_value_is_a_gap():
    data = confounded(100)
    masked = {**data, "y": np.ma.masked_greater(data.y.to_numpy(), 2)}
    assert glms().fit(masked, **ROLES)["ate"] == glms().fit(data.assign(y=data.y.mask(data.y > 2)), **ROLES)["ate"]


REDUNDANT = {
    "constant": lambda d: d.assign(z=0.1),
    "constant text": lambda d: d.assign(z="all"),
    "duplicate": lambda d: d.assign(z=d.w),
    "collinear": lambda d: d.assign(z=3 * d.w - d.x + 7),
    "units": lambda d: d.assign(w=d.w * 1e-8, x=d.x * 1e12, z=1e12),
    "offset": lambda d: d.assign(w=d.w + 1e8, z=0),
}


@pytest.mark.parametrize("folds", [1, 5])
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("case", REDUNDANT)
def test_redundant_columns_and_units_change_no_glm(case, binary, folds):
    data = confounded(300, binary=binary)
    plain = glms(folds=folds).fit(data, **BOTH)["ate"]
    other = glms(folds=folds).fit(REDUNDANT[case](data), **ROLES | {"covariates": ["w", "x", "z"]})["ate"]
    assert (other.estimate, other.std_error) == pytest.approx((plain.estimate, plain.std_error), rel=1e-5)


@ESTIMATORS
def test_awkward_covariates_together(make):
    data = confounded(400).assign(c=1, copy=lambda d: d.w * 1e12, once=["rare"] + ["common"] * 399)
    data["x"] *= 1e-8
    ate = make().fit(data, **ROLES | {"covariates": ["w", "x", "c", "copy", "once"]})["ate"]
    assert abs(ate.estimate - 1) < 3 * ate.std_error < 0.6


@ESTIMATORS
def test_more_columns_than_rows(make):
    data = confounded(50).join(pd.DataFrame(np.random.default_rng(1).normal(size=(50, 70))))
    ate = make().fit(data, **ROLES | {"covariates": ["w", "x", *range(70)]})["ate"]
    assert np.isfinite([ate.estimate, *ate.ci]).all()


@pytest.mark.parametrize(
    "form",
    [
        lambda dates: dates,
        lambda dates: dates.dt.tz_localize("Asia/Tokyo"),
        lambda dates: dates.dt.date,
        lambda dates: dates.astype(str),
        lambda dates: dates.astype("date32[pyarrow]"),
        lambda dates: dates.dt.to_period("D"),
        lambda dates: dates - dates[0],
    ],
)
def test_a_date_is_a_number(form):
    data = confounded(200).assign(w=lambda d: (d.w * 300).round())
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(data.w, unit="D")
    expected = glms().fit(data, **BOTH)["ate"].estimate
    assert glms().fit(data.assign(w=form(dates)), **BOTH)["ate"].estimate == pytest.approx(expected)


@pytest.mark.parametrize("outlier", [1e4, 1e7, -1e4])
def test_the_clip_survives_an_outlier(outlier):
    data = confounded(500).assign(group=lambda d: d.w > 0, y=lambda d: d.y + 5)
    data.loc[(data.a == 0).idxmax(), "y"] = 5 * outlier
    result = saturated().fit(data, **ROLES | {"covariates": ["group"]}, estimands=["mean"])
    cells = data[data.a == 1].groupby("group").y.mean()
    assert result["mean[1]"].estimate == pytest.approx(data.group.map(cells).mean())
    assert result.diagnostics.targeting.clipped.sum() == 0


def test_the_clip_survives_a_rare_outcome():
    cells = [(0, 0, 60_000, 3), (0, 1, 20_000, 2), (1, 0, 20_000, 2), (1, 1, 60_000, 12)]
    data = pd.concat(pd.DataFrame({"w": w, "a": a, "y": np.arange(n) < events}) for w, a, n, events in cells)
    result = glms().fit(data, **ROLES, estimands=["rr"])
    assert result["rr"].estimate == pytest.approx(2)
    targeted = result.diagnostics.predictions.targeted
    np.testing.assert_allclose(np.unique(targeted.round(7)), [5e-5, 1e-4, 2e-4], rtol=1e-3)


@pytest.mark.parametrize("size", [5_000, 40_000])
def test_the_bound_allows_for_a_rare_arm(size):
    # Exactly 0.5% and 1.5% are treated, and only the propensity model can remove the confounding.
    position = np.arange(size * 2) % 200
    w = np.repeat([0, 1], size)
    data = pd.DataFrame({"w": w, "a": position < 1 + 2 * w}).assign(y=lambda d: d.a + 4.0 * d.w)
    assert glms(outcome_learner="mean").fit(data, **ROLES)["ate"].estimate == pytest.approx(1, abs=1e-3)


@ESTIMATORS
@pytest.mark.parametrize("size", [4, 10])
def test_a_handful_of_rows(make, size):
    with pytest.warns(tk.TmlekitWarning, match=f"sample size is only {size}"):
        result = make().fit(confounded(size).assign(a=[0, 1] * (size // 2)), **ROLES)
    assert result.diagnostics.targeting.bound.max() < 0.5
    assert np.isfinite(result["ate"].ci).all()


@ESTIMATORS
@pytest.mark.parametrize("rare", ["y", "a"])
def test_folds_are_reduced_to_the_rarest_stratum(make, rare):
    data = confounded(200, binary=True).assign(**{rare: lambda d: d.index.isin([0, 50, 51])})
    folds = make(folds=10).fit(data, **BOTH).diagnostics.folds
    assert data[rare].groupby(folds).sum().tolist() == [1, 1, 1]


@ESTIMATORS
def test_folds_are_reduced_to_the_clusters(make):
    data = confounded(120).assign(site=lambda d: d.index % 4)
    with pytest.warns(tk.TmlekitWarning, match="only 4 clusters"):
        result = make(folds=10).fit(data, **BOTH, cluster="site")
    assert pd.crosstab(data.site, result.diagnostics.folds).max().tolist() == [30] * 4
    assert 2 < result["ate"].degrees_of_freedom <= 3


def test_an_arm_in_few_clusters_is_flagged():
    data = confounded(400).assign(site=lambda d: d.index % 40, a=lambda d: d.site < 3)
    with pytest.warns(tk.TmlekitWarning, match="only 3 clusters"):
        glms().fit(data, **BOTH, cluster="site")


@pytest.mark.parametrize("make", [glms, tk.TMLE, lambda: glms(fluctuation="covariate")])
def test_no_events_in_one_arm(make):
    data = confounded(200, binary=True).assign(y=lambda d: d.y * d.a)
    with pytest.warns(tk.TmlekitWarning, match="no finite root"):
        result = make().fit(data, **BOTH, estimands=["ate", "rr", "or"])
    assert result.diagnostics.targeting.set_index("mean").status["mean[0]"] == "no finite root"
    with pytest.warns(tk.TmlekitWarning, match="same outcome"):
        unbounded = result.retarget(link="identity")
    for each in (result, unbounded):
        assert np.isnan([*each["rr"].ci, *each["or"].ci]).all()
        assert np.isfinite(each["ate"].ci).all()


def test_only_events_in_one_arm():
    data = confounded(200, binary=True).assign(y=lambda d: d.y | d.a)
    for link in ("logistic", "identity"):
        result = glms(link=link).fit(data, **BOTH, estimands=["rr", "or"])
        assert np.isnan(result["or"].ci).all()
        assert np.isfinite(result["rr"].ci).all()
    with pytest.warns(tk.TmlekitWarning, match="same outcome"):
        glms(fluctuation="single").fit(data, **BOTH)


@ESTIMATORS
@pytest.mark.parametrize("binary", [False, True])
def test_treatment_determined_by_a_covariate(make, binary):
    data = confounded(300).assign(a=lambda d: d.w > 0, w=lambda d: d.w > 0 if binary else d.w)
    with pytest.warns(tk.PositivityWarning, match=r"[345]\d\.\d% of rows"):
        result = make().fit(data, **BOTH)
    assert "WARNING: Positivity" in str(result)


@pytest.mark.parametrize("make", [glms, tk.TMLE, lambda: glms(propensity_bound=0)])
@pytest.mark.parametrize(("size", "share"), [(300, 0.2), (1000, 0.05)])
@pytest.mark.needs("checks")
def test_a_stratum_with_no_treated_rows(make, size, share):
    data = confounded(size).assign(frail=lambda d: d.index < share * size, a=lambda d: d.a * ~d.frail)
    with pytest.warns(tk.PositivityWarning, match=rf"mean\[1\]: {100 * share:.0f}\.\d% of rows"):
        make().fit(data, **ROLES | {"covariates": ["w", "x", "frail"]})


@pytest.mark.needs("checks")
def test_a_stratum_that_the_propensity_model_smooths_over_is_named():
    data = confounded(500).assign(stage=lambda d: d.index % 5 + 1, a=lambda d: d.a * (d.stage != 3))
    roles = ROLES | {"covariates": ["w", "x", "stage"]}
    with pytest.warns(tk.PositivityWarning, match=r"mean\[1\]: 20.0% of rows have stage = 3,"):
        glms().fit(data, **roles)
    # The effect among the treated asks nothing about that stratum.
    assert glms().fit(data, **roles, estimands=["att"]).warnings == ()


@ESTIMATORS
def test_a_sound_analysis_warns_of_nothing(make):
    with warnings.catch_warnings(action="error"):
        assert make().fit(confounded(500), **BOTH).warnings == ()


def test_rows_of_zero_weight_count_for_nothing():
    data = confounded(300, binary=True).assign(k=lambda d: (d.index % 3).astype(float))
    estimator, estimands = glms(propensity_bound=0), ["ate", "att", "rr"]
    kept = estimator.fit(data[data.k > 0], **BOTH, weights="k", estimands=estimands).to_frame()
    everybody = estimator.fit(data, **BOTH, weights="k", estimands=estimands).to_frame()
    np.testing.assert_allclose(everybody.estimate, kept.estimate, rtol=1e-6)
    np.testing.assert_allclose(everybody.std_error, kept.std_error, rtol=1e-3)  # n / (n - 1) differs
    few = data.assign(k=(data.a == 0) | (data.a.cumsum() < 5))
    with pytest.warns(tk.TmlekitWarning, match="Only 4 observed rows"):
        estimator.fit(few, **BOTH, weights="k")


def test_fractional_and_count_outcomes():
    rng, data = np.random.default_rng(0), confounded(4000)
    mean = expit(data.a + data.w)
    truth = (expit(1 + data.w) - expit(data.w)).mean()
    share = glms().fit(data.assign(y=rng.binomial(8, mean) / 8), **BOTH, outcome_kind="fractional")["ate"]
    assert abs(share.estimate - truth) < 3 * share.std_error
    rate = glms().fit(data.assign(y=rng.poisson(np.exp(0.4 * data.a + 0.3 * data.w))), **BOTH, estimands=["rr"])["rr"]
    assert abs(np.log(rate.estimate) - 0.4) < 3 * rate.std_error


def test_own_fold_column():
    data = confounded(200).assign(part=lambda d: np.array(["b", "a", "c"])[d.index % 3])
    result = glms(folds="auto").fit(data, **ROLES, fold_column="part")
    assert result.diagnostics.folds.tolist() == (data.index % 3).tolist()
    held, rest = data[data.part == "a"], data[data.part != "a"]
    slopes = np.linalg.lstsq(np.c_[np.ones(len(rest)), rest.w, rest.a], rest.y)[0]
    initial = result.diagnostics.predictions.query("treatment == 1").set_index("row").initial
    np.testing.assert_allclose(initial[held.index], slopes[0] + slopes[1] * held.w + slopes[2], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "roles", "message"),
    [
        ({"folds": 5}, {"fold_column": "part"}, "fixes one split into 2 folds"),
        ({"repeats": 2}, {"fold_column": "part"}, "fixes one split"),
        ({}, {"fold_column": "part", "cluster": "site"}, "one cluster in different folds"),
        ({}, {"fold_column": "a"}, "a whole arm in one fold"),
    ],
)
def test_own_fold_column_refusals(options, roles, message):
    data = t40().assign(part=[0, 1] * 20, site=np.arange(40) // 2)
    with pytest.raises(tk.TmlekitError, match=message):
        glms(**{"folds": "auto"} | options).fit(data, **ROLES, **roles)
