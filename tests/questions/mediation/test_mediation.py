"""Natural direct and indirect effects, against the mediation formula."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tmlekit as tk
import tmlekit_simulations as sim
from tables import binary_table
from tmlekit.testing import check_influence
from tmlekit.testing.estimands import _Saturated

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")

ROLES = {"outcome": "y", "treatment": "a", "covariates": ["x1"], "mediators": ["m"]}
SATURATED = tk.TMLE(outcome_learner=_Saturated(), propensity_learner=_Saturated(), folds=1, propensity_bound=0)
GLM = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=2)
SCENARIO = sim.get_scenario("mediation")
DRAWN = {key: value for key, value in SCENARIO.roles.items() if key != "estimands"}


def by_formula(table, a, b):
    """The sum over x1 and m of E[Y | a, m, x1] P(m | b, x1) P(x1)."""
    outcomes = table[table.a == a].groupby(["x1", "m"]).y.mean()
    mediators = table[table.a == b].groupby("x1").m.value_counts(normalize=True)
    return ((outcomes * mediators).groupby("x1").sum() * table.x1.value_counts(normalize=True)).sum()


def test_a_table_by_hand():
    # (a, m): rows and events. P(m = 1) is 1/4 untreated and 3/4 treated; the risks are 0.2, 0.4, 0.5 and 0.9.
    cells = {(0, 0): (30, 6), (0, 1): (10, 4), (1, 0): (10, 5), (1, 1): (30, 27)}
    rows = [(a, m, int(row < events)) for (a, m), (size, events) in cells.items() for row in range(size)]
    table = pd.DataFrame(rows, columns=["a", "m", "y"])
    estimands = ["ate", "nde", "nie", "share_mediated"]
    result = SATURATED.replace(variance="influence").fit(table, **ROLES | {"covariates": []}, estimands=estimands)
    assert result.to_frame()["estimate"].tolist() == pytest.approx([0.55, 0.35, 0.2, 0.2 / 0.55])
    # The delta method for 3/4 x 0.5 + 1/4 x 0.9, whose three shares are independent.
    variance = 0.75**2 * 0.25 / 10 + 0.25**2 * 0.09 / 30 + 0.4**2 * 0.1875 / 40
    assert result["mean[1, mediators under 0]"].std_error ** 2 == pytest.approx(variance * 80 / 79)


@pytest.mark.parametrize("wrong", ["outcome_learner", "propensity_learner"])
def test_either_set_of_models_may_be_wrong(wrong):
    table = binary_table(["a", "m", "y"])
    result = SATURATED.replace(**{wrong: "mean"}).fit(table, **ROLES)
    assert result["nde"].estimate == pytest.approx(by_formula(table, 1, 0) - by_formula(table, 0, 0))
    assert result["nie"].estimate == pytest.approx(by_formula(table, 1, 1) - by_formula(table, 1, 0))


class Later:
    """Another question's estimand, made only when its test runs."""

    def __init__(self, make):
        self.make = make

    def plan(self, planner):
        return planner.plan(self.make())


@pytest.mark.parametrize(
    "estimand",
    [
        "nde",
        "nie",
        "share_mediated",
        "ato",
        tk.Mean(tk.CrossWorld(0, mediators_under=1), treated_with=1),
        tk.Mean(tk.CrossWorld(1, mediators_under=0), treated_with=1),
        Later(lambda: tk.Projection("x1", "nie")),
        tk.Incremental(2),
    ],
)
def test_influence_values_are_the_derivative_with_losses_before_and_after_the_mediator(estimand):
    table = binary_table(["a", "m", "y"])
    table = pd.concat([table, table[::3].assign(y=np.nan), table[::4].assign(m=np.nan, y=np.nan)], ignore_index=True)
    check_influence(estimand, table, **ROLES)


def test_other_estimands_keep_their_meaning_beside_mediators():
    table = binary_table(["a", "m", "y"])
    estimands = {name: name for name in ("ate", "att", "ato", "rr")} | {
        "rule": tk.Dynamic(lambda history, step: history["x1"] > 0),
        "chance": tk.Stochastic(0.3),
        "flipped": tk.Modified(lambda a, history, step: 1 - a),
        "natural": tk.Natural(),
    }
    estimator = SATURATED.replace(variance="influence")
    plain = estimator.fit(table, **ROLES | {"mediators": None}, estimands=estimands).to_frame()
    beside = estimator.fit(table, **ROLES, estimands=estimands | {"nde": "nde"}).to_frame()
    pd.testing.assert_frame_equal(beside.drop("nde"), plain, rtol=1e-6)


def test_three_arms_and_a_mediator_of_text():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.integers(count, size=600) for name, count in {"x1": 2, "a": 3, "m": 3}.items()})
    table = table.assign(y=rng.normal(table.a * table.m), m=table.m.map(dict(enumerate("pqr"))))
    result = SATURATED.fit(table, **ROLES)
    assert result["nie[2 vs 0]"].estimate == pytest.approx(by_formula(table, 2, 2) - by_formula(table, 2, 0))


@settings(max_examples=4, deadline=None, derandomize=True)
@given(seed=st.integers(0, 100), method=st.sampled_from(["tmle", "aipw"]))
def test_the_effects_sum_to_the_total_with_weights_clusters_and_gaps(seed, method):
    table, rng = SCENARIO.draw(300, seed), np.random.default_rng(seed)
    table = table.assign(k=rng.uniform(1, 3, 300), c=np.arange(300) // 5)
    table.loc[:5, "w1"] = table.loc[10:30, "y"] = np.nan
    result = GLM.replace(method=method).fit(table, **DRAWN, weights="k", cluster="c")
    assert result.nuisance.imputations > 1
    assert result["nde"].estimate + result["nie"].estimate == pytest.approx(result["ate"].estimate, abs=1e-12)


def test_the_defaults_find_the_truth_and_survive_saving(tmp_path):
    result = tk.TMLE().fit(SCENARIO.draw(2000), **DRAWN, estimands=list(SCENARIO.truth))
    for label, truth in SCENARIO.truth.items():
        assert abs(result[label].estimate - truth) < 3.5 * result[label].std_error
    assert "no confounder of mediator and outcome is affected" in " ".join(str(result).split())
    result.save(tmp_path / "saved.tmle")
    again = tk.load(tmp_path / "saved.tmle").retarget()
    pd.testing.assert_frame_equal(again.to_frame(), result.to_frame())
    assert again.nuisance.sample.roles.post_treatment == ["m1", "m2"]


def test_the_robust_variance_adds_nothing_where_every_cell_is_full():
    table = binary_table(["a", "m", "y"])
    plain, robust = (SATURATED.replace(variance=name).fit(table, **ROLES) for name in ("influence", "robust"))
    assert robust["nde"].std_error == pytest.approx(plain["nde"].std_error, rel=0.02)
    assert robust["nie"].std_error == pytest.approx(plain["nie"].std_error, rel=0.1)


def test_a_known_propensity_is_not_used_given_the_mediators():
    known = {"name": "known", "propensity": 0.5, "otherwise": "glm"}
    result = GLM.replace(propensity_learner=known).fit(SCENARIO.draw(400), **DRAWN)
    before, after = (result.nuisance.fits[0].predictions.propensities[step] for step in (0, 1))
    assert np.ptp(before) == 0
    assert np.ptp(after) > 0.3


def test_a_learner_of_some_covariates_still_sees_the_mediators():
    table, subset = SCENARIO.draw(400), {"name": "subset", "learner": "glm", "covariates": ["w1"]}
    some = GLM.replace(outcome_learner=subset, propensity_learner=subset).fit(table, **DRAWN)
    assert some["nie"].estimate == pytest.approx(GLM.fit(table, **DRAWN | {"covariates": ["w1"]})["nie"].estimate)


def test_warnings():
    table = SCENARIO.draw(400)
    noise = GLM.fit(table.assign(y=np.random.default_rng(0).normal(size=400)), **DRAWN, estimands=["share_mediated"])
    assert any("share_mediated divides by an effect" in text for text in noise.warnings)
    flat = GLM.replace(propensity_learner="mean").fit(table, **DRAWN)
    assert any("the same chance, whatever its mediators" in text for text in flat.warnings)
    apart = GLM.fit(table.assign(m1=table.m1 + 8 * table.a), **DRAWN)
    assert any("Positivity is in doubt for mean[1, mediators under 0]" in text for text in apart.warnings)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"mediators": None, "estimands": ["nde"]}, "need `mediators`"),
        ({}, {"mediators": ["w1"]}, "a covariate and as a mediator"),
        ({}, {"mediators": ["gappy"]}, "a gap where the outcome is known"),
        ({}, {"mediators": ["constant"]}, "same value in every row"),
        (
            {},
            {"outcome": {"name": "time_to_event", "time": "y", "status": "m2", "horizons": [1]}, "mediators": "m1"},
            "time to an event",
        ),
        ({}, {"treatment": ["a", "m2"], "mediators": "m1"}, "one treatment"),
        ({}, {"treatment": "m1", "mediators": "m2", "estimands": {"shift": tk.Shift(add=1)}}, "is a dose"),
        ({}, {"covariates": ["w1", "site"], "sites": ["site"]}, "as a site"),
        ({}, {"history": 0}, "leave them out"),
        ({}, {"estimands": {"rule": Later(lambda: tk.Learned())}}, "needs one step"),
        ({"method": "ipw"}, {}, "given the mediators as known"),
        ({"method": "collaborative"}, {}, "does not cover mediation"),
        ({"method": "dr_tmle"}, {}, "does not cover mediation"),
        ({"fluctuation": "single"}, {}, "one time step"),
        ({"outcome_learner": {"name": "glm", "formula": "a + w1"}}, {}, "leaves out 'm1'"),
    ],
)
def test_refusals(options, arguments, message):
    table = SCENARIO.draw(200)
    table = table.assign(gappy=table.m1.where(table.index > 3), constant=1, site=table.index % 20)
    with pytest.raises(tk.TmlekitError, match=message):
        GLM.replace(**options).fit(table, **DRAWN | arguments)
