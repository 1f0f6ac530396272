from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tmlekit as tk
from tables import REFERENCE, ROLES, glms, saturated, t40

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")

# From DoubleML 0.11.4, by doubleml_values.py.
DOUBLEML = {
    "ate": {
        "bounds": [1.3652523086217976, 2.336561286944816, 0.536240341260612, 3.074232671881635],
        "robustness": 0.1883935727051414,
    },
    "att": {
        "bounds": [2.146094893380502, 3.3240109008022007, 1.1722907460666876, 4.385211845523468],
        "robustness": 0.22440632634789684,
    },
}
SCENARIO = {"cf_y": 0.04, "cf_d": 0.07, "rho": 0.8}


def strength(ratio):
    return ratio + np.sqrt(ratio * (ratio - 1))


def test_e_value_of_smoking_and_lung_cancer():
    # Hammond and Horn's study, as the README of R's EValue package works it out.
    assert tk.e_value(10.73, (8.02, 14.36))[1:3] == pytest.approx((20.94777, 15.52336), abs=5e-6)


def test_e_value_of_a_protective_effect_uses_the_upper_limit():
    assert tk.e_value(0.80, (0.71, 0.91))[1:3] == pytest.approx((1.81, 1.43), abs=0.005)
    assert tk.e_value(1.06, (0.93, 1.22)).e_value_ci == 1
    with pytest.raises(tk.OptionError, match="inside its interval"):
        tk.e_value(2, (3, 4))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.floats(1, 100))
def test_a_confounder_as_strong_as_the_e_value_explains_the_ratio(ratio):
    e = tk.e_value(1 / ratio).e_value
    assert e * e / (2 * e - 1) == pytest.approx(ratio)


def test_every_contrast_of_two_risks_has_the_e_value_of_their_ratio():
    data = pd.concat([t40()] * 4)
    result = saturated().fit(data, **ROLES, estimands=["ate", "rr", "or"])
    for label in result:
        assert result.sensitivity.e_value(label) == pytest.approx((2, 2 + 2**0.5, strength(result["rr"].ci[0]), False))
    recoded = saturated().fit(data.assign(y=data.y + 1), **ROLES)
    assert recoded.sensitivity.e_value() == pytest.approx(result.sensitivity.e_value())


def test_e_value_of_a_continuous_outcome_is_standardised():
    data = t40().assign(y=lambda d: 100 + 50 * d.y)
    found = saturated().fit(data, **ROLES, outcome_kind="continuous").sensitivity.e_value()
    ratio = np.exp(0.91 * 15 / data.y.std())
    assert found == pytest.approx((ratio, strength(ratio), 1, True))


def aipw(tracks):
    """DoubleML's estimator, on the same predictions."""
    for track in tracks:
        (mean,) = tk.recurse([track])
        shift = mean.influence.mean()
        members = track.weights * (1 if track.population is None else track.population)
        yield replace(mean, value=mean.value + shift, influence=mean.influence - shift * members)


@pytest.mark.parametrize("label", DOUBLEML)
def test_bounds_match_doubleml(label):
    estimator, expected = glms(propensity_bound=0), DOUBLEML[label]
    roles = {"outcome": "days", "treatment": "a", "covariates": ["w1", "w2", "w3"], "estimands": [label]}
    tmle = estimator.fit(pd.read_csv(REFERENCE / "point.csv"), **roles)
    lower, upper = tmle.sensitivity.bounds(**SCENARIO)[:2]
    assert upper - lower == pytest.approx(np.diff(expected["bounds"])[0], rel=1e-7)

    same = tmle.retarget(method=lambda tracks: list(aipw(tracks)), variance="influence").sensitivity
    bounds, wanted = np.array(same.bounds(**SCENARIO)), np.array(expected["bounds"])
    np.testing.assert_allclose(bounds[:2], wanted[:2], rtol=1e-7)
    assert same.robustness_value(rho=0.8).estimate == pytest.approx(expected["robustness"], abs=2e-5)
    # DoubleML has the two bounds' standard errors the other way round; the jackknife below settles which is right.
    # It divides a variance by n, not n - 1, and for the ATT it takes the share treated as known.
    margins = np.abs(bounds[2:] - bounds[:2])[::-1] * np.sqrt(799 / 800)
    np.testing.assert_allclose(margins, np.abs(wanted[2:] - wanted[:2]), rtol=1e-6 if label == "ate" else 0.02)


@pytest.mark.parametrize("label", ["ate", "att"])
def test_each_bound_has_its_own_standard_error(label):
    def bounds(table):
        result = saturated().fit(table, **ROLES, estimands=[label], outcome_kind="continuous")
        return np.array(result.sensitivity.bounds(cf_y=0.3, cf_d=0.3))

    # A skewed outcome among the treated ties the estimate to the residual variance, so the two errors differ.
    rows = [(w, a, y * (1 + 9 * a)) for w, a in [(0, 0), (0, 0), (0, 1), (1, 0), (1, 1), (1, 1)] for y in (0, 0, 0, 1)]
    data = pd.DataFrame(rows * 40, columns=["w", "a", "y"])
    whole, without = bounds(data), np.array([bounds(data.drop(row))[:2] for row in range(len(rows))])
    jackknife = np.sqrt((len(data) - 1) * without.var(axis=0))
    np.testing.assert_allclose(np.abs(whole[2:] - whole[:2]) / 1.96, jackknife, rtol=0.01)
    assert jackknife[1] > 1.2 * jackknife[0]


def test_bounds_by_hand():
    # The cells' variances are 0.16 (30 rows) and 0.24 (10 rows); the weights 4/3 and 4 give nu^2 = 16/3.
    bounds = saturated().fit(t40(), **ROLES).sensitivity.bounds(cf_y=0.1, cf_d=0.2)
    bias = np.sqrt(0.1 * 0.25 * 0.18 * 16 / 3)
    assert bounds[:2] == pytest.approx((0.3 - bias, 0.3 + bias))


def test_bounds_respect_weights_clusters_and_subgroups():
    def bounds(data, label=None, **roles):
        return saturated().fit(data, **ROLES | roles).sensitivity.bounds(label, **SCENARIO)

    data = t40().assign(k=lambda d: 1 + 2 * d.w, id=range(40))
    assert bounds(data, weights="k")[:2] == pytest.approx(bounds(data.loc[data.index.repeat(data.k)])[:2])
    assert bounds(pd.concat([data] * 5), cluster="id") == pytest.approx(bounds(data, cluster="id"))
    within = bounds(data, "ate[w=1]", estimands={"ate": tk.Subgroups("w")})
    alone = bounds(data[data.w == 1], covariates=[])
    assert within[:2] == pytest.approx(alone[:2])
    assert (within.ci_upper - within.upper) * np.sqrt(39 / 40) == pytest.approx(
        (alone.ci_upper - alone.upper) * np.sqrt(19 / 20)
    )


def test_bounds_hold_the_truth_behind_a_hidden_confounder():
    rng = np.random.default_rng(0)
    w, hidden = rng.binomial(1, 0.5, (2, 20_000))
    a = rng.binomial(1, 0.2 + 0.2 * w + 0.4 * hidden)
    data = {"w": w, "a": a, "y": a + w + 2 * hidden + rng.normal(size=len(a)), "u": hidden}
    short, long = (glms().fit(data, **ROLES | {"covariates": names}) for names in (["w"], ["w", "u"]))
    noise = [result.diagnostics.risks.set_index("model").risk["outcome"] for result in (short, long)]
    squares = [np.mean(1 / result.diagnostics.propensities.prod(axis=1)) for result in (short, long)]
    bounds = short.sensitivity.bounds(cf_y=1 - noise[1] / noise[0], cf_d=1 - squares[0] / squares[1])
    assert bounds.ci_lower < 1 < short["ate"].ci[0]


@pytest.mark.parametrize("kind", ["binary", "subgroups", "single"])
def test_the_robustness_value_brings_the_bounds_to_zero(fitted, kind):
    sensitivity = fitted(kind).sensitivity
    value = sensitivity.robustness_value()
    assert sensitivity.bounds(cf_y=value.estimate, cf_d=value.estimate).lower == pytest.approx(0, abs=1e-9)
    assert sensitivity.bounds(cf_y=value.ci, cf_d=value.ci).ci_lower == pytest.approx(0, abs=1e-9)


def test_no_confounding_gives_the_reported_interval(fitted):
    result = fitted("survey")
    assert result.sensitivity.bounds(cf_y=0, cf_d=0)[2:] == pytest.approx(result["ate"].ci)
    assert result.sensitivity.robustness_value(null=result["ate"].ci[0] + 0.01).ci == 0


def test_the_causal_gap_shifts_a_difference_and_scales_a_ratio():
    result = saturated().fit(t40(), **ROLES, estimands=["ate", "rr"])
    assert result.sensitivity.causal_gap("ate", [0.1]).iloc[0].tolist() == pytest.approx(
        [0.2, *np.subtract(result["ate"].ci, 0.1)]
    )
    assert result.sensitivity.causal_gap("rr", [2]).iloc[0].tolist() == pytest.approx(
        [1, *np.divide(result["rr"].ci, 2)]
    )


@pytest.mark.parametrize(
    ("kind", "method", "label", "reason"),
    [
        ("survival", "e_value", "ate", "given once"),
        ("survival", "robustness_value", "ate", "one time step"),
        ("dose", "e_value", None, "two levels"),
        ("dose", "robustness_value", None, "static, dynamic or stochastic"),
        ("single", "e_value", None, "risk in each arm"),
        ("binary", "robustness_value", "rr", "difference of two"),
        ("no events", "e_value", "ate", "events"),
        ("no events", "causal_gap", "rr", "has none"),
    ],
)
def test_what_does_not_apply_is_refused(fitted, kind, method, label, reason):
    with pytest.raises(tk.OptionError, match=reason):
        getattr(fitted(kind).sensitivity, method)(label)


def test_impossible_shares_are_refused(fitted):
    with pytest.raises(tk.OptionError, match="shares from 0 to 1"):
        fitted("binary").sensitivity.bounds(cf_y=3, cf_d=3)
