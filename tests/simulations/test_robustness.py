"""The double-robustness check must pass sound estimators, and catch each fault in the cell where it shows."""

import os
from collections import Counter
from itertools import product

import numpy as np
import pytest

import tmlekit as tk
import tmlekit_simulations as sim

QUIET = {"n_jobs": 1, "progress": False}


def faulty_update(tracks):
    """Moves Q(a, W) by the observed covariate 1{A = a} / g, so rows of the other arm stay where they were."""

    def update(one, step, targets):
        stage = one[0].stages[step]
        moved = tk.fluctuate(targets[0], one[0].initial[step][0], (stage.followed * stage.clever)[0], bounds=(0, 1))
        return [moved.predictions[None]], None

    return [tk.recurse([track], update)[0] for track in tracks]


FORMS = product(("logistic", "identity"), ("weighted", "covariate", "single"))
SOUND = {f"{link} {form}": tk.TMLE(link=link, fluctuation=form) for link, form in FORMS} | {"aipw": "aipw"}
FAULTY = {
    "g_computation": "g_computation",
    "ipw": "ipw",
    "faulty_update": sim.OnSameFits().estimator.replace(method=faulty_update),
}


@pytest.fixture(scope="module")
def checks():
    return sim.check_estimators(SOUND | FAULTY, "binary", sizes=[1000], **QUIET)


@pytest.mark.parametrize("name", SOUND)
def test_sound_estimators_pass(checks, name):
    assert checks[name].verdict == "pass", checks[name]


@pytest.mark.parametrize(
    ("name", "cell"),
    [("g_computation", ("wrong", "right")), ("ipw", ("right", "wrong")), ("faulty_update", ("wrong", "right"))],
)
def test_faulty_estimators_fail_in_their_own_cell(checks, name, cell):
    assert checks[name].verdict == "fail"
    assert checks[name].failing_cells == [cell]
    assert f"outcome model {cell[0]} and the propensity {cell[1]}" in " ".join(str(checks[name]).split())


def test_five_replicates_are_inconclusive_even_for_a_faulty_estimator():
    found = sim.check_estimators({"tmle": tk.TMLE()} | FAULTY, replicates=5, **QUIET)
    assert {check.verdict for check in found.values()} == {"inconclusive"}


@pytest.mark.parametrize("scenario", ["feedback", "dose_shift", "competing_risks"])
def test_over_time_and_for_a_shift(scenario):
    found = sim.check_estimators({"tmle": tk.TMLE(), "g": "g_computation"}, scenario, sizes=[1500], **QUIET)
    assert found["tmle"].verdict == "pass", found["tmle"]
    assert found["g"].failing_cells == [("wrong", "right")]


def test_an_active_bound_is_inconclusive_and_not_a_failure():
    check = sim.check_double_robustness(tk.TMLE(), "sparse_overlap", sizes=[1000], replicates=30, **QUIET)
    assert check.failing_cells == [("wrong", "right")]
    assert check.verdict == "inconclusive"
    assert "bound is active" in check.reason


def test_a_scenario_that_cannot_show_a_fault_never_passes():
    scenario = sim.get_scenario("continuous")
    harmless = {model: dict.fromkeys(("right", "wrong"), ("w1", "w2", "w3")) for model in scenario.models}
    check = sim.check_double_robustness("g_computation", scenario.replace(models=harmless), sizes=[200], **QUIET)
    assert check.verdict == "inconclusive"
    assert "both models wrong" in check.reason


def test_noise_cannot_hide_a_fault():
    def noisy(data, outcome_covariates, rng):
        return {"ate": 1 + (rng.normal(0, 0.1) if "w1" in outcome_covariates else rng.normal(1, 100))}

    assert sim.check_double_robustness(noisy, "continuous", sizes=[20], **QUIET).verdict == "inconclusive"


def test_failures_are_inconclusive_and_quoted():
    check = sim.check_double_robustness(tk.TMLE(fluctuation="single"), "feedback", sizes=[200], replicates=20, **QUIET)
    assert check.verdict == "inconclusive"
    assert "one time step only" in check.reason


def test_a_learner_is_tested_only_when_it_is_kept():
    blind, options = tk.TMLE(outcome_learner="mean", folds=1, propensity_learner="glm"), {"sizes": [500], **QUIET}
    assert sim.check_double_robustness(blind, "continuous", **options).verdict == "pass"
    kept = sim.check_double_robustness(blind, "continuous", keep_learners=True, replicates=30, **options)
    assert kept.failing_cells == [("right", "wrong")]


def test_a_given_margin_is_used():
    check = sim.check_double_robustness("ipw", "continuous", sizes=[500], replicates=20, margin=5, **QUIET)
    assert np.all(check.grid["margin"] == 5)
    assert check.verdict == "inconclusive"


def test_what_cannot_be_checked_is_refused():
    with pytest.raises(tk.TmlekitError, match="has no `models`"):
        sim.check_double_robustness(tk.TMLE(), "statins")
    with pytest.raises(tk.TmlekitError, match="outcome_covariates"):
        sim.check_double_robustness(lambda data: {"ate": 0}, "binary")


@pytest.mark.skipif("TMLEKIT_LONG" not in os.environ, reason="takes minutes; set TMLEKIT_LONG=1")
def test_error_rates_over_fifty_seeds():
    verdicts = Counter(
        (name, check.verdict)
        for seed in range(50)
        for name, check in sim.check_estimators({"tmle": tk.TMLE()} | FAULTY, seed=seed, **QUIET).items()
    )
    print(verdicts)
    assert verdicts["tmle", "pass"] >= 48
    assert not any(verdicts[name, "pass"] for name in FAULTY)
