import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn.metrics import log_loss, roc_auc_score

import tmlekit as tk
from tables import MEANS, REFERENCE, ROLES, confounded, glms, saturated, t40

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.PositivityWarning")

BOTH = ROLES | {"covariates": ["w", "x"]}
SIDES = ["first", "second", "smd_before", "first_weighted", "second_weighted", "smd_after"]


def test_balance_by_hand():
    # 15 of 20 treated rows and 5 of 20 controls have w = 1. The ATT reweights the controls to the treated.
    table = saturated().fit(t40(), **ROLES, estimands=["ate", "att"]).diagnostics.balance.set_index("comparison")
    before = [0.75, 0.25, 0.5 / np.sqrt(0.75 * 0.25)]
    assert table.loc["1 vs 0", SIDES].tolist() == pytest.approx([*before, 0.5, 0.5, 0])
    assert table.loc["1 vs 0 | a=1", SIDES].tolist() == pytest.approx([*before, 0.75, 0.75, 0])


def test_balance_uses_measured_values_sampling_weights_and_the_bound():
    rng = np.random.default_rng(0)
    data = confounded(300).assign(k=rng.uniform(0.5, 2, 300), g=rng.choice(list("pqr"), 300), same=0.1)
    data["x"] = (1e9 + data.x).mask(rng.random(300) < 0.2)
    roles = ROLES | {"covariates": ["w", "x", "g", "same"]}
    diagnostics = glms(propensity_bound=0.3, imputer="indicator").fit(data, **roles, weights="k").diagnostics
    table = diagnostics.balance.set_index("covariate")
    assert table.index.tolist() == ["w", "x", "x: (missing)", "g: p", "g: q", "g: r", "same"]
    data["ipw"] = data.k / diagnostics.propensities.to_numpy()[data.index, data.a].clip(0.3)
    arms = [data.dropna().query(f"a == {level}") for level in (1, 0)]
    sd = np.sqrt(np.mean([np.cov(arm.x, aweights=arm.k) for arm in arms]))
    for column, weights in {"smd_before": "k", "smd_after": "ipw"}.items():
        first, second = (np.average(arm.x - 1e9, weights=arm[weights]) for arm in arms)
        assert table.loc["x", column] == pytest.approx((first - second) / sd)
    assert table.loc["g: p", "first"] == pytest.approx(np.average(data.g == "p", weights=data.k * data.a))
    assert table.loc["same", ["smd_before", "smd_after"]].tolist() == [0, 0]


def test_saturated_weights_balance_every_step():
    case = {"outcome": "y", "treatment": ["a1", "a2"], "covariates": ["w"], "time_varying": [[], ["l"]]}
    rng = np.random.default_rng(0)
    w = rng.binomial(1, 0.5, 1000)
    a1 = rng.binomial(1, 0.3 + 0.4 * w)
    level = rng.binomial(1, 0.25 + 0.5 * a1)
    data = {"w": w, "a1": a1, "l": level, "a2": rng.binomial(1, 0.25 + 0.5 * level), "y": rng.normal(size=1000)}
    table = saturated().fit(data, **case, estimands=MEANS).diagnostics.balance
    assert (table.query("covariate == 'l'").smd_before.abs() > 0.2).tolist() == [True, True]
    np.testing.assert_allclose(table.smd_after, 0, atol=1e-12)


def test_weights_by_hand():
    table = saturated().fit(t40(), **ROLES).diagnostics.weights
    # In each arm, 15 rows weigh 4/3 and 5 weigh 4.
    assert table[["following", "effective_size", "median", "max"]].iloc[0].tolist() == pytest.approx([20, 15, 4 / 3, 4])


def test_who_lacks_overlap():
    data = confounded(400).assign(frail=np.arange(400) < 40).eval("a = a * (1 - frail)")
    with pytest.warns(tk.PositivityWarning):
        diagnostics = glms().fit(data, **ROLES | {"covariates": ["x", "frail"]}).diagnostics
    assert sorted(diagnostics.lacking_overlap.row) == list(range(40))
    assert diagnostics.weights.set_index("mean").share_lacking.to_dict() == {"mean[1]": 0.1, "mean[0]": 0}
    assert diagnostics.overlap_profile.set_index("covariate").loc["frail", ["lacking", "others"]].tolist() == [1, 0]


def test_opposite_extremes_do_not_cancel_in_the_overlap_profile():
    data = confounded(400).assign(a=lambda d: (d.w + 0.2 * d.x > 0).astype(int))
    profile = glms().fit(data, **ROLES).diagnostics.overlap_profile.set_index("mean")
    assert profile.smd["mean[1]"] < -1
    assert profile.smd["mean[0]"] > 1


def test_risks_and_calibration_are_those_of_the_held_out_predictions():
    data = pd.read_csv(REFERENCE / "point.csv")
    roles = {"outcome": "days_missing", "treatment": "a", "covariates": ["w1", "w2"], "weights": "weight"}
    diagnostics = glms(folds=3).fit(data, **roles).diagnostics
    risks, chances = diagnostics.risks.set_index("model"), diagnostics.propensities[1]
    assert risks.risk["treatment"] == pytest.approx(log_loss(data.a, chances, sample_weight=data.weight))
    assert risks.auc["treatment"] == pytest.approx(roc_auc_score(data.a, chances, sample_weight=data.weight))
    own = diagnostics.predictions.query("followed")
    assert risks.risk["outcome"] == pytest.approx(
        np.average((own.target - own.initial) ** 2, weights=data.weight[own.row])
    )
    lowest = data.loc[chances.nsmallest(80).index]
    first = diagnostics.calibration.query("model == 'treatment'").iloc[0]
    assert (first.rows, first.observed) == pytest.approx((80, np.average(lowest.a, weights=lowest.weight)))


def test_a_saturated_model_is_calibrated():
    table = saturated().fit(t40(), **ROLES).diagnostics.calibration
    np.testing.assert_allclose(table.predicted, table.observed)
    assert table.rows.min() >= 10


def test_the_most_influential_row_moves_the_estimate_as_stated():
    data = confounded(2000)
    data.loc[17, "y"] += 30
    result = glms().fit(data, **BOTH)
    top = result.diagnostics.influential(count=3)
    change = glms().fit(data.drop(17), **BOTH)["ate"].estimate - result["ate"].estimate
    assert top.index[0] == 17
    assert top.change_if_dropped[17] == pytest.approx(change, rel=0.1)


def test_stability_equals_fitting_again():
    data = confounded(300)
    table = glms().fit(data, **BOTH).diagnostics.stability(bounds=[0.3], clips=[0.2]).set_index("value")
    for value, options in {
        "0.3": {"propensity_bound": 0.3},
        "0.2": {"prediction_clip": 0.2},
        "identity": {"link": "identity"},
    }.items():
        assert table.estimate[value] == glms(**options).fit(data, **BOTH)["ate"].estimate
    assert table.estimate["0.3"] != table.estimate[""]


@pytest.mark.parametrize(
    ("variance", "used"), [("finite_sample",) * 2, ({"name": "bootstrap", "draws": 20}, "influence")]
)
def test_stability_keeps_the_variance_unless_it_resamples(variance, used):
    result = glms(variance=variance).fit(confounded(100), **BOTH)
    table = result.diagnostics.stability(bounds=[], clips=[], links=["logistic"])
    assert table.std_error.tolist() == [result["ate"].std_error, result.retarget(variance=used)["ate"].std_error]


def test_every_plot_returns_the_axis_it_is_given(fitted):
    result = fitted("binary")
    projected = glms().fit(confounded(100), **ROLES, estimands={"trend": tk.Projection("w")})
    owners = (result, result.diagnostics, result.sensitivity)
    plots = [getattr(owner, name) for owner in owners for name in dir(owner) if name.startswith("plot_")]
    assert len(plots) == 13
    for plot in plots:
        figure = Figure(figsize=(3, 7))
        ax = figure.add_subplot()
        others = {"plot_curves": fitted("survival").plot_curves, "plot_projection": projected.plot_projection}
        assert others.get(plot.__name__, plot)(ax=ax) is ax
        assert ax.has_data()
        assert figure.get_figheight() == 7
    assert not pyplot.get_fignums()


def test_plots_show_the_numbers_of_the_tables(fitted):
    result = fitted("survival")
    ax = result.plot_curves()
    assert [line.get_ydata().tolist() for line in ax.lines] == [result.curve(name).estimate.tolist() for name in MEANS]
    result = fitted("binary")
    ax = result.plot_forest(["rr", "or"])
    assert (ax.get_xscale(), list(ax.collections[1].get_offsets()[:, 0])) == (
        "log",
        [result["rr"].estimate, result["or"].estimate],
    )
    table = result.diagnostics.balance.query("comparison == '1 vs 0'").set_index("covariate")
    ax = result.diagnostics.plot_balance(most=3)
    shown = [label.get_text() for label in ax.get_yticklabels()]
    assert ax.lines[1].get_xdata().tolist() == table.smd_after[shown].abs().tolist()
    pyplot.close("all")


@pytest.mark.parametrize(
    ("kind", "ask", "reason"),
    [
        ("dose", lambda r: r.diagnostics.plot_propensities(), "it is a dose"),
        ("bare", lambda r: r.diagnostics.plot_balance(), "no covariates"),
        ("arms", lambda r: r.diagnostics.plot_learners(), "No model is a stack"),
        ("arms", lambda r: r.diagnostics.plot_calibration("outcom"), "Did you mean 'outcome'"),
        ("arms", lambda r: r.diagnostics.for_repeat(99), "no repeat 99"),
        ("arms", lambda r: r.plot_curves(), "survival"),
        ("binary", lambda r: r.plot_forest(["ate", "rr"]), "log scale"),
        ("survival", lambda r: r.diagnostics.plot_weights(step=3), "1 to 2"),
        ("no events", lambda r: r.diagnostics.influential("rr"), "no standard error"),
    ],
)
def test_what_does_not_apply_is_refused(fitted, kind, ask, reason):
    with pytest.raises(tk.TmlekitError, match=reason):
        ask(fitted(kind))
