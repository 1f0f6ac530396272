"""The two questions that the core has never heard of, with everything that a built-in one works with."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit

import tmlekit as tk
import tmlekit_simulations as sim

DOOR = {"name": "front_door", "through": ["m"]}
ROLES = {"outcome": "y", "treatment": "a", "covariates": ["w"]}
GLMS = tk.TMLE(outcome_learner={"name": "glm", "interactions": "treatment"}, propensity_learner="glm", n_jobs=1)


def coin(chance):
    return lambda past, n, rng: (rng.random(n) < chance(past)).astype(int)


# Given w, the standard deviation is 1 + w untreated and 2 + w treated; the means are w and 1 + w.
SPREAD = {
    "w": coin(lambda past: 0.5),
    "a": coin(lambda past: 0.25 + 0.5 * past["w"]),
    "y": lambda past, n, rng: rng.normal(50 + past["a"] + past["w"], 1 + past["a"] + past["w"]),
}
CONFOUNDED = {
    "w": coin(lambda past: 0.5),
    "_u": coin(lambda past: 0.5),
    "a": coin(lambda past: 0.15 + 0.3 * past["w"] + 0.4 * past["_u"]),
    "m": coin(lambda past: expit(-1.5 + 1.5 * past["a"] + past["w"])),
    "y": lambda past, n, rng: rng.normal(past["m"] * (1 + past["w"]) + 2 * past["w"] + 2 * past["_u"]),
}
# By label: the equations, the further arguments of fit, and the true effect given w = 0 and w = 1.
QUESTIONS = {
    "variance_effect": (SPREAD, {"estimands": ["variance_effect"]}, np.array([4 - 1, 9 - 4])),
    "front_door": (CONFOUNDED, {"design": DOOR}, (expit([0, 1]) - expit([-1.5, -0.5])) * [1, 2]),
}
each_question = pytest.mark.parametrize("label", QUESTIONS)


def scenario_of(label):
    equations, arguments, _ = QUESTIONS[label]
    right = ("w", "m") if "m" in equations else ("w",)
    models = {model: {"right": right, "wrong": right[1:]} for model in ("outcome", "propensity")}
    roles = ROLES | arguments
    return sim.from_equations(equations, name=label, roles=roles, draws=100_000, models=models, saturated=True)


def fit(label, table, **arguments):
    return GLMS.replace(folds=1, compare_assumptions=False).fit(table, **ROLES, **QUESTIONS[label][1], **arguments)


@pytest.fixture(scope="module")
def tables():
    return {label: scenario_of(label).draw(6000) for label in QUESTIONS}


def assert_covers(estimate, truth):
    assert abs(estimate.estimate - truth) < 3.5 * estimate.std_error < truth / 2


@each_question
def test_the_equations_give_the_truth_and_it_is_doubly_robust(label):
    scenario, truth = scenario_of(label), QUESTIONS[label][2].mean()
    assert scenario.truth[label] == pytest.approx(truth, abs=4 * scenario.truth_mcse[label])
    exact = scenario.replace(truth={label: truth}, truth_mcse={})
    check = sim.check_double_robustness(tk.TMLE(variance="influence"), exact, sizes=[2000], n_jobs=1)
    assert check.verdict == "pass", str(check)


def test_the_front_door_formula_by_hand(tables):
    table = tables["front_door"]
    outcome = table.groupby(["w", "m", "a"])["y"].mean().unstack("a")
    treated = table.groupby("w")["a"].value_counts(normalize=True).unstack("a")
    after_door = outcome.mul(treated, level="w").sum(axis=1)
    door = table.groupby(["w", "a"])["m"].value_counts(normalize=True).unstack("a")
    means = door.mul(after_door, axis=0).groupby("w").sum().mul(table["w"].value_counts(normalize=True), axis=0).sum()
    result = fit("front_door", table)["front_door"]
    assert result.estimate == pytest.approx(means[1] - means[0], abs=0.2 * result.std_error)
    assert GLMS.fit(table, **ROLES)["ate"].ci[0] > 2 * result.estimate  # adjusting for w alone is far out


@each_question
def test_the_default_estimator_finds_the_truth(label, tables):
    result = tk.TMLE(n_jobs=1).fit(tables[label], **ROLES, **QUESTIONS[label][1])
    assert_covers(result[label], QUESTIONS[label][2].mean())


@each_question
def test_copies_of_a_row_in_one_cluster_add_no_precision(label, tables):
    table = tables[label].head(1000)
    alone, twice = fit(label, table), fit(label, table.loc[table.index.repeat(2)].reset_index(), cluster="index")
    assert twice[label].estimate == pytest.approx(alone[label].estimate, rel=1e-3)
    assert twice[label].std_error == pytest.approx(alone[label].std_error, rel=0.03)


@each_question
def test_weights_change_the_population(label, tables):
    table = tables[label].assign(weight=1 + 8 * tables[label]["w"])
    assert_covers(fit(label, table, weights="weight")[label], QUESTIONS[label][2] @ [0.1, 0.9])


@each_question
def test_gaps_in_a_confounder_are_imputed(label, tables):
    table = tables[label]
    is_blank = np.random.default_rng(0).random(len(table)) < 0.1 + 0.2 * table["a"]
    result = fit(label, table.assign(w=table["w"].mask(is_blank)))
    assert dict(result.nuisance.sample.imputed) == {"w": is_blank.sum()}
    assert_covers(result[label], QUESTIONS[label][2].mean())


WITHOUT_THE_PLUGIN = """
import sys
sys.modules["tmlekit_example"] = None  # importing it fails
import tmlekit as tk
for label in sys.argv[1:]:
    assert not tk.get_registry().has("estimand", label)
    result = tk.load(f"{label}.tmle")
    result.report(f"{label}.html")
    print(result.retarget(confidence_level=0.9)[label].estimate)
"""


def test_a_saved_result_opens_and_reports_without_the_plugin(tables, tmp_path):
    results = {label: fit(label, table.head(500)) for label, table in tables.items()}
    for label, result in results.items():
        result.save(tmp_path / f"{label}.tmle")
    command = [sys.executable, "-c", WITHOUT_THE_PLUGIN, *results]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert list(map(float, run.stdout.split())) == pytest.approx([results[label][label].estimate for label in results])
    for label, words in {"variance_effect": "units, squared", "front_door": "acts only through m"}.items():
        assert words in " ".join(str(results[label]).split())
        assert words in (tmp_path / f"{label}.html").read_text(encoding="utf-8")


def test_the_front_door_refuses_what_it_cannot_answer(tables):
    table = tables["front_door"].head(300)
    with pytest.raises(tk.OptionError, match="not identified"):
        fit("front_door", table, estimands=["ate"])
    with pytest.raises(tk.OptionError, match="needs design="):
        GLMS.fit(table, **ROLES, estimands=["front_door"])
    with pytest.raises(tk.DataError, match="'m' has a gap"):
        fit("front_door", table.assign(m=table["m"].mask(table.index == 3)))
