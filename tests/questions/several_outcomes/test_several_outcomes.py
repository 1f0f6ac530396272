"""Several outcomes in one call, against lone fits, hand calculations and the spread over many tables."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import tmlekit as tk
from tmlekit.inference.multiplicity import adjusted_p_values

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")

GLM = tk.TMLE(outcome_learner="glm", propensity_learner="glm", n_jobs=1)
ROLES = {"treatment": "a", "covariates": ["w", "v"]}
MIXED = {"y": "y", "cured": "cured", "death": tk.TimeToEvent("years", "status", [0.5, 1]), "steps": ["e1", "e2"]}


def table(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    w, v, shared = rng.normal(size=(3, rows))
    a = (rng.logistic(size=rows) < 0.6 * w).astype(int)
    years = rng.exponential(np.exp(-0.5 * shared))
    data = pd.DataFrame({"w": w, "v": v, "a": a, "y": a + w + shared, "years": years})
    data["cured"] = np.where(rng.random(rows) < 0.15, np.nan, w + shared + rng.normal(size=rows) > 0)
    data["z"], data["before"] = 0.5 * a + w + shared + rng.normal(size=rows), w + rng.normal(size=rows)
    data["status"], data["e1"], data["e2"] = (rng.random(rows) < 0.8) * 1, (years < 0.5) * 1, (years < 1) * 1
    data["fold"], data["village"] = np.arange(rows) % 4, np.arange(rows) // 5
    return data.assign(region=np.arange(rows) // 100, weight=rng.uniform(0.5, 2, rows))


@pytest.fixture(scope="module")
def mixed():
    estimands = {"cured": ["ate", "rr"]}
    return GLM.fit(table(), outcomes=MIXED, negative_controls=["before"], estimands=estimands, **ROLES)


@pytest.mark.parametrize(("estimator", "labels"), [(GLM, list(MIXED)), (tk.TMLE(n_jobs=1), ["cured", "death"])])
def test_under_the_same_folds_each_outcome_equals_its_lone_fit(estimator, labels):
    data, roles = table(), {**ROLES, "fold_column": "fold", "weights": "weight"}
    joint = estimator.fit(data, outcomes={label: MIXED[label] for label in labels}, **roles)
    for label in labels:
        lone = estimator.fit(data, outcome=MIXED[label], **roles)
        assert joint[f"{label}: ate"] == lone["ate"]


def test_one_outcome_in_a_list_is_its_lone_fit_even_with_gaps():
    data = table().assign(w=lambda d: d["w"].mask(d.index % 9 == 0))
    assert GLM.fit(data, outcomes=["cured"], **ROLES)["cured: ate"] == GLM.fit(data, outcome="cured", **ROLES)["ate"]


class Counting:
    def __init__(self):
        self.fits = 0

    def fit(self, task):
        self.fits += 1
        return tk.resolve("propensity_learner", "glm").fit(task)


def test_folds_imputations_and_the_model_of_treatment_are_shared():
    data, learner = table().assign(w=lambda d: d["w"].mask(d.index % 30 == 0)), Counting()
    estimator = GLM.replace(propensity_learner=learner, observation_learner="glm", folds=3, imputations=2, repeats=2)
    joint = estimator.fit(data, outcomes={label: MIXED[label] for label in ("y", "cured", "death")}, **ROLES)
    assert learner.fits == 3 * 2 * 2
    for first, *others in zip(*(own.nuisance.fits for own in joint.results.values()), strict=True):
        for other in others:
            assert (first.predictions.folds == other.predictions.folds).all()
            assert (first.design.matrix == other.design.matrix).all()


def test_imputations_are_drawn_with_every_outcome():
    data = table(1500).assign(noise=np.random.default_rng(1).normal(size=1500))
    data["y"] += 2 * data["w"]
    lacking = data.index % 3 == 0
    gaps = data.assign(w=data["w"].mask(lacking))
    joint = GLM.replace(imputations=2, compare_assumptions=False).fit(gaps, outcomes=["noise", "y"], **ROLES)
    drawn = joint.results["noise"].nuisance.fits[0].design.matrix[lacking, 0]
    assert np.corrcoef(drawn, data["w"][lacking])[0, 1] > 0.8


def test_without_covariates_the_covariance_is_that_of_the_arms_means():
    data = table()
    joint = GLM.replace(variance="influence").fit(data, outcomes=["y", "z"], treatment="a", covariates=[])
    by_hand = sum(arm[["y", "z"]].cov(ddof=0) / len(arm) for _, arm in data.groupby("a")) * 400 / 399
    np.testing.assert_allclose(joint.covariance(), by_hand, rtol=1e-6)


def test_under_a_survey_design_a_contrast_is_the_effect_on_the_difference():
    estimator = GLM.replace(variance="influence", method="aipw", folds=1)
    roles = {**ROLES, "weights": "weight", "cluster": "village", "strata": "region"}
    data = table().assign(z=lambda d: d["z"] + d["a"] * np.sin(d["village"]))
    found = estimator.fit(data, outcomes=["y", "z"], **roles).contrast({"y: ate": 1, "z: ate": -1})
    expected = estimator.fit(data.assign(gap=data["y"] - data["z"]), outcome="gap", **roles)["ate"]
    assert (found.estimate, found.std_error) == pytest.approx((expected.estimate, expected.std_error), rel=1e-3)


def test_over_splits_and_imputations_the_covariance_is_that_of_the_sum():
    data = table().assign(w=lambda d: d["w"].mask(d.index % 3 == 0), total=lambda d: d["y"] + d["z"])
    estimator = GLM.replace(variance="influence", method="aipw", folds=3, repeats=2, compare_assumptions=False)
    joint = estimator.fit(data, outcomes=["y", "z", "total"], **ROLES)
    assert joint.contrast({"y: ate": 1, "z: ate": 1}).std_error == pytest.approx(joint["total: ate"].std_error, 1e-3)
    assert joint.results["y"].inference.missing_information[0] > 0.05


def test_in_a_paired_trial_what_the_pairs_share_is_no_part_of_the_covariance():
    rng, pair = np.random.default_rng(0), np.arange(120) // 2
    first = rng.integers(2, size=60)
    data = pd.DataFrame({"pair": pair, "a": np.column_stack([first, 1 - first]).ravel()})
    data[["y", "z"]] = 5 * rng.normal(size=60)[pair, None] + rng.normal(size=(120, 2))
    design = tk.Trial(strata=["pair"])
    joint = tk.TMLE(n_jobs=1).fit(data, outcomes=["y", "z"], treatment="a", covariates=[], design=design)
    within_pairs = data[["y", "z"]].mul(2 * data["a"] - 1, axis=0).groupby(pair).sum()
    np.testing.assert_allclose(joint.covariance(), within_pairs.cov() / 60, rtol=0.02)


def test_kinds_of_outcome_that_are_layouts_equal_their_lone_fits():
    data = table().assign(grade=lambda d: pd.cut(d["y"], [-9, 0, 1, 9], labels=["poor", "fair", "good"]))
    outcomes = {"grade": "grade", "rate": tk.Rate("e2", time="weight"), "change": tk.Change("z", before="before")}
    joint = GLM.fit(data, outcomes=outcomes, fold_column="fold", **ROLES)
    for name, outcome in outcomes.items():
        assert joint.results[name].estimates == GLM.fit(data, outcome=outcome, fold_column="fold", **ROLES).estimates


def test_each_outcome_gets_the_warnings_of_its_lone_fit():
    data = table(800)
    data["cured"] = data["cured"].mask((data["v"] > 1) & (data["a"] == 1))
    roles = {**ROLES, "fold_column": "fold"}
    joint = GLM.fit(data, outcomes=["y", "cured", "z"], **roles)
    for name, own in joint.results.items():
        assert own.warnings == GLM.fit(data, outcome=name, **roles).warnings
    assert any(text.startswith("cured: ") and "have v >=" in text for text in joint.warnings)


def test_a_method_without_influence_values_claims_no_correlation():
    estimator = GLM.replace(method="g_computation", variance={"name": "bootstrap", "draws": 20}, folds=1)
    joint = estimator.fit(table(), outcomes=["y", "before"], **ROLES)
    assert np.isnan(joint.covariance().iloc[0, 1])
    row = joint.to_frame(adjust="max_t").loc["before: ate"]
    assert row["p_adjusted"] == pytest.approx(1 - (1 - row["p_value"]) ** 2, abs=0.005)


def test_adjustments_by_hand():
    p_values, apart = np.array([0.01, 0.04, np.nan, 0.03, 0.005]), np.eye(5)
    np.testing.assert_allclose(adjusted_p_values(p_values, apart, "holm", 0), [0.03, 0.06, np.nan, 0.06, 0.02])
    np.testing.assert_allclose(adjusted_p_values(p_values, apart, "fdr", 0), [0.02, 0.04, np.nan, 0.04, 0.02])
    np.testing.assert_allclose(adjusted_p_values(p_values, np.ones((5, 5)), "max_t", 0), p_values, atol=0.002)
    covariance, z = np.array([[4, 1.6], [1.6, 1]]), stats.norm.isf(0.02)
    inside = stats.multivariate_normal(cov=[[1, 0.8], [0.8, 1]]).cdf([z, z], lower_limit=[-z, -z])
    found = adjusted_p_values(np.array([0.04, 1e-12]), covariance, "max_t", 0)
    assert found[0] == pytest.approx(1 - inside, abs=0.003)
    assert found[1] == pytest.approx(2e-12, abs=0, rel=1e-6)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=5), st.sampled_from(["holm", "max_t", "fdr"]), st.floats(0, 1))
def test_adjusting_keeps_the_order_and_lies_below_bonferroni(p_values, method, correlation):
    raw = np.sort(p_values)
    adjusted = adjusted_p_values(raw, correlation + (1 - correlation) * np.eye(len(raw)), method, 0)
    assert (np.diff(adjusted) >= -1e-12).all()
    assert (raw - 1e-12 <= adjusted).all()
    assert (adjusted <= np.minimum(len(raw) * raw, 1) + 1e-12).all()


def test_an_ordinary_result_adjusts_too():
    result = GLM.fit(table(), outcome="cured", estimands=["ate", "att", "mean"], **ROLES)
    frame = result.to_frame(adjust="holm")
    assert frame["p_adjusted"].min() == pytest.approx(min(1, 2 * frame["p_value"].min()))
    assert frame["p_adjusted"].count() == 2
    with pytest.raises(tk.OptionError, match="Did you mean 'max_t'"):
        result.to_frame(adjust="maxt")


def test_negative_controls_are_outside_the_family(mixed):
    assert list(mixed) == ["y: ate", "cured: ate", "cured: rr", "death: ate", "steps: ate", "before: ate"]
    plain, wide = mixed.to_frame(), mixed.to_frame(simultaneous=True, adjust="holm")
    assert wide["p_adjusted"].isna().tolist() == [False] * 5 + [True]
    assert wide.loc["y: ate", "p_adjusted"] == pytest.approx(5 * plain.loc["y: ate", "p_value"], abs=0)
    assert (wide["ci_lower"] < plain["ci_lower"]).tolist() == [True] * 5 + [False]
    assert "No clear effect is seen on before" in repr(mixed)


def test_a_negative_control_that_moves_is_a_warning():
    with pytest.warns(tk.TmlekitWarning, match="negative control shows an effect"):
        GLM.fit(table(), outcomes=["y", "before"], negative_controls=["before"], treatment="a", covariates=[])


def test_it_saves_and_reports_without_the_plugin(mixed, tmp_path, monkeypatch):
    mixed.save(tmp_path / "all.tmle")
    monkeypatch.setattr(type(tk.get_registry()), "gather", lambda *_: [])
    opened = tk.load(tmp_path / "all.tmle")
    assert repr(opened) == repr(mixed)
    pd.testing.assert_frame_equal(opened.covariance(), mixed.covariance())
    assert opened.retarget(confidence_level=0.9)["y: ate"].ci[0] > mixed["y: ate"].ci[0]
    assert opened.curve("death: ate").index.tolist() == [0.5, 1]
    assert "percentage points" in opened._repr_html_()


def test_the_report_has_the_table_and_each_outcome(tmp_path):
    joint = GLM.fit(table(), outcomes={"<b>": "y"}, negative_controls=["cured"], **ROLES)
    joint.report(tmp_path / "all.html", unit={"<b>": "mmol/L"}, simultaneous=True)
    page = (tmp_path / "all.html").read_text(encoding="utf-8")
    for words in ("mmol/L", "percentage points", "Negative controls", "&lt;b&gt;: ate", "as good as random"):
        assert words in page
    assert "<b>" not in page
    assert len(joint.plot_forest().get_yticklabels()) == 2


def test_mediators_and_options_by_outcome_pass_through():
    data = table().assign(cured=lambda d: d["cured"].map({0: "ill", 1: "well"}))
    roles = {**ROLES, "mediators": ["z"], "fold_column": "fold"}
    joint = GLM.fit(data, outcomes=["y", "cured"], event={"cured": "ill"}, **roles)
    assert joint["cured: nie"] == GLM.fit(data, outcome="cured", event="ill", **roles)["nie"]


def test_results_of_tables_imputed_elsewhere_are_pooled():
    each = [GLM.fit(table(seed=seed), outcomes=["y", "z"], **ROLES) for seed in (1, 2)]
    assert tk.pool(each)["z: ate"] == tk.pool([joint.results["z"] for joint in each])["ate"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outcome": ["y", "z"]}, "use `outcomes`"),
        ({"outcome": ["e2", "e1"]}, "use `outcomes`"),
        ({"outcome": "y", "outcomes": ["z"]}, "not both"),
        ({"outcome": "y", "negative_controls": ["z"]}, "go with `outcomes`"),
        ({"outcomes": []}, "at least one outcome"),
        ({"outcomes": ["y", "y"]}, "label of its own"),
        ({"outcomes": ["y", ["e1", "e2"]]}, "needs a label"),
        ({"outcomes": ["y", "w"]}, "^w: .* is given as a covariate"),
        ({"outcomes": ["y", "cure"]}, "Did you mean 'cured'"),
        ({"outcomes": ["y", "z"], "estimands": {"y": ["ate"], "zz": ["att"]}}, "no outcome is labelled 'zz'"),
        ({"outcomes": ["cured", "y"], "estimands": ["or"]}, "^y: "),
        ({"outcomes": ["y"], "clusters": "village"}, "Did you mean 'cluster'"),
    ],
)
def test_bad_requests_are_refused_before_any_fit(arguments, message):
    learner = Counting()
    with pytest.raises(tk.TmlekitError, match=message):
        GLM.replace(propensity_learner=learner).fit(table(), **arguments, **ROLES)
    assert learner.fits == 0


def test_what_belongs_to_one_outcome_says_where_it_is(mixed):
    with pytest.raises(AttributeError, match=r"results\[label\].diagnostics"):
        _ = mixed.diagnostics
    with pytest.raises(tk.UnknownLabelError, match=r"results\['y'\]"):
        mixed["y"]
    with pytest.raises(tk.OptionError, match="all ratios"):
        mixed.contrast({"cured: rr": 1, "y: ate": -1})


def test_an_outcome_with_assumptions_of_its_own_is_not_given_the_usual_ones():
    outcomes = {"change": tk.Change("y", before="v"), "cured": "cured"}
    result = GLM.fit(table(), outcomes=outcomes, treatment="a", covariates=["w"])
    text = " ".join(repr(result).split())
    assert "A causal reading of cured assumes" in text and "parallel trends" in text
