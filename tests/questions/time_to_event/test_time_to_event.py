"""A time to an event: its numbers, against R's survival package, a product-limit loop and known truths."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import binomtest

import tmlekit as tk
import tmlekit_simulations as sim
from tables import REFERENCE, glms

TABLE = pd.read_csv(REFERENCE / "events.csv")
FROM_R = pd.read_csv(REFERENCE / "events_expected.csv")
EVERYTHING = ["ate", "mean", "rmst", "time_lost"]


def aalen_johansen(table, horizon):
    """The risk and the time lost, one distinct time after another."""
    free, risk, lost = 1.0, 0.0, 0.0
    entry, weight = table.get("entry", 0 * table.time), table.get("weight", 1 + 0 * table.time)
    for time in np.unique(table.time[(table.status > 0) & (table.time <= horizon)]):
        at_risk = weight[((entry < time) | (entry == 0)) & (table.time >= time)].sum()
        events, endings = (weight[(table.time == time) & own].sum() for own in (table.status == 1, table.status > 0))
        risk, lost = risk + free * events / at_risk, lost + free * events / at_risk * (horizon - time)
        free *= 1 - endings / at_risk
    return risk, lost


def unadjusted(table, horizons, estimator=None, **options):
    outcome = tk.TimeToEvent("time", "status", horizons, censored=0, entry="entry" if "entry" in table else None)
    options = {"weights": "weight" if "weight" in table else None, "estimands": EVERYTHING} | options
    return (estimator or glms()).fit(table, outcome=outcome, treatment="arm", covariates=[], **options)


def cohort(size, seed=0):
    """Exponential times, with one 0/1 confounder that also drives loss."""
    rng = np.random.default_rng(seed)
    w, x = rng.binomial(1, 0.5, size), rng.normal(size=size)
    a = rng.binomial(1, 0.3 + 0.4 * w)
    times = rng.exponential(size=(3, size)) / [0.04 + 0.2 * w, rate(a, w), np.full(size, 0.05)]
    return pd.DataFrame({"w": w, "x": x, "a": a, "time": times.min(axis=0), "status": times.argmin(axis=0)})


def rate(a, w):
    return 0.08 * np.exp(1.2 * w - 0.5 * a)


def true_risk(a, w, horizon=4):
    total = rate(a, w) + 0.05
    return rate(a, w) / total * (1 - np.exp(-total * horizon))


FOUR_YEARS = {"outcome": tk.TimeToEvent("time", "status", [2, 4]), "treatment": "a", "covariates": ["w", "x"]}


def assert_near(estimate, truth):
    assert abs(estimate.estimate - truth) < 3.5 * estimate.std_error


@pytest.mark.parametrize(("case", "expected"), list(FROM_R.groupby(["competing", "late", "weighted"])))
def test_unadjusted_curves_and_standard_errors_are_those_of_r(case, expected):
    competing, late, weighted = case
    table = TABLE.assign(status=TABLE.status if competing else (TABLE.status == 1).astype(int))
    table = table.drop(columns=["entry"] * (not late) + ["weight"] * (not weighted))
    for estimator in (glms(), tk.TMLE(folds=1)):
        result = unadjusted(table, expected.horizon, estimator)
        for label, column in (("mean", "risk"), ("time_lost", "time_lost")):
            curves = pd.concat([result.curve(f"{label}[{arm}]") for arm in (0, 1)])
            assert_allclose(curves.estimate, expected[column], atol=1e-9)
            assert_allclose(curves.std_error, expected[f"{column}_se"], rtol=0.02)
        assert_allclose(result["rmst[1]"].estimate, 7.5 - expected.time_lost.iloc[-1])
        assert not result.warnings


ROWS = st.tuples(st.integers(0, 3), st.integers(1, 4), st.integers(0, 2), st.integers(0, 3))


@pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")
@given(st.lists(ROWS, min_size=4, max_size=25), st.lists(ROWS, min_size=4, max_size=25), st.sampled_from([1, 2.5, 4]))
def test_any_small_table_gives_aalen_johansen(first, second, horizon):
    """Full of ties, with weights of zero, and risk sets that empty and fill again."""
    rows = [(arm, *row) for arm, own in enumerate((first, second)) for row in [*own, (3, 4, 0, 1)]]
    table = pd.DataFrame(rows, columns=["arm", "entry", "length", "status", "weight"]).eval("time = entry + length")
    assume(((table.status == 1) & (table.time <= horizon) & (table.weight > 0)).any())
    result = unadjusted(table, [horizon])
    for arm in (0, 1):
        expected = aalen_johansen(table[(table.arm == arm) & (table.weight > 0)], horizon)
        assert_allclose([result[f"mean[{arm}]"].estimate, result[f"time_lost[{arm}]"].estimate], expected, atol=1e-7)


def test_a_small_trial_with_few_left_at_ten_years():
    """The shape of R's pbc, where yearly steps overstated both risks."""
    rng = np.random.default_rng(0)
    times = np.ceil([rng.uniform(700, 4600, 312), rng.exponential(5000, 312), rng.exponential(30_000, 312)]) / 365.25
    table = pd.DataFrame({"arm": np.arange(312) % 2, "time": times.min(axis=0), "status": times.argmin(axis=0)})
    result = unadjusted(table, [10], tk.TMLE(folds=1))
    for arm in (0, 1):
        assert result[f"mean[{arm}]"].estimate == pytest.approx(aalen_johansen(table[table.arm == arm], 10)[0])


def test_a_restricted_mean_is_in_the_unit_of_time_whatever_the_horizons():
    """The shape of R's colon, where yearly steps gave too little, and quarters gave it in quarters."""
    rng = np.random.default_rng(0)
    arm = rng.choice(["Obs", "Lev", "Lev+5FU"], 929)
    death, end = rng.weibull(1.2, 929) * np.where(arm == "Lev+5FU", 11, 8), rng.uniform(4.5, 9, 929)
    table = pd.DataFrame({"arm": arm, "time": np.minimum(death, end), "status": (death < end).astype(int)})
    expected = aalen_johansen(table[arm == "Obs"], 5)[1] - aalen_johansen(table[arm == "Lev+5FU"], 5)[1]
    for horizons in ([5], [1, 2, 3, 4, 5], np.arange(1, 21) / 4):
        result = unadjusted(table, horizons, reference="Obs")
        assert result["rmst[Lev+5FU vs Obs]"].estimate == pytest.approx(expected)
    in_days = unadjusted(table.assign(time=365 * table.time), [5 * 365], reference="Obs")
    assert in_days["time_lost[Lev+5FU vs Obs]"].estimate == pytest.approx(-365 * expected)


def test_an_event_at_time_zero_counts():
    table = TABLE.assign(time=TABLE.time.mask(TABLE.index < 40, 0))[["arm", "time", "status"]]
    for same in (table, table.assign(entry=0)):
        assert unadjusted(same, [2])["mean[1]"].estimate == pytest.approx(aalen_johansen(table[table.arm == 1], 2)[0])


def test_an_arm_that_runs_out_by_events_has_a_risk_of_one_and_early_horizons_may_have_none():
    time = np.r_[np.linspace(1.5, 3, 40), np.linspace(0.5, 8, 80)]
    table = pd.DataFrame({"arm": [0] * 40 + [1] * 80, "time": time, "status": [1] * 40 + [1, 0] * 40})
    result = unadjusted(table, [1, 5], tk.TMLE(folds=1))
    assert result.curve("mean[0]").estimate.tolist() == [0, 1]
    assert result["rmst[0]"].estimate == pytest.approx(2.25)
    assert result.curve("mean[0]").std_error.min() > 0
    assert not result.warnings


def test_every_population_and_policy_meets_its_truth():
    rule = tk.Dynamic(lambda history, step: history["w"])
    estimands = {"ate": "ate", "att": "att", "by": tk.Subgroups("w"), "rule": rule, "coin": tk.Stochastic(0.3)}
    estimands |= {"lost": tk.TimeLost(tk.Static(1), subgroup={"w": 1}), "natural": tk.Natural()}
    result = glms(folds=2).fit(cohort(30_000), **FOUR_YEARS, estimands=estimands)
    risks = true_risk(*np.mgrid[:2, :2])  # by treatment and w
    effects, total = risks[1] - risks[0], rate(1, 1) + 0.05
    assert_near(result["ate"], effects.mean())
    assert_near(result["att"], effects @ [0.3, 0.7])
    assert_near(result["by[w=1]"], effects[1])
    assert_near(result["rule"], risks.diagonal().mean())
    assert_near(result["coin"], risks.mean(axis=1) @ [0.7, 0.3])
    assert_near(result["natural"], (risks * [[0.7, 0.3], [0.3, 0.7]]).sum() / 2)
    assert_near(result["lost"], 4 * rate(1, 1) / total - risks[1, 1] / total)


@pytest.mark.parametrize("name", ["informative_loss", "competing_events", "crossing_hazards", "yearly_visits"])
@pytest.mark.parametrize("wrong", ["outcome_learner", "propensity_learner"])
def test_either_set_of_models_may_be_wrong(name, wrong):
    scenario = sim.get_scenario(name)
    roles = scenario.roles | {"covariates": scenario.models["outcome"]["right"], "estimands": ["mean", "rmst"]}
    result = glms(**{wrong: "mean"}).fit(scenario.draw(20_000), **roles, checks=False)
    for label in result:
        assert_near(result[label], scenario.truth[label])


def test_delayed_entry_gives_the_risk_of_everybody_and_not_of_those_who_lived_to_enter():
    rng, size = np.random.default_rng(0), 40_000
    w = rng.binomial(1, 0.5, size)
    a, entry = rng.binomial(1, 0.3 + 0.4 * w), rng.uniform(-2, 6 + 2 * w).clip(0)
    times = np.array([entry + rng.exponential(8, size), rng.exponential(1 / rate(a, w)), rng.exponential(20, size)])
    table = pd.DataFrame({"w": w, "a": a, "entry": entry, "time": times.min(axis=0), "status": times.argmin(axis=0)})
    seen = table[table.time > table.entry]
    outcome = tk.TimeToEvent("time", "status", [4], entry="entry")
    result = glms().fit(seen, outcome=outcome, treatment="a", covariates=["w"], estimands=["mean", "att"])
    assert_near(result["mean[0]"], true_risk(0, np.arange(2)).mean())
    assert_near(result["att"], (true_risk(1, w) - true_risk(0, w))[a == 1].mean())
    assert result["mean[0]"].estimate - true_risk(0, seen.w).mean() > 3.5 * result["mean[0]"].std_error


def test_a_shifted_dose():
    rng, size = np.random.default_rng(0), 10_000
    w = rng.normal(size=size)
    dose = w + rng.normal(size=size)
    event, lost = rng.exponential(5 * np.exp(0.5 * dose - 0.6 * w)), rng.exponential(10, size)
    table = {"w": w, "x": w**2, "a": dose, "time": np.minimum(event, lost), "status": event < lost}
    result = glms().fit(table, **FOUR_YEARS, estimands={"more": tk.Shift(add=0.5)})
    assert_near(result["more"], np.mean(1 - np.exp(-4 / 5 * np.exp(0.6 * w - 0.5 * (dose + 0.5)))))


def test_the_default_learners_find_curved_confounding_and_more_horizons_change_little():
    scenario = sim.get_scenario("competing_events")
    table, roles = scenario.draw(3000), scenario.roles | {"estimands": ["ate", "rmst"]}

    def fit(horizons):
        return tk.TMLE().fit(table, **roles | {"outcome": roles["outcome"].replace(horizons=horizons)})

    alone, among_earlier, among_later = fit([5]), fit(np.arange(1, 11) / 2), fit([5, 7])
    for label in alone:
        assert_near(alone[label], scenario.truth[label])
        assert abs(among_earlier[label].estimate - alone[label].estimate) < 0.01 * alone[label].std_error
        # A later last horizon refits the model of loss, which moves an estimate about as another seed does.
        assert abs(among_later.curve(label).estimate[5] - alone[label].estimate) < 0.25 * alone[label].std_error
    assert set(among_earlier.diagnostics.learners.model) == {"event", "competing event", "loss", "treatment"}


def test_weights_count_as_copies_and_clusters_count_copies_once():
    table = cohort(600).assign(person=np.arange(600), count=np.arange(600) % 3 + 1)
    weighted = glms().fit(table, **FOUR_YEARS, weights="count", estimands=["ate", "rmst"])
    copied = glms().fit(
        table.loc[table.index.repeat(table["count"])], **FOUR_YEARS, cluster="person", estimands=["ate", "rmst"]
    )
    for label in weighted:
        # They are not equal, because twice the rows buy the hazards more periods.
        assert abs(weighted[label].estimate - copied[label].estimate) < 0.25 * copied[label].std_error
        assert weighted[label].std_error == pytest.approx(copied[label].std_error, rel=0.05)


def test_the_order_of_rows_and_the_unit_of_time_change_nothing():
    table = cohort(500).round(1)
    outcome = tk.TimeToEvent("time", "status", [24, 48])
    other = table.assign(time=12 * table.time).sample(frac=1, random_state=0)
    results = glms().fit(table, **FOUR_YEARS), glms().fit(other, **FOUR_YEARS | {"outcome": outcome})
    assert_allclose(*(result.curve("ate")[["estimate", "std_error"]] for result in results), rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"variance": "finite_sample"},
        {"variance": "robust"},
        {"variance": {"name": "targeted_bootstrap", "draws": 60}},
        {"variance": {"name": "bootstrap", "draws": 60}},
        {"method": "aipw"},
        {"link": "identity", "fluctuation": "covariate"},
        {"fluctuation": "single"},
        {"folds": 5, "repeats": 2},
        {"propensity_learner": {"name": "known", "propensity": "g", "otherwise": "glm"}},
    ],
    ids=str,
)
def test_other_options_agree_with_the_plain_fit(options):
    table = cohort(1200).eval("g = 0.3 + 0.4 * w")
    plain, other = (estimator.fit(table, **FOUR_YEARS)["ate"] for estimator in (glms(), glms(**options)))
    assert abs(other.estimate - plain.estimate) < 0.25 * plain.std_error
    assert other.std_error == pytest.approx(plain.std_error, rel=0.25)


def test_imputed_values_see_the_time_and_the_status():
    rng, size = np.random.default_rng(0), 6000
    w = rng.normal(size=size)
    event, lost = rng.exponential(4 * np.exp(-w)), rng.exponential(8, size)
    table = {"a": rng.binomial(1, expit(w)), "time": np.minimum(event, lost), "status": event < lost}
    table |= {"w": np.where(rng.random(size) < 0.4, np.nan, w), "x": rng.normal(size=size)}
    with pytest.warns(tk.TmlekitWarning, match="depends on why values of w are missing"):
        result = glms(imputations=4).fit(table, **FOUR_YEARS)
    assert_near(result["ate"], 0)
    assert abs(result.alternative["ate"].estimate) > 4 * result["ate"].std_error


def test_a_difference_with_few_events_has_newcombes_interval():
    """Without censoring, the arms are binomial: 14 of 140 against 4 of 160."""
    status = np.r_[np.arange(160) < 4, np.arange(140) < 14].astype(int)
    table = pd.DataFrame({"arm": [0] * 160 + [1] * 140, "time": 2 - status, "status": status})
    result = unadjusted(table, [1], tk.TMLE(folds=1))

    def margins(events, rows):
        """To the ends of Wilson's interval."""
        ends = binomtest(events, rows).proportion_ci(method="wilson")
        return events / rows - ends.low, ends.high - events / rows

    (below, above), (other_below, other_above) = margins(14, 140), margins(4, 160)
    expected = [0.075 - np.hypot(below, other_above), 0.075 + np.hypot(above, other_below)]
    # The default's t distribution and leverage widen it by about 1%.
    assert_allclose(result["ate"].ci, expected, atol=0.001)
    assert result["ate"].ci[1] - 0.075 > 0.075 - result["ate"].ci[0] + 0.005
    at_the_edge = result.retarget(confidence_level=1 - result["ate"].p_value)
    assert at_the_edge["ate"].ci[0] == pytest.approx(0, abs=1e-9)


@pytest.mark.filterwarnings("ignore::tmlekit.PositivityWarning")
def test_few_events_get_the_variance_that_their_heaviest_rows_hide():
    rng = np.random.default_rng(0)
    w = rng.normal(size=1500)
    a = rng.binomial(1, expit(1.5 * w))
    # Only rows of little weight have the event, where the model expects it in all.
    status = (rng.random(1500) < 0.05) & ((w > 0) == a)
    table = {"w": w, "x": w**2, "a": a, "time": np.where(status, 1, 5), "status": status}
    result = glms(outcome_learner="mean").fit(table, **FOUR_YEARS)
    plain, robust, default = (
        result.retarget(variance=name)["ate"].std_error for name in ("influence", "robust", "finite_sample")
    )
    assert default == pytest.approx(robust, rel=0.05)
    assert default > 1.3 * plain
