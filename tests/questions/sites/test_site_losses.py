"""Sites that decide who is lost, and questions that depend on each site's own propensity."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import tmlekit as tk

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")

GLM = tk.TMLE(outcome_learner="glm", propensity_learner="glm")
ROLES = {"outcome": "y", "treatment": "a", "covariates": ["x", "site"], "checks": False}
TRIPLED = {"gain": tk.Difference(tk.Incremental(3), tk.Natural())}


def in_sites(rows_per_site, n=20_000):
    """The table so far, each row's unrecorded site effect, its covariate, and a coin with given log odds."""
    rng, site = np.random.default_rng(0), np.arange(n) // rows_per_site
    u, x, noise = rng.normal(size=n)[site], rng.normal(size=n), rng.normal(size=n)
    data = pd.DataFrame({"site": pd.Categorical(site), "x": x, "y": u + x + noise})
    return data, u, x, lambda log_odds: rng.binomial(1, expit(log_odds))


def assert_near(found, truth, largest_error):
    assert found.estimate == pytest.approx(truth, abs=3 * found.std_error)
    assert found.std_error < largest_error


@pytest.mark.parametrize(("rows_per_site", "estimator"), [(80, tk.TMLE()), (20, GLM), (4, GLM)])
def test_outcomes_that_are_missing_by_site_and_arm(rows_per_site, estimator):
    data, u, x, coin = in_sites(rows_per_site)
    a = coin(0.4 * x)
    data = data.assign(a=a, y=(data.y + a).mask(coin(-1 + 0.5 * u * (2 * a - 1)) == 1))
    assert_near(estimator.fit(data, **ROLES)["ate"], 1, 0.035)


def test_outcomes_that_are_missing_by_site_and_dose():
    data, u, x, coin = in_sites(20)
    dose = 0.4 * x + np.random.default_rng(1).normal(size=len(x))
    data = data.assign(a=dose, y=(data.y + dose).mask(coin(-1 + 0.5 * u * dose) == 1))
    estimands = {"gain": tk.Difference(tk.Shift(add=0.5), tk.Natural())}
    assert_near(GLM.fit(data, **ROLES, estimands=estimands)["gain"], 0.5, 0.02)


@pytest.mark.parametrize("treatment", ["a", ["a", "a2"]])
def test_loss_over_time_by_site_and_arm(treatment):
    data, u, x, coin = in_sites(40)
    a = coin(0.5 * u + 0.4 * x)
    a2 = a if treatment == "a" else coin(0.5 * u + 2 * a - 1)
    stays = coin(1.5 - 0.6 * u * (2 * a - 1))
    seen = stays * coin(1.5 - 0.6 * u * (2 * a2 - 1))
    data = data.assign(a=a, a2=a2, stays=stays, seen=seen, y=(data.y + (a + a2) / 2).where(seen == 1))
    assert_near(GLM.fit(data, **ROLES | {"treatment": treatment}, observed=["stays", "seen"])["ate"], 1, 0.05)


@pytest.mark.parametrize(
    ("rows_per_site", "control_slope", "estimator", "largest_error"), [(80, 0, tk.TMLE(), 0.011), (40, 1, GLM, 0.02)]
)
def test_a_time_to_an_event_with_loss_by_site(rows_per_site, control_slope, estimator, largest_error):
    data, u, x, coin = in_sites(rows_per_site)
    a, rng, rate = coin(0.4 * x), np.random.default_rng(1), 0.15 * np.exp(0.9 * u + 0.3 * x)
    event = rng.exponential(np.exp(0.7 * a) / rate)
    loss = rng.exponential(np.exp(-u * np.where(a, 1, control_slope)) / 0.15)
    data = data.assign(a=a, time=np.minimum(event, loss), status=(event <= loss).astype(int))
    estimands = {"ate": "ate", "treated": tk.Static(1)}
    result = estimator.fit(data, **ROLES | {"outcome": tk.TimeToEvent("time", "status", [4])}, estimands=estimands)
    treated, untreated = (np.mean(1 - np.exp(-4 * rate * ratio)) for ratio in (np.exp(-0.7), 1))
    assert_near(result["ate"], treated - untreated, largest_error)
    assert_near(result["treated"], treated, 1.5 * largest_error)


def test_loss_by_site_in_small_sites_is_refused_as_a_time_and_right_in_steps():
    data, u, x, coin = in_sites(8)
    a, rng, rate = coin(0.4 * x), np.random.default_rng(1), 0.15 * np.exp(0.9 * u + 0.3 * x)
    event, loss = np.ceil(rng.exponential(np.exp(0.7 * a) / rate)), np.floor(rng.exponential(np.exp(-u * a) / 0.15))
    steps = {f"y{end}": np.where(np.minimum(event, end) <= loss, event <= end, np.nan) for end in (1, 2, 3, 4)}
    data = data.assign(a=a, time=np.minimum(event, loss), status=(event <= loss).astype(int), **steps)
    with pytest.raises(tk.DataError, match=r"'site' that lose more rows.*under 20.*in a few steps"):
        GLM.fit(data, **ROLES | {"outcome": tk.TimeToEvent("time", "status", [4])})
    truth = np.mean(np.exp(-4 * rate) - np.exp(-4 * rate * np.exp(-0.7)))
    assert_near(GLM.fit(data, **ROLES | {"outcome": list(steps)}, horizons=[4])["ate"], truth, 0.014)


def test_small_sites_that_lose_rows_at_random_show_no_rate_of_loss():
    data, u, _, coin = in_sites(5, n=2000)
    event, loss = np.random.default_rng(1).exponential(size=(2, len(u))) * [np.exp(-u), np.ones(len(u))]
    data = data.assign(a=coin(u), time=np.minimum(event, loss), status=(event <= loss).astype(int))
    design = GLM.fit(data, **ROLES | {"outcome": tk.TimeToEvent("time", "status", [1])}).nuisance.fits[0].design
    assert [variable.name for variable in design.variables if variable.summary_of] == [
        "site: mean of a[1]",
        "site: log odds of a[1]",
        "site: case mix for a[1]",
    ]


@pytest.mark.parametrize("estimator", [GLM, tk.TMLE()])
def test_an_incremental_effect_in_sites_of_ten(estimator):
    data, u, x, coin = in_sites(10)
    log_odds = u + 0.4 * x - 0.5
    a, truth = coin(log_odds), 2 * np.mean(expit(log_odds + np.log(3)) - expit(log_odds))
    assert_near(estimator.fit(data.assign(a=a, y=data.y + 2 * a), **ROLES, estimands=TRIPLED)["gain"], truth, 0.009)


def test_an_incremental_effect_in_sites_of_five_is_refused_before_any_fit():
    class Unfitted:
        def fit(self, task):
            raise AssertionError

    data, u, _, coin = in_sites(5, n=500)
    estimator = tk.TMLE(outcome_learner=Unfitted(), propensity_learner=Unfitted())
    with pytest.raises(tk.DataError, match=r"under 10 rows.*500 rows.*'site'.*Merge"):
        estimator.fit(data.assign(a=coin(u)), **ROLES, estimands=TRIPLED)


def test_the_treated_and_the_overlap_population_in_sites_of_unequal_size():
    """The effect is larger in pairs, whose share treated understates their overlap by half."""
    data, u, x, coin = in_sites(20)
    is_pair, pairs = data.index < len(data) // 2, data.index // 2
    u = np.where(is_pair, np.random.default_rng(1).normal(size=len(data))[pairs], u)
    a, g, effect = coin(u), expit(u), 1 + 2 * is_pair
    site = pd.Categorical(np.where(is_pair, -1 - pairs, data.site.astype(int)))
    data = data.assign(site=site, a=a, y=a * effect + u + x + np.random.default_rng(2).normal(size=len(data)))
    result = tk.TMLE().fit(data, **ROLES, estimands=["att", "ato"])
    assert_near(result["att"], np.average(effect, weights=g), 0.05)
    assert_near(result["ato"], np.average(effect, weights=g * (1 - g)), 0.05)


@pytest.mark.filterwarnings("error::FutureWarning")
@pytest.mark.parametrize("levels", [[1, 2, 3], [True, False], [0.5, 1.5], ["p", "q"]])
def test_effects_are_predicted_for_a_categorical_in_silence(levels):
    data, u, _, coin = in_sites(10, n=300)
    data = data.assign(a=coin(u), kind=pd.Categorical(np.resize(levels, len(data))))
    data["y"] += 5 * data.a * (data.kind == levels[0])
    effects = GLM.fit_effects(data, **ROLES | {"covariates": ["x", "site", "kind"]}, learner="glm")
    assert effects.predict(data).tolist() == pytest.approx((5 * (data.kind == levels[0])).tolist(), abs=2)
