"""One targeting step on bare arrays."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

import tmlekit as tk

ranges = st.tuples(st.floats(-1e3, 1e3), st.floats(1e-2, 1e4)).map(lambda pair: (pair[0], pair[0] + pair[1]))


@st.composite
def steps(draw):
    """A fractional outcome, initial predictions, a clever covariate of either sign, and weights."""
    rng, size = np.random.default_rng(draw(st.integers(0, 10_000))), draw(st.integers(3, 100))
    clever = rng.normal(size=size) * draw(st.sampled_from([1e-6, 1, 1e6])) * (np.arange(size) != 1)
    return rng.uniform(0.01, 0.99, size), rng.uniform(0.05, 0.95, size), clever, rng.exponential(size=size)


@given(steps())
def test_identity_has_the_closed_form(step):
    y, initial, clever, weights = step
    epsilon = (weights * clever) @ (y - initial) / (weights @ clever**2)
    found = tk.fluctuate(*step, link="identity")
    assert found.converged
    assert found.epsilon == pytest.approx(epsilon, rel=1e-9, abs=0)
    np.testing.assert_allclose(found.predictions, initial + epsilon * clever, atol=1e-10)


@given(steps(), ranges)
def test_logistic_agrees_with_a_reference_glm(step, bounds):
    (y, initial, clever, weights), (low, high) = step, bounds
    size = np.abs(clever).max()
    model = sm.GLM(y, clever / size, sm.families.Binomial(), offset=logit(initial), var_weights=weights).fit(tol=1e-13)
    found = tk.fluctuate(low + (high - low) * y, low + (high - low) * initial, clever, weights, bounds=bounds)
    assert found.converged
    assert found.epsilon * size == pytest.approx(model.params[0], abs=1e-6)
    np.testing.assert_allclose((found.predictions - low) / (high - low), model.fittedvalues, atol=1e-6)
    assert low < found.prediction_range[0] <= found.prediction_range[1] < high
    assert abs(found.score) < 1e-8 * size * (high - low) * weights.sum()


@given(ranges, st.floats(1e-6, 1 - 1e-6))
def test_the_logistic_link_has_the_closed_form(bounds, share):
    link, mean = tk.resolve("link", "logistic"), np.array([bounds[0] + (bounds[1] - bounds[0]) * share])
    assert link.forward(mean, bounds) == pytest.approx(logit(share), abs=1e-4)
    assert link.inverse(np.array([logit(share)]), bounds) == pytest.approx(mean)


def test_update_applies_the_same_epsilon():
    step = tk.fluctuate([1, 1, 1, 0], 0.5, 2)
    assert step.epsilon == pytest.approx(logit(0.75) / 2)
    np.testing.assert_allclose(step.update([0.2, 0.2], [0, -4]), [0.2, expit(logit(0.2) - 2 * logit(0.75))])


def test_a_far_root_is_found():
    step = tk.fluctuate([0, 1, 1], [0, 0, 1], [1e-4, 1e4, 1], clip=1e-12)
    assert (step.status, step.clipped) == ("converged", 3)
    assert abs(step.score) < 1e-7


@pytest.mark.parametrize(
    ("y", "clever", "epsilon", "limit"),
    [
        ([1, 1, 0], [1, 2, 0], np.inf, [1, 1, 0.4]),
        ([0, 0, 1], [1, 2, 0], -np.inf, [0, 0, 0.4]),
        ([1, 0, 1], [1, -2, 3], np.inf, [1, 0, 1]),
    ],
)
def test_no_finite_root(y, clever, epsilon, limit):
    step = tk.fluctuate(y, 0.4, clever)
    assert (step.status, step.converged, step.epsilon) == ("no finite root", False, epsilon)
    np.testing.assert_allclose(step.predictions, limit)


@pytest.mark.parametrize("link", ["logistic", "identity"])
@pytest.mark.parametrize(("clever", "weights"), [(0, None), ([1, 0], [0, 1])])
def test_a_zero_clever_covariate(link, clever, weights):
    step = tk.fluctuate([0, 1], [0.3, 0.6], clever, weights, link=link)
    assert (step.status, step.converged, step.epsilon) == ("zero clever covariate", False, 0)
    np.testing.assert_allclose(step.predictions, [0.3, 0.6])


def test_what_a_step_reports():
    step = tk.fluctuate([12, 15, 19, 11], [10, 14, 25, 13], [1, 2, 1, 3], bounds=(10, 20), clip=0.01)
    assert (step.clipped, step.outside_bounds) == (2, 0)
    assert step.stability[1e-14] < 1e-9
    assert step.stability[1e-14] <= step.stability[1e-4] < 1e-3
    assert "converged" in repr(step)
    assert "2 clipped" in repr(step)


def test_an_identity_update_that_leaves_the_bounds_says_so():
    with pytest.warns(tk.TmlekitWarning, match="1 updated predictions lie outside"):
        step = tk.fluctuate([1, 1], [0.1, 0.9], 1, link="identity", bounds=(0, 1))
    assert (step.outside_bounds, step.clipped, step.prediction_range[1]) == (1, 0, pytest.approx(1.4))
    with pytest.warns(tk.TmlekitWarning, match="2 updated predictions lie outside"):
        step.update([0.7, 0.8], 1)
    assert tk.fluctuate([1, 1], [0.1, 0.9], 1, link="identity").outside_bounds == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [0, 2]}, "outside the bounds"),
        ({"y": [0, np.nan]}, "`y` has 1 missing"),
        ({"clever": [1, np.inf]}, "`clever` has 1 missing or infinite"),
        ({"initial": [0.5] * 3}, "one length"),
        ({"initial": [[0.5], [0.5]]}, "one length"),
        ({"y": ["a", "b"]}, "must be numbers"),
        ({"weights": [1, -1]}, "zero or more"),
        ({"bounds": (1, 0)}, "the lower first"),
        ({"clip": 0.5}, "between 0 and 0.5"),
        ({"link": "logisitc"}, "Did you mean 'logistic'"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(tk.TmlekitError, match=message):
        tk.fluctuate(**{"y": [0, 1], "initial": [0.5, 0.5], "clever": [1, 1]} | change)
