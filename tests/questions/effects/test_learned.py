"""Rules that are learned in each fold."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import tmlekit as tk
import tmlekit_simulations as sim
from tables import glms

ROLES = {"outcome": "y", "treatment": "a", "covariates": ["w", "x", "kind"]}
LINEAR = glms(folds=4, variance="finite_sample")


def table(effect, n=600, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"w": rng.normal(size=n), "x": rng.normal(size=n), "kind": rng.choice([*"pqr"], n)})
    data["a"] = rng.binomial(1, expit(0.5 * data.x))
    return data.assign(y=data.x + data.a * effect(data) + 0.5 * rng.normal(size=n))


def learned(**options):
    return tk.Learned(**{"learner": "glm"} | options)


def treated(result):
    return result.inference.plan.assignments[0][0].probabilities[1]


def test_the_default_rule_gains_what_the_best_does():
    scenario = sim.get_scenario("learned_rule")
    data = scenario.draw(600)
    found = tk.TMLE().fit(data, **scenario.roles)["gain"]
    assert found.estimate == pytest.approx(0.5, abs=3 * found.std_error)
    best = tk.Difference(tk.Dynamic(lambda past, step: past["w3"]), tk.Static(1))
    roles = scenario.roles | {"estimands": {"gain": best}}
    drawn = sim.from_equations(scenario.sample.equations, name="best", roles=roles, draws=100_000)
    assert drawn.truth["gain"] == pytest.approx(scenario.truth["gain"], abs=4 * drawn.truth_mcse["gain"])


@pytest.mark.parametrize(("better", "sign"), [("larger", 1), ("smaller", -1)])
@pytest.mark.parametrize("design", [{}, {"weights": "weight", "cluster": "ward"}])
def test_a_rule_that_is_learned_exactly_is_the_known_rule(better, sign, design):
    data = table(lambda d: np.where(d.kind == "q", 3, -3))
    data = data.assign(weight=data.index % 3, ward=data.index // 6, y=data.y.mask(data.index % 7 == 0))
    known = tk.Dynamic(lambda past, step: ((past["kind"] == "q") == (sign > 0)).astype(int))
    estimands = {"rule": learned(better=better), "tree": learned(better=better, depth=2), "known": known}
    found = LINEAR.fit(data, **ROLES, **design, estimands=estimands).to_frame()[["estimate", "std_error"]]
    np.testing.assert_allclose(found.iloc[:2], found.iloc[[2, 2]], rtol=1e-7)


def test_a_rule_that_treats_everybody_gains_exactly_nothing():
    estimands = {"gain": tk.Difference(learned(), tk.Static(1))}
    found = LINEAR.fit(table(lambda d: 5), **ROLES, estimands=estimands)["gain"]
    assert (found.estimate, found.std_error) == (0, pytest.approx(0, abs=1e-15))
    assert not found.p_value < 1


def test_a_row_s_own_outcome_hardly_moves_its_treatment():
    """A nearest neighbour of itself would treat exactly the rows that did well under treatment."""
    from sklearn.neighbors import KNeighborsRegressor

    estimands = {"gain": tk.Difference(learned(learner=KNeighborsRegressor(1)), tk.Static(1))}
    found = LINEAR.fit(table(lambda d: 0), **ROLES, estimands=estimands)["gain"]
    assert abs(found.estimate) < 3 * found.std_error


@settings(max_examples=12, deadline=None, derandomize=True)
@given(cap=st.floats(0.05, 0.6), depth=st.sampled_from([None, 1, 3]), learner=st.sampled_from(["glm", "mean"]))
def test_the_cap_is_filled_by_those_who_gain_most(cap, depth, learner):
    data = table(lambda d: 3 + d.w, n=300).assign(weight=lambda d: d.index % 4)
    rule = learned(max_share=cap, depth=depth, learner=learner)
    chances = treated(LINEAR.fit(data, **ROLES, weights="weight", estimands={"it": rule}))
    assert np.average(chances, weights=data.weight) == pytest.approx(cap)
    assert learner == "mean" or np.average(data.w, weights=chances) > 0.3


def test_a_cap_treats_nobody_who_would_be_harmed():
    data = table(lambda d: np.where(d.kind == "q", 3, -3))
    chances = treated(LINEAR.fit(data, **ROLES, estimands={"it": learned(max_share=0.8)}))
    np.testing.assert_array_equal(chances, data.kind == "q")


def test_a_tree_can_be_read_saved_and_reported(tmp_path):
    data = table(lambda d: np.where((d.kind == "q") | (d.w > 0), 2, -2)).assign(w=lambda d: np.sign(d.w))
    rule = learned(depth=3, covariates=["w", "kind"], learner={"name": "glm", "formula": "w * kind"})
    LINEAR.fit(data, **ROLES, estimands={"it": rule}).save(tmp_path / "it.tmle")
    result = tk.load(tmp_path / "it.tmle")
    (tree,) = result.rules.values()
    assert dict(zip(tree["who"], tree["given 1"], strict=True)) == {
        "w <= -1 and kind = q": 1,
        "w <= -1 and kind != q": 0,
        "w > -1": 1,
    }
    assert (tree["agreement of folds"] == 1).all()
    assert "larger is better" in repr(result)
    assert "who" not in result.diagnostics.learners
    result.report(tmp_path / "report.html")
    assert "w &lt;= -1 and kind = q" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("depth", [None, 2])
def test_the_best_of_three_arms_with_imputed_covariates(depth):
    data, arm = table(lambda d: 0), np.arange(600) % 3
    data = data.assign(a=np.array([*"pqr"])[arm], x=data.x.mask(data.index % 40 == 0))
    data["y"] += 3 * (data.a == data.kind)
    result = LINEAR.fit(data, **ROLES, estimands={"it": learned(depth=depth)})
    given = result.inference.plan.assignments[0][0].probabilities.argmax(axis=0)
    assert (np.array([*"pqr"])[given] == data.kind).all()
    assert result["it"].estimate == pytest.approx(3, abs=3 * result["it"].std_error)


@pytest.mark.parametrize(
    ("options", "roles", "message"),
    [
        ({"better": "lower"}, {}, "'larger' or 'smaller'"),
        ({"max_share": 30}, {}, "max_share"),
        ({"covariates": ["w"]}, {}, "give its `depth`"),
        ({"covariates": ["kin"], "depth": 1}, {}, "Did you mean 'kind'"),
        ({}, {"treatment": "time"}, "counts as a dose"),
        (
            {},
            {"outcome": {"name": "time_to_event", "time": "time", "status": "status", "horizons": [1]}},
            "a time to an event",
        ),
    ],
)
def test_a_learned_rule_refuses(options, roles, message):
    data = table(lambda d: 0).assign(time=lambda d: np.exp(d.y), status=lambda d: d.index % 2)
    with pytest.raises(tk.TmlekitError, match=message):
        LINEAR.fit(data, **ROLES | roles, estimands={"it": learned(**options)})


def test_a_rule_needs_rows_that_are_held_out():
    with pytest.raises(tk.OptionError, match="three or more folds"):
        glms().fit(table(lambda d: 0), **ROLES, estimands={"it": learned()})
