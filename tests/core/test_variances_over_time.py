"""Every variance of a risk after two visits, with weights, clusters and loss, against the formulas worked by hand."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
from tables import saturated

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.PositivityWarning")

ROWS, CLUSTERS = 1500, 50
ROLES = {
    "outcome": ["y1", "y2"],
    "treatment": ["a1", "a2"],
    "covariates": ["w"],
    "time_varying": [[], ["l"]],
    "observed": ["c1", "c2"],
    "estimands": {"risk": tk.Static(1)},
    "weights": "weight",
    "cluster": "clinic",
}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)

    def coin(chance):
        return rng.binomial(1, chance, ROWS)

    w, level, c1 = coin(0.4), coin(0.5), coin(0.9)
    y1 = coin(0.2 + 0.2 * w)
    columns = {"w": w, "a1": coin(0.8 - 0.4 * w), "c1": c1, "y1": y1, "l": level, "a2": coin(0.9 - 0.3 * level)}
    columns |= {"c2": c1 * coin(0.85), "y2": y1 | coin(0.3 + 0.3 * level), "weight": rng.uniform(1, 3, ROWS)}
    return pd.DataFrame(columns | {"clinic": np.arange(ROWS) % CLUSTERS})


def by_hand(data, counts=1):
    """The g-formula of always treating. Each step has a value for every row, which counts where it is at risk."""
    weight = data.weight * counts / (data.weight * counts).mean()

    def mean(values, among, *cells):
        keys = [data[name] for name in cells]
        return (weight * among * values).groupby(keys).transform("sum") / (weight * among).groupby(keys).transform(
            "sum"
        )

    first = data.a1 * data.c1
    alive = first * (1 - data.y1)
    second = alive * data.a2 * data.c2
    chance_1 = mean(first, 1, "w")
    chance_2 = chance_1 * mean(second, alive, "w", "l")
    q_2 = mean(data.y2, second, "w", "l")
    target_1 = data.y1 + (1 - data.y1) * q_2
    q_1 = mean(target_1, first, "w")
    steps = [
        SimpleNamespace(at_risk=1 + 0 * first, follows=first, chance=chance_1, q=q_1, error=first * (target_1 - q_1)),
        SimpleNamespace(at_risk=alive, follows=second, chance=chance_2, q=q_2, error=second * (data.y2 - q_2)),
    ]
    for step in steps:
        step.weight = weight * step.follows / step.chance
    risk = (weight * q_1).mean()
    return SimpleNamespace(risk=risk, weight=weight, steps=steps, baseline=weight * (q_1 - risk))


def variance_of_mean(influence, data):
    return influence.groupby(data.clinic).sum().var() * CLUSTERS / ROWS**2


def fit(data, **options):
    return saturated(link="identity", **options).fit(data, **ROLES)


def test_influence(data):
    hand, risk = by_hand(data), fit(data)["risk"]
    influence = hand.baseline + sum(step.weight * step.error for step in hand.steps)
    assert (risk.estimate, risk.std_error**2) == pytest.approx((hand.risk, variance_of_mean(influence, data)))
    assert risk.degrees_of_freedom == CLUSTERS - 1


def test_finite_sample(data):
    hand = by_hand(data)
    influence, expected_squares = hand.baseline, 0
    # Saturated models make each step's weights add up to the weight still at risk, so only leverage is corrected.
    for step in hand.steps:
        by_clinic = step.weight.groupby(data.clinic).sum()
        leverage = data.clinic.map(by_clinic / by_clinic.sum())
        influence = influence + step.weight * step.error * (1 - 1 / CLUSTERS) / (1 - leverage)
        expected_squares += np.average(step.error**2, weights=step.weight**2) * by_clinic**2
    risk = fit(data, variance="finite_sample")["risk"]
    assert risk.std_error**2 == pytest.approx(variance_of_mean(influence, data) * (1 + 2 * (2 / ROWS) ** 0.5))
    assert risk.degrees_of_freedom == pytest.approx(expected_squares.sum() ** 2 / (expected_squares**2).sum() - 1)


def test_robust(data):
    # Those who follow the policy weigh less than the rest, so the sample understates the squared weights.
    data = data.assign(weight=data.weight * (2 - data.a1 * data.a2))
    hand, excess, standing = by_hand(data), 0, 1
    for step in hand.steps:
        bernoulli = step.q * (1 - step.q)
        variance = bernoulli * (step.error**2).sum() / (step.follows * bernoulli).sum()
        # A row at risk stands for 1 / (its chance so far) rows, and under the policy has the weight 1 / chance.
        excess += (step.at_risk * standing * hand.weight**2 * variance / step.chance).sum()
        excess -= ((step.weight * step.error) ** 2).sum()
        standing = 1 / step.chance
    usual = fit(data)
    added = usual.retarget(variance="robust")["risk"].std_error ** 2 - usual["risk"].std_error ** 2
    assert excess > 0
    assert added == pytest.approx(excess / ROWS**2)


@pytest.mark.parametrize("name", ["bootstrap", "targeted_bootstrap"])
def test_bootstraps(data, name):
    hand, estimates = by_hand(data), []
    first, second = hand.steps
    for draw in range(20):
        picks = np.random.default_rng([0, 1, draw]).integers(CLUSTERS, size=CLUSTERS)
        counts = np.bincount(picks, minlength=CLUSTERS)[data.clinic]
        if name == "bootstrap":
            estimates.append(by_hand(data, counts).risk)
            continue
        shift = np.average(second.error, weights=counts * second.weight)
        shift = np.average(first.error + (1 - data.y1) * shift, weights=counts * first.weight)
        estimates.append(np.average(first.q, weights=counts * hand.weight) + shift)
    risk = fit(data, variance={"name": name, "draws": 20})["risk"]
    assert risk.std_error**2 == pytest.approx(np.var(estimates, ddof=1) * CLUSTERS / (CLUSTERS - 1))


def test_the_automatic_bound_falls_with_the_share_that_follows_and_with_the_step(data):
    followers = [step.follows.sum() for step in by_hand(data).steps]
    shares = np.cumprod([followers[0] / ROWS, followers[1] / by_hand(data).steps[1].at_risk.sum()])
    expected = 5 / (ROWS**0.5 * np.log(ROWS)) * np.minimum(1, 2 * shares) / [1, 2]
    assert shares[1] < 0.5
    assert fit(data, propensity_bound="auto").diagnostics.weights.threshold.to_numpy() == pytest.approx(expected)


def test_a_bound_applies_to_the_whole_product_of_chances(data):
    first, second = by_hand(data).steps
    bound = 0.45
    assert first.chance.min() < bound < second.chance.max()
    result = fit(data, propensity_bound=bound)
    lacking = result.diagnostics.lacking_overlap.query("step == 2").sort_values("row")
    below = (second.at_risk == 1) & (second.chance < bound)
    assert lacking.chance.to_numpy() == pytest.approx(second.chance[below].to_numpy())
    assert result.diagnostics.targeting.share_bounded.iloc[-1] == pytest.approx(below.sum() / second.at_risk.sum())
