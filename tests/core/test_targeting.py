"""Invariants of the targeting step, and double robustness."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import tmlekit as tk
from tables import ROLES, confounded, glms

BOTH = {**ROLES, "covariates": ["w", "x"]}
LINKS, FORMS = ["logistic", "identity"], ["weighted", "covariate", "single"]

estimators = st.builds(
    glms,
    outcome_learner=st.sampled_from(["glm", "mean"]),
    link=st.sampled_from(LINKS),
    fluctuation=st.sampled_from(FORMS),
    folds=st.sampled_from([1, 3]),
    propensity_bound=st.sampled_from(["auto", 0, 0.2]),
)


@st.composite
def problems(draw):
    """A table and its roles, with or without weights and missing outcomes."""
    seed = draw(st.integers(0, 10_000))
    data, rng = confounded(draw(st.integers(80, 200)), seed, draw(st.booleans())), np.random.default_rng(seed + 1)
    data["y"] = data.y.mask(rng.random(len(data)) < draw(st.sampled_from([0, 0.2])))
    data["k"] = rng.exponential(size=len(data))
    return data, {**BOTH, "weights": draw(st.sampled_from([None, "k"]))}


@given(estimators, problems())
def test_the_efficient_score_is_solved(estimator, problem):
    data, roles = problem
    result = estimator.fit(data, **roles, estimands=["ate", "att", "atc"])
    influence = result.diagnostics.influence
    assert (influence.mean().abs() < 1e-9 * influence.std()).all()


@given(estimators, problems())
def test_influence_values_follow_the_textbook_formula(estimator, problem):
    data, roles = problem
    data = data.dropna().reset_index(drop=True)
    result = estimator.replace(propensity_bound=0).fit(data, **roles, estimands=["att"])
    by_arm = result.diagnostics.predictions.pivot(index="row", columns="treatment", values="targeted")
    chance, k = result.diagnostics.propensities[1], data.k if roles["weights"] else 1 + 0 * data.k
    effect = np.average(by_arm[1] - by_arm[0], weights=k * data.a)
    terms = data.a * (data.y - by_arm[0] - effect) - (1 - data.a) * chance / (1 - chance) * (data.y - by_arm[0])
    assert result["att"].estimate == pytest.approx(effect)
    np.testing.assert_allclose(result.diagnostics.influence["att"], k * terms / (k * data.a).mean(), atol=1e-8)


@given(estimators, problems())
def test_logistic_predictions_stay_inside_the_bounds(estimator, problem):
    data, roles = problem
    data["y"] = data.y**3
    targeted = estimator.replace(link="logistic").fit(data, **roles).diagnostics.predictions.targeted
    assert data.y.min() <= targeted.min() <= targeted.max() <= data.y.max()


@given(estimators, problems(), st.sampled_from([1e-9, -1.0, 3.0, -1e9]), st.sampled_from([0, -7, 1e6]))
def test_the_estimate_follows_an_affine_change_of_the_outcome(estimator, problem, scale, origin):
    data, roles = problem
    before = estimator.fit(data, **roles)["ate"]
    after = estimator.fit(data.assign(y=scale * (data.y + origin)), **roles)["ate"]
    assert after.estimate / scale == pytest.approx(before.estimate, abs=1e-5)
    assert after.std_error / abs(scale) == pytest.approx(before.std_error, rel=1e-4)


@given(estimators, problems())
def test_swapping_the_arms_flips_the_sign(estimator, problem):
    data, roles = problem
    roles["estimands"] = ["ate", "att", "atc"]
    before = estimator.fit(data, **roles).to_frame()
    for after in (estimator.fit(data.assign(a=1 - data.a), **roles), estimator.fit(data, **roles, reference=1)):
        after = after.to_frame().loc[["ate", "atc", "att"]]
        np.testing.assert_allclose(after.estimate, -before.estimate, atol=1e-6)
        np.testing.assert_allclose(after.std_error, before.std_error, rtol=1e-5)


@given(estimators, estimators, problems())
def test_retargeting_equals_a_fresh_fit(first, second, problem):
    data, roles = problem
    changes = {name: getattr(second, name) for name in ("link", "fluctuation", "propensity_bound")}
    assert first.fit(data, **roles).retarget(**changes)["ate"] == first.replace(**changes).fit(data, **roles)["ate"]


@pytest.fixture(scope="module")
def wrong_outcome_model():
    """A table, the effect among its rows, and a fit whose outcome model leaves out the confounder."""
    rng = np.random.default_rng(0)
    w = rng.uniform(-2, 2, 100_000)
    a = rng.binomial(1, expit(w))
    data = pd.DataFrame({"w": w, "a": a, "y": rng.binomial(1, expit(0.7 * a + 1.2 * w - 0.5))})
    result = glms(outcome_learner={"name": "subset", "learner": "glm", "covariates": []}).fit(data, **ROLES)
    return data, np.mean(expit(0.2 + 1.2 * w) - expit(1.2 * w - 0.5)), result


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("link", LINKS)
def test_a_wrong_outcome_model_leaves_no_bias(wrong_outcome_model, link, form):
    _, truth, result = wrong_outcome_model
    ate = result.retarget(link=link, fluctuation=form)["ate"]
    assert abs(ate.estimate - truth) < 3 * ate.std_error < 0.015
    assert result.untargeted["ate"] - truth > 0.2


@pytest.mark.parametrize("link", LINKS)
def test_that_bias_remains_if_the_update_uses_the_observed_clever_covariate(wrong_outcome_model, link):
    data, truth, result = wrong_outcome_model
    initial = result.diagnostics.predictions.pivot(index="row", columns="treatment", values="initial")
    chances = result.diagnostics.propensities
    right, wrong = {}, {}
    for arm in (0, 1):
        observed = (data.a == arm) / chances[arm]
        step = tk.fluctuate(data.y, initial[arm], observed, link=link)
        assert step.converged
        right[arm], wrong[arm] = (step.update(initial[arm], h).mean() for h in (1 / chances[arm], observed))
    ate = result.retarget(link=link, fluctuation="covariate")["ate"]
    assert right[1] - right[0] == pytest.approx(ate.estimate)
    assert wrong[1] - wrong[0] - truth > 10 * ate.std_error


def test_no_clip_at_all():
    data = confounded(200).assign(y=lambda d: 50 * d.y.clip(lower=0))
    result = glms(prediction_clip=0).fit(data, **BOTH)
    assert result.diagnostics.predictions.initial.min() < 0
    assert set(result.diagnostics.targeting.status) == {"converged"}


def test_an_identity_update_that_leaves_known_bounds_says_so():
    data = confounded(300).assign(y=lambda d: expit(4 * d.y))
    with pytest.warns(tk.TmlekitWarning, match="outside the outcome's bounds"):
        glms(link="identity").fit(data, **BOTH, outcome_bounds=(0, 1))


def test_repeats_average_the_splits_and_add_their_spread():
    data = confounded(100)
    result = glms(folds=3, repeats=4).fit(data, **BOTH)
    splits = [result.diagnostics.for_repeat(repeat) for repeat in range(4)]
    means = [split.predictions.groupby("treatment").targeted.mean() for split in splits]
    effects = np.array([mean[1] - mean[0] for mean in means])
    within = np.mean([split.influence["ate"].var() / 100 for split in splits])
    assert len(set(effects)) == 4
    assert result["ate"].estimate == pytest.approx(effects.mean())
    assert result["ate"].std_error ** 2 == pytest.approx(within + effects.var())
