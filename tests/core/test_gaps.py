"""Multiple imputation, from the user's table to the summary."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import tmlekit as tk

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")

GLM = tk.TMLE(outcome_learner="glm", propensity_learner="glm")
ROLES = {"outcome": "y", "treatment": "a", "covariates": ["x", "z"]}


def confounded(size=1000, seed=0, effect=0.0):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.standard_normal((3, size))
    a = (rng.random(size) < expit(x)).astype(int)
    return pd.DataFrame({"x": x, "z": z, "a": a, "y": effect * a + 2 * x + noise})


def blanked(data, share, *names):
    rng = np.random.default_rng(1)
    return data.assign(**{name: data[name].mask(rng.random(len(data)) < share) for name in names or ["x"]})


def drawn(result, name):
    """A column as each imputation's models saw it."""
    return pd.DataFrame([fit.design.features(0, with_treatment=True).frame[name] for fit in result.nuisance.fits]).T


def test_a_tenth_of_a_confounder_blank_at_random():
    with pytest.warns(tk.TmlekitWarning, match="depends on why values of x are missing"):
        result = tk.TMLE().fit(blanked(confounded(5000), 0.1), **ROLES | {"covariates": ["x"]})
    assert abs(result["ate"].estimate) < 2.5 * result["ate"].std_error < 0.1
    assert result.alternative["ate"].estimate > 0.12
    text = " ".join(str(result).split())
    assert "imputed 5 times" in text and "missing at random" in text and "fraction of missing information" in text


def test_the_indicator_is_the_median_with_a_marker():
    data = blanked(confounded(), 0.2)
    by_hand = data.assign(x=data["x"].fillna(data["x"].median()), gap=data["x"].isna())
    expected = GLM.fit(by_hand, **ROLES | {"covariates": ["x", "gap", "z"]})["ate"].estimate
    marked, imputed = GLM.replace(imputer="indicator").fit(data, **ROLES), GLM.fit(data, **ROLES)
    assert marked["ate"].estimate == pytest.approx(expected)
    assert (marked.alternative["ate"], imputed.alternative["ate"]) == (imputed["ate"], marked["ate"])
    assert "If gaps are random, it is biased" in " ".join(str(marked).split())


def test_a_single_column_can_be_marked():
    data, estimator = blanked(confounded(), 0.2, "x", "z"), GLM.replace(imputer={"name": "chained", "indicator": ["z"]})
    sample = estimator.fit(data, **ROLES).nuisance.sample
    assert (sample.imputed, sample.gaps) == ((("x", data["x"].isna().sum()),), (("z", data["z"].isna().sum()),))
    with pytest.raises(tk.DataError, match=r"names 'zz'.*Did you mean 'z'"):
        GLM.replace(imputer={"name": "chained", "indicator": ["zz"]}).fit(data, **ROLES)


@pytest.mark.parametrize(("blank", "count", "compares"), [(0, 1, 0), (1, 2, 0), (8, 3, 0), (40, 5, 1), (160, 10, 1)])
def test_the_work_follows_how_much_is_missing(blank, count, compares):
    data = confounded(400)
    result = GLM.fit(data.assign(z=data["z"].mask(data.index < blank)), **ROLES)
    assert (result.nuisance.imputations, result.alternative is not None) == (count, compares)
    assert not result.warnings


def test_one_stray_gap_barely_moves_the_interval():
    data = confounded()
    complete, stray = (tk.TMLE().fit(table, **ROLES)["ate"] for table in (data, data.assign(z=data["z"].drop(3))))
    assert stray.ci == pytest.approx(complete.ci, abs=0.1 * complete.std_error)


def test_a_u_shaped_confounder_keeps_its_shape():
    rng = np.random.default_rng(0)
    data = confounded(3000)
    data["a"] = (rng.random(3000) < expit(0.6 * data["x"].clip(-2, 2) ** 2 - 0.6)).astype(int)
    data["y"] = data["x"] ** 2 + data["z"] + rng.standard_normal(3000)
    gaps = rng.random(3000) < 0.15 + 0.3 * data["a"]
    curved = GLM.replace(outcome_learner={"name": "glm", "formula": "a + I(x**2) + z"}, compare_assumptions=False)
    result = curved.fit(data.assign(x=data["x"].mask(gaps)), **ROLES)
    assert result["ate"].estimate == pytest.approx(curved.fit(data, **ROLES)["ate"].estimate, abs=0.05)


def test_gaps_in_the_treatment_are_imputed_only_if_asked():
    complete = confounded(2000, effect=2)
    data = blanked(complete.assign(a=complete["a"].map({0: "placebo", 1: "drug"})), 0.2, "a", "z")
    roles = ROLES | {"reference": "placebo"}
    with pytest.raises(tk.DataError, match="impute_treatment"):
        GLM.fit(data, **roles)
    with pytest.raises(tk.OptionError, match="does not fill the gaps of the treatment"):
        GLM.replace(impute_treatment=True, imputer="indicator").fit(data, **roles)
    result = GLM.replace(impute_treatment=True).fit(data, **roles)
    for found in (result, result.alternative):
        assert found["ate"].estimate == pytest.approx(GLM.fit(complete, **ROLES)["ate"].estimate, abs=0.08)


def test_a_missing_outcome_is_modelled_and_not_imputed():
    complete = confounded(3000)
    data = blanked(complete, 0.25, "x", "y")
    result = GLM.fit(data, **ROLES)
    assert result.nuisance.sample.lost == data["y"].isna().sum()
    assert abs(result["ate"].estimate) < 2.5 * result["ate"].std_error < 0.2


def test_the_imputer_sees_outcomes_over_time():
    rng, data = np.random.default_rng(0), confounded(4000)
    events = (rng.random((3, 4000)) < expit(2 * data["x"].to_numpy() - 2)).cumsum(axis=0) > 0
    data = data.assign(y1=events[0], y2=events[1], y3=events[2], later=rng.standard_normal(4000))
    roles = ROLES | {"outcome": ["y1", "y2", "y3"], "time_varying": [[], ["later"], []]}
    complete, result = GLM.fit(data, **roles), GLM.fit(blanked(data, 0.3, "x", "later"), **roles)
    assert result["ate"].estimate == pytest.approx(complete["ate"].estimate, abs=0.015)
    assert result.alternative["ate"].estimate > complete["ate"].estimate + 0.05
    assert [name for name, _ in result.nuisance.sample.imputed] == ["x", "later"]


def test_draws_follow_the_cluster():
    rng, data = np.random.default_rng(0), confounded(600)
    site = np.arange(600) // 20
    data = data.assign(site=site, beds=rng.integers(50, 900, 30)[site], z=data["z"] + 3 * rng.normal(size=30)[site])
    gapped = blanked(data.assign(beds=data["beds"].mask(site < 3)), 0.2, "beds", "z")
    result = GLM.fit(gapped, **ROLES | {"covariates": ["x", "z", "beds"]}, cluster="site")
    beds = drawn(result, "beds")
    assert (beds.groupby(site).nunique() == 1).all(axis=None)
    assert beds[site >= 3].eq(data["beds"][site >= 3], axis=0).all(axis=None)
    assert drawn(result, "z").sub(data["z"], axis=0)[gapped["z"].isna()].std().max() < 2  # 4.5 without the cluster


def test_draws_follow_the_weights():
    data = confounded(2000).assign(z=np.arange(2000) % 2.0, weight=np.where(np.arange(2000) % 2, 9.0, 1.0))
    gapped = blanked(data, 0.2, "z")
    assert drawn(GLM.fit(gapped, **ROLES, weights="weight"), "z").eq(data["z"], axis=0).mean(axis=None) > 0.99


def test_rules_and_subgroups_see_the_completed_columns():
    data = confounded(600, effect=1)
    data = blanked(data.assign(z=pd.Categorical(np.where(data["z"] > 0, "high", "low"))), 0.1, "x", "z")

    def rule(history, step):
        if history.isna().any(axis=None):
            raise tk.DataError("The rule met a gap.")
        return (history["z"] == "high").astype(int)

    result = GLM.fit(data, **ROLES, estimands={"by": tk.Subgroups("z"), "rule": tk.Mean(tk.Dynamic(rule))})
    assert list(result) == ["by[z=high]", "by[z=low]", "rule"]
    assert result.alternative is None and any("no estimate under the other" in text for text in result.warnings)


def test_every_kind_of_frame_and_column_gives_the_same_numbers():
    data = confounded(300).assign(z=lambda d: (10 * d["z"]).round() + 18_000, stage=["I", "II", "III"] * 100)
    data, roles = blanked(data, 0.1, "x", "z", "stage"), ROLES | {"covariates": ["x", "z", "stage"]}
    dates = pd.to_datetime(data["z"], unit="D")
    expected = GLM.fit(data, **roles)["ate"].estimate
    for table in (
        data.convert_dtypes().set_axis(data.index[::-1]),
        data.assign(z=dates, stage=data["stage"].fillna(" ")),
        data.assign(z=dates.dt.strftime("%Y-%m-%d"), stage=data["stage"].astype("category")),
        pl.from_pandas(data),
    ):
        assert GLM.fit(table, **roles)["ate"].estimate == pytest.approx(expected)


@pytest.mark.parametrize("known", [1.0, "ticked"])
def test_a_column_with_no_second_value_keeps_its_gaps(known):
    data = confounded(200)
    sample = GLM.fit(data.assign(z=pd.Series(known, data.index).where(data["x"] > 0)), **ROLES).nuisance.sample
    assert not sample.imputed and sample.gaps[0][0] == "z"


def test_a_pooled_fit_is_saved_retargeted_and_reported(tmp_path):
    result = GLM.replace(repeats=2, imputations=3).fit(blanked(confounded(300), 0.2), **ROLES)
    result.save(tmp_path / "result.tmle")
    opened = tk.load(tmp_path / "result.tmle")
    assert str(opened) == str(result)
    assert opened.retarget(link="identity").alternative["ate"] == result.retarget(link="identity").alternative["ate"]
    opened.report(tmp_path / "report.html")
    assert "missing at random" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        (lambda x: [{"x": x}] * 2, "finite value of 'x'"),
        (lambda x: [{"x": np.zeros(len(x))}] * 2, "changed values of 'x'"),
        (lambda x: [{"x": np.nan_to_num(x)}], "1 imputations, not 2"),
        (lambda x: [{"y": np.nan_to_num(x)}] * 2, "same columns each time"),
        (lambda x: 1 / 0, "failed: ZeroDivisionError"),
    ],
)
def test_a_broken_imputer_is_named(draws, message):
    class Broken:
        def impute(self, task):
            return draws(task.columns[0].values)

    with pytest.raises(tk.PluginError, match=f"Broken.*{message}"):
        GLM.replace(imputer=Broken(), imputations=2).fit(blanked(confounded(100), 0.1), **ROLES)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(8, 60), st.integers(1, 12), st.floats(0.05, 0.8), st.floats(-8, 12))
def test_any_table_gets_known_values_whatever_its_units(seed, rows, width, share, power):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((width + 1, rows)).round(seed % 3)
    values[:width, 2:][rng.random((width, rows - 2)) < share] = np.nan
    roles = ["covariate"] * width + ["outcome"]
    clusters = rng.integers(4, size=rows) if seed % 2 else None

    def impute(unit):
        columns = tuple(tk.ImputationColumn(at, unit * values[at], role) for at, role in enumerate(roles))
        to_fill = tuple(column.name for column in columns if column.gaps.any())
        return tk.resolve("imputer", "chained").impute(tk.ImputationTask(columns, to_fill, 2, clusters=clusters))

    unit = 2.0 ** round(3 * power)  # a power of two, so that rounding cannot break a tie another way
    for plain, scaled in zip(impute(1.0), impute(unit), strict=True):
        for name, filled in plain.items():
            assert np.isin(filled, values[name]).all()
            assert np.array_equal(scaled[name], unit * filled)
