"""A scan's numbers, against lone fits, exact distributions and known effects."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import tmlekit as tk
from tmlekit_plugins.questions.scan.roots import solve
from tmlekit_plugins.questions.scan.tails import saddlepoint_deviates

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")
GLMS = tk.TMLE(outcome_learner="glm", propensity_learner="glm", n_jobs=1)
OUTCOMES = ["normal", "skewed", "count", "common", "rare", "one_arm", "coded", "gappy", "gappy_binary"]
SHOWN = ["estimate", "std_error", "ci_lower", "ci_upper"]


@pytest.fixture(scope="module")
def table():
    rng, size = np.random.default_rng(0), 900
    x, z = rng.normal(size=(2, size))
    a = 1 * (rng.random(size) < special.expit(0.8 * x - 0.3))
    chance = special.expit(x + 0.5 * a)
    frame = pd.DataFrame({"x": x, "z": z, "group": rng.choice(list("pqr"), size), "a": a})
    return frame.assign(
        b=1 * (rng.random(size) < special.expit(0.3 * z - 2)),
        normal=1000 + x + a + rng.normal(size=size),
        skewed=np.exp(x + rng.normal(size=size)),
        count=rng.poisson(np.exp(0.5 * x)),
        common=1 * (rng.random(size) < chance),
        rare=1 * (rng.random(size) < 0.1 * chance),
        one_arm=a * (rng.random(size) < 0.1),
        coded=1 + 2 * (rng.random(size) < chance),
        gappy=np.where(rng.random(size) < special.expit(z + 1.5), x + rng.normal(size=size), np.nan),
        gappy_binary=np.where(rng.random(size) < 0.8, rng.random(size) < 0.2 * chance, np.nan),
        weight=rng.uniform(0.3, 3, size) * (np.arange(size) % 50 > 0),
        cluster=np.arange(size) // 10,
        stratum=np.arange(size) // 300,
        fold=np.arange(size) // 10 % 4,
        spotty=np.where(rng.random(size) < 0.1, np.nan, z**2),
    )


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ({}, {}),
        ({}, {"cluster": "cluster", "strata": "stratum"}),
        ({}, {"weights": "weight", "cluster": "cluster"}),
        ({}, {"estimands": "rr"}),
        ({"folds": 1}, {"fold_column": None, "covariates": []}),
        ({"variance": "influence", "link": "identity", "propensity_bound": 0.2}, {"strata": "stratum"}),
        ({"imputer": "indicator", "prediction_clip": 0.01}, {"covariates": ["x", "spotty"], "reference": 1}),
    ],
    ids=str,
)
def test_with_glms_a_scan_equals_lone_fits(table, options, arguments):
    estimator = GLMS.replace(**options)
    question = {"treatment": "a", "covariates": ["x", "z", "group"], "fold_column": "fold", "checks": False} | arguments
    if "weights" in arguments:  # a row without weight takes any stand-in for its outcome
        table = table.assign(gappy_binary=table["gappy_binary"].mask(table["weight"] == 0, 0))
    frame = estimator.scan(table, outcomes=OUTCOMES, **question).to_frame().set_index("outcome")
    for name in OUTCOMES:
        if name == "coded" and "estimands" in arguments:
            assert "lower of two values" in frame["reason"][name]
            continue
        lone = estimator.fit(table, outcome=name, **question).to_frame().iloc[0]
        if np.isnan(lone["std_error"]):
            assert frame["reason"][name]
            continue
        relative = 1e-8 if lone["log_scale"] else 0
        np.testing.assert_allclose(
            frame.loc[name, SHOWN].astype(float), lone[SHOWN].astype(float), relative, 1e-8, err_msg=name
        )


def test_many_treatments_equal_lone_fits_in_the_order_given(table):
    question = {"covariates": ["x", "z"], "fold_column": "fold", "checks": False}
    frame = GLMS.scan(table, outcomes=["gappy", "common"], treatments=["b", "a"], **question).to_frame()
    assert list(zip(frame["outcome"], frame["treatment"], strict=True)) == [
        (outcome, treatment) for outcome in ("gappy", "common") for treatment in "ba"
    ]
    for row in frame.itertuples():
        lone = GLMS.fit(table, outcome=row.outcome, treatment=row.treatment, **question)["ate"]
        assert (row.estimate, row.std_error) == pytest.approx((lone.estimate, lone.std_error), abs=1e-8)
    np.testing.assert_allclose(frame["q_value"], stats.false_discovery_control(frame["p_value"]))


@pytest.mark.parametrize("events", [6, 9, 14])
def test_the_saddlepoint_follows_a_binomial_tail_where_the_normal_is_far_off(events):
    size, chance = 100, 0.01
    score = np.array([events - size * chance])
    found = special.ndtr(-saddlepoint_deviates(np.ones((1, size)), np.full((1, size), chance), score))[0]
    assert stats.binom.sf(events, size, chance) < found < stats.binom.sf(events - 1, size, chance)
    assert special.ndtr(-score[0] / np.sqrt(size * chance * (1 - chance))) < found / 100


def test_at_the_end_of_its_range_the_tail_is_exact():
    terms, chances = np.array([[1.0, 2, 3, 1, -1]]), np.full((1, 5), 0.1)
    deviate = saddlepoint_deviates(terms, chances, np.array([7 - 0.6]))[0]
    assert special.ndtr(-deviate) == pytest.approx(0.1**4 * 0.9, rel=1e-4)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(-8, 8))
def test_the_solver_finds_each_root(seed, root):
    rng = np.random.default_rng(seed)
    offsets, direction = rng.normal(0, 3, (2, 3, 40))
    roots = np.array([root, 0, -root / 5])
    totals = (direction * special.expit(offsets + roots[:, None] * direction)).sum(axis=1)
    np.testing.assert_allclose(solve(np.exp(offsets), direction, direction, totals), roots, atol=1e-4)


def test_null_p_values_hold_for_a_rare_exposure_and_skewed_or_rare_outcomes():
    rng, size = np.random.default_rng(1), 1500
    data = {"a": 1 * (rng.random(size) < 0.03)}
    outcomes = np.hstack([np.exp(1.5 * rng.normal(size=(size, 1000))), rng.random((size, 1000)) < 0.02])
    frame = GLMS.scan(data, outcomes=outcomes, treatment="a", covariates=[]).to_frame()
    assert frame["p_value"].notna().all()
    assert (frame["p_value"] < 0.005).sum() <= stats.binom.ppf(0.999, len(frame), 0.005)
    by_t_test = 2 * special.ndtr(-(frame["estimate"] / frame["std_error"]).abs())
    assert (by_t_test < 0.005).sum() > 50


def curved_table(size, count, seed):
    rng = np.random.default_rng(seed)
    w = rng.normal(size=(4, size))
    shapes = np.array([w[0] ** 2 - 1, w[1] * w[2], np.sin(2 * w[3])])
    table = pd.DataFrame(w.T, columns=list("pqrs"))
    return table, rng.normal(0, 0.5, (count, 3)) @ shapes, 0.4 * shapes.sum(axis=0), rng


def test_the_default_removes_curved_confounding_and_refits_its_leading_finding():
    table, signal, selection, rng = curved_table(1500, 300, 2)
    table["a"] = 1 * (rng.random(len(table)) < special.expit(selection))
    effects = 0.5 * (np.arange(300) < 20)
    outcomes = signal + effects[:, None] * table["a"].to_numpy() + rng.normal(size=signal.shape)
    outcomes[::3][rng.random(outcomes[::3].shape) < special.expit(table["p"].to_numpy() - 2)] = np.nan
    question = {"outcomes": outcomes.T, "treatment": "a", "covariates": list("pqrs")}
    scan = tk.TMLE(n_jobs=1).scan(table, **question, refit=1)
    frame = scan.to_frame()
    assert 0.9 < ((frame["ci_lower"] < effects) & (effects < frame["ci_upper"])).mean() < 0.99
    found = set(scan.discoveries()["outcome"])
    # An outcome with gaps has heavy weights, and so less power.
    assert {at for at in range(20) if at % 3} <= found and len(found & set(range(20))) > 17 and len(found) < 26
    assert len(GLMS.scan(table, **question | {"outcomes": outcomes[1::3].T}).discoveries()) > 40
    (row,) = frame[frame["refitted"]].itertuples()
    full = scan.fit(row.outcome)["ate"]
    assert (row.estimate, row.ci_lower, row.ci_upper) == (full.estimate, *full.ci)


def test_the_default_removes_curved_confounding_of_many_exposures():
    table, selections, signal, rng = curved_table(1500, 60, 3)
    exposures = pd.DataFrame((rng.random(selections.shape) < special.expit(0.6 * selections - 1)).T)
    table["y"] = 2 * signal + exposures[0] + rng.normal(size=len(table))
    question = {"outcome": "y", "treatments": exposures, "covariates": list("pqrs"), "refit": 0}
    found = tk.TMLE(n_jobs=1).scan(table, **question).discoveries()
    assert found["treatment"].iloc[0] == 0 and len(found) <= 2
    assert len(GLMS.scan(table, **question).discoveries()) > 15


def test_an_imputed_confounder_is_drawn_with_regard_to_the_outcomes():
    rng, size = np.random.default_rng(4), 1500
    x, z = rng.normal(size=(2, size))
    a = 1 * (rng.random(size) < special.expit(x))
    outcomes = rng.normal(size=(size, 700))
    outcomes[:, 601] += 2 * x  # the only outcome that says anything of x
    data = {"a": a, "z": z, "x": np.where(rng.random(size) < 0.3, np.nan, x)}
    question = {"outcomes": outcomes, "treatment": "a", "covariates": ["x", "z"], "refit": 0}
    imputed = GLMS.replace(imputations=5).scan(data, **question).to_frame().iloc[601]
    marked = GLMS.replace(imputer="indicator").scan(data, **question).to_frame().iloc[601]
    assert abs(imputed["estimate"]) < 3 * imputed["std_error"] < marked["estimate"]
