"""Each truth against a route that does not share its formula."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import tmlekit as tk
import tmlekit_simulations as sim
from tmlekit_simulations.scenarios import FACTORIES

GLM = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1, propensity_bound=0, progress=False)
PUBLISHED = ["kang_schafer", "luque_fernandez", "sparse_overlap", "statins"]
BY_HAND = ["joint_exposures", "transport", "curved_trial"]  # they have no equations to intervene in


def coin(chance):
    return lambda past, n, rng: (rng.random(n) < chance(past)).astype(int)


def assert_close(scenario, expected):
    assert scenario.truth.keys() == expected.keys()
    for label, value in expected.items():
        assert scenario.truth[label] == pytest.approx(value, abs=4 * scenario.truth_mcse[label] + 1e-9), label


@pytest.mark.parametrize("parameters", [{}, {"effect": 0.3, "overlap": 0.6}])
@pytest.mark.parametrize("name", [name for name in FACTORIES if name not in (*PUBLISHED, *BY_HAND, "learned_rule")])
def test_exact_truths_match_an_intervention(name, parameters):
    stated = sim.get_scenario({"name": name, **parameters})
    stated = stated.only(list(stated.truth))
    drawn = sim.from_equations(stated.sample.equations, name=name, roles=stated.roles, draws=400_000)
    assert_close(drawn, stated.truth)


@pytest.mark.parametrize("name", PUBLISHED[:3])
def test_published_truths_match_right_models_on_a_large_draw(name):
    scenario = sim.get_scenario(name)
    roles = {**scenario.roles, "covariates": scenario.models["outcome"]["right"], "estimands": list(scenario.truth)}
    result = GLM.fit(scenario.draw(500_000), **roles)
    for label, truth in scenario.truth.items():
        found = result[label]
        gap = np.log(found.estimate / truth) if found.log_scale else found.estimate - truth
        assert abs(gap) < 4 * found.std_error


@pytest.mark.parametrize("name", BY_HAND)
def test_truths_by_quadrature_match_right_models_on_a_large_draw(name):
    scenario = sim.get_scenario(name)
    result = GLM.fit(scenario.draw(30_000), **scenario.roles)
    for label in result:
        found = result[label]
        gap = (
            np.log(found.estimate / scenario.truth[label])
            if found.log_scale
            else found.estimate - scenario.truth[label]
        )
        assert abs(gap) < 4 * found.std_error


def test_the_truth_of_statins_matches_its_risks_on_a_large_draw():
    scenario = sim.get_scenario("statins")
    t = scenario.draw(1_000_000)
    logit = -6.25 + 0.45 * (t.age - 39) ** 0.5 + 1.75 * t.diabetes + 0.29 * np.exp(t.risk + 1)
    logit += 0.14 * t.log_ldl**2 * (t.log_ldl > np.log(120))
    treated, untreated = expit(logit - 0.75 + 0.35 * (5 - t.log_ldl) * (t.log_ldl < np.log(130))), expit(logit)
    assert (treated - untreated).mean() == pytest.approx(scenario.truth["ate"], abs=4 * (treated - untreated).sem())
    for _, residuals in (t.y - treated.where(t.a == 1, untreated)).groupby(t.a):
        assert abs(residuals.mean()) < 4 * residuals.sem()


@pytest.mark.parametrize("name", FACTORIES)
def test_every_built_in_runs_under_its_own_labels(name):
    estimator = GLM.replace(folds=3) if name == "learned_rule" else GLM
    runs = sim.Study(scenarios=[name], estimators={"tmle": estimator}, sizes=[500], replicates=2).run(n_jobs=1)
    assert not (errors := runs.problems().query("kind == 'error'")["message"].tolist()), errors[0]
    assert np.isfinite(runs.replicates["std_error"]).all()


def test_policies_over_time_by_hand():
    equations = {
        "a1": coin(lambda past: 0.5),
        "l": coin(lambda past: 0.25 + 0.5 * past["a1"]),
        "a2": coin(lambda past: 0.25 + 0.5 * past["l"]),
        "y": coin(lambda past: 0.1 + 0.2 * past["a1"] + 0.3 * past["l"] + 0.2 * past["a2"]),
    }
    estimands = {
        "ate": "ate",
        "sequence": tk.Static([1, 0]),
        "dynamic": tk.Dynamic(lambda history, step: history["l"] if step == 2 else 1),
        "stochastic": tk.Stochastic({0: 0.8, 1: 0.2}),
        "flipped": tk.Modified(lambda given, history, step: 1 - given if step == 2 else 1 + 0 * given),
        "squared": tk.Function(lambda mean: mean**2, [tk.Natural()]),
    }
    roles = {"outcome": "y", "treatment": ["a1", "a2"], "covariates": [], "time_varying": [[], ["l"]]}
    scenario = sim.from_equations(equations, name="two", roles=roles | {"estimands": estimands}, draws=400_000)
    by_hand = {"ate": 0.55, "sequence": 0.525, "dynamic": 0.675, "stochastic": 0.285, "flipped": 0.6, "squared": 0.2025}
    assert_close(scenario, by_hand)
    assert scenario.truth_mcse["sequence"] == pytest.approx((0.525 * 0.475 / 400_000) ** 0.5, rel=0.35)


def test_survival_by_hand_and_what_the_analyst_sees():
    equations = {"_frail": coin(lambda past: 0.5), "a": coin(lambda past: 0.5)}
    for t in (1, 2, 3):
        equations |= {f"o{t}": coin(lambda past: 0.8), f"y{t}": coin(lambda past: 0.5 - 0.3 * past["a"])}
    roles = {"outcome": ["y1", "y2", "y3"], "observed": ["o1", "o2", "o3"], "treatment": "a", "covariates": []}
    scenario = sim.from_equations(equations, name="s", roles=roles | {"estimands": ["ate", "rmst"]}, draws=200_000)
    assert_close(scenario, {"ate": 0.5**3 - 0.8**3, "rmst": (0.8 + 0.64) - (0.5 + 0.25)})
    table = scenario.draw(500)
    assert "_frail" not in table
    assert (table.y3.isna() == (table.o3 == 0)).all()
    assert (table.y3[table.y1 == 1] == 1).all()


def test_weights_define_the_population():
    equations = {"w": coin(lambda past: 0.5), "k": lambda past, n, rng: 1 + 2 * past["w"], "a": coin(lambda past: 0.5)}
    equations["y"] = lambda past, n, rng: past["a"] * past["w"]
    roles = {"outcome": "y", "treatment": "a", "covariates": ["w"], "weights": "k"}
    assert_close(sim.from_equations(equations, name="w", roles=roles, draws=100_000), {"ate": 0.75})


@pytest.mark.parametrize(("event", "other"), [(0, 1), (2, 1), ("dead", "alive")])
def test_the_truth_counts_the_named_event(event, other):
    equations = {"a": coin(lambda past: 0.5)}
    equations["y"] = lambda past, n, rng: np.where(rng.random(n) < 0.2 + 0.4 * past["a"], event, other)
    roles = {"outcome": "y", "treatment": "a", "covariates": [], "event": event, "estimands": ["ate", "rr"]}
    assert_close(sim.from_equations(equations, name="e", roles=roles, draws=100_000), {"ate": 0.4, "rr": 3})


def test_the_truth_of_a_policy_that_says_yes_with_a_boolean():
    equations = {"w": coin(lambda past: 0.3), "a": lambda past, n, rng: rng.choice(["no", "yes"], n)}
    equations["y"] = lambda past, n, rng: (past["a"] == "yes") + rng.normal(size=n)
    estimands = {"all": tk.Static(1), "some": tk.Dynamic(lambda history, step: history.w > 0)}
    roles = {"outcome": "y", "treatment": "a", "covariates": ["w"], "estimands": estimands}
    assert_close(sim.from_equations(equations, name="t", roles=roles, draws=100_000), {"all": 1, "some": 0.3})


@pytest.mark.parametrize(("reference", "effect"), [(None, 1), (0, 1), (1, -1), ("Yes", -1)])
def test_the_truth_has_the_estimators_reference(reference, effect):
    equations = {"a": lambda past, n, rng: rng.choice(["no", "Yes"], n), "y": lambda past, n, rng: past["a"] == "Yes"}
    roles = {"outcome": "y", "treatment": "a", "covariates": [], "reference": reference}
    assert sim.from_equations(equations, name="t", roles=roles, draws=40_000).truth == {"ate": effect}


def test_a_rule_counts_steps_as_the_estimator_does_when_rows_are_lost_between_them():
    equations = {"a1": coin(lambda past: 0.5), "y1": coin(lambda past: 0), "came": coin(lambda past: 0.9)}
    equations |= {"a2": coin(lambda past: 0.5), "y2": coin(lambda past: 0.1 + 0.5 * past["a2"])}
    roles = {"outcome": ["y1", "y2"], "treatment": ["a1", "a2"], "attended": [None, "came"], "covariates": []}
    roles["estimands"] = {"second": tk.Dynamic(lambda history, step: int(step == 2))}
    assert_close(sim.from_equations(equations, name="late", roles=roles, draws=100_000), {"second": 0.6})


def test_plasmode_truth_by_hand():
    table = pd.DataFrame({"group": ["p", "p", "p", "q"], "y": "unused"}, index=[7, 7, 3, 1])
    scenario = sim.plasmode(
        table,
        name="mine",
        propensity=lambda t: np.where(t.group == "p", 0.2, 0.9),
        outcome_mean=lambda t, a: 0.2 + a * np.where(t.group == "p", 0.1, 0.5),
    )
    by_hand = {"ate": 0.2, "att": 0.51 / 1.5, "atc": 0.29 / 2.5, "rr": 2, "or": 8 / 3}
    assert scenario.truth == pytest.approx(by_hand)
    found = GLM.fit(scenario.draw(50_000), **scenario.roles)["ate"]
    assert abs(found.estimate - 0.2) < 4 * found.std_error
    with pytest.raises(tk.TmlekitError, match="give `noise`"):
        sim.plasmode(table, name="p", propensity=lambda t: 0.5, outcome_mean=lambda t, a: 3 + a)


def test_a_grid_names_and_records_its_parameters():
    scenarios = sim.grid("continuous", overlap=[0.5, 1], effect=[2])
    runs = sim.Study(scenarios=scenarios, estimators={"tmle": GLM}, sizes=[100], replicates=2).run(n_jobs=1)
    assert runs.performance()[["scenario", "overlap", "truth"]].to_numpy().tolist() == [
        ["continuous(effect=2, overlap=0.5)", 0.5, 2],
        ["continuous(effect=2, overlap=1)", 1, 2],
    ]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sim.get_scenario("kang_shafer"), "Did you mean 'kang_schafer'"),
        (lambda: sim.get_scenario({"name": "binary", "overlp": 1}), "Did you mean 'overlap'"),
        (lambda: sim.get_scenario({"name": "binary", "overlap": 0}), "greater than 0"),
        (lambda: sim.get_scenario("binary").replace(truth={"att": 1}), "no value for the estimand 'ate'"),
        (lambda: sim.get_scenario("binary").replace(models={"outcome": {"right": []}}), "`models` needs"),
        (lambda: sim.grid("binary", overlap=1), "list of values"),
        (lambda: sim.from_equations({}, name="e", roles=sim.get_scenario("binary").roles), "No equation draws"),
    ],
)
def test_bad_scenarios_are_refused(make, message):
    with pytest.raises(tk.TmlekitError, match=message):
        make()


def test_a_time_to_an_event_by_hand():
    equations = {
        "a": coin(lambda past: 0.5),
        "entry": lambda past, n, rng: rng.uniform(0, 1, n),
        "_lost_at": lambda past, n, rng: past["entry"] + rng.exponential(3, n),
        "time": lambda past, n, rng: rng.exponential(2 + 2 * past["a"]),
        "status": lambda past, n, rng: np.where(rng.random(n) < 0.5, "stroke", "death"),
    }
    outcome = {
        "time": "time",
        "status": "status",
        "entry": "entry",
        "horizons": 2,
        "event": "stroke",
        "censored": "lost",
        "competing": "death",
    }
    roles = {"outcome": outcome, "treatment": "a", "covariates": [], "estimands": ["ate", "time_lost"]}
    scenario = sim.from_equations(equations, name="by hand", roles=roles, draws=200_000)
    risks = (1 - np.exp(-2 / np.array([2, 4]))) / 2
    assert_close(scenario, {"ate": risks[1] - risks[0], "time_lost": 2 * risks[0] - 4 * risks[1]})
    table = scenario.draw(300)
    assert (len(table), set(table.status), (table.time > table.entry).all()) == (300, {"stroke", "death", "lost"}, True)
    with pytest.raises(tk.OptionError, match="add an equation named '_lost_at'"):
        sim.from_equations(
            equations | {"status": lambda past, n, rng: rng.choice(["lost", "stroke"], n)}, name="lost", roles=roles
        )
