"""Faults that the models would smooth over are named, and sound tables pass in silence."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import tmlekit as tk
import tmlekit_simulations as sim
from tables import RHC, glms, needs_rhc, rhc_analytic, t40, visits

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")

ROLES = {"outcome": "y", "treatment": "a", "covariates": ["x", "z", "age", "sex"]}


def people(size=1000, seed=0):
    rng = np.random.default_rng(seed)
    x, z, e = rng.normal(size=(3, size))
    a = rng.binomial(1, expit(0.5 * x))
    age, sex = rng.normal(60, 10, size).round(), rng.choice(["F", "M"], size)
    return pd.DataFrame({"x": x, "z": z, "age": age, "sex": sex, "a": a, "y": a + 2 * x + e})


def with_cell(data, column, value, row=17):
    return data.assign(**{column: data[column].mask(data.index == row, value)})


def said(data, estimator=None, **roles):
    """What the checks add to the warnings of a fit."""
    nuisance = (estimator or glms()).fit_nuisance(data, tk.Analysis(**ROLES | roles))
    return [*map(str, nuisance.warnings)]


def only(data, **roles):
    (message,) = said(data, **roles)
    return message


# Regions without one arm


def test_an_age_limit_is_described_by_the_default_estimator():
    data = people(4000).assign(a=lambda d: d.a * (d.age < 73))
    old = data.age >= 73
    message = rf"mean\[1\]: {old.mean():.1%} of rows have age >= 73, and none of the {old.sum()} such rows"
    with pytest.warns(tk.PositivityWarning, match=message):
        tk.TMLE().fit(data, **ROLES)


@pytest.mark.parametrize(
    ("query", "description"),
    [
        ("age <= 45", "age <= 45"),
        ("55 <= age <= 58", "age from 55 to 58"),
        ("age == 60", "age = 60"),
        ("sex == 'F'", "sex = F"),
        ("age <= 54 and sex == 'F'", "age <= 54 and sex = F"),
    ],
)
@pytest.mark.parametrize("absent", [0, 1])
def test_a_region_is_described_in_its_covariates_own_terms(query, description, absent):
    data = people(3000)
    inside = data.eval(query)
    message = only(data.assign(a=data.a.mask(inside, 1 - absent)))
    share, where = re.search(rf"mean\[{absent}\]: (\S+) of rows have (.*), and none", message).groups()
    assert (share, set(where.split(" and "))) == (f"{inside.mean():.1%}", set(description.split(" and ")))


def test_a_corner_of_two_measurements():
    data = people(3000).assign(z=lambda d: d.z.round(1), a=lambda d: d.a * ~((d.age >= 65) & (d.z >= 0.3)))
    assert "z >= 0.3 and age >= 65," in only(data)


def test_a_region_of_dates_is_described_by_a_date():
    data = people().assign(z=lambda d: pd.Timestamp("2020-01-01") + pd.to_timedelta(d.index // 5, "D"))
    assert "have z <= 2020-01-31," in only(data.assign(a=(data.a | (data.z == "2020-02-01")) * (data.z >= "2020-02")))


def test_a_regions_share_is_weighted_and_skips_gaps_and_rows_of_no_weight():
    data = people(2000).assign(a=lambda d: d.a * (d.age < 73), weight=lambda d: 1 + (d.age >= 73))
    data.loc[:99, "age"] = np.nan
    data.loc[100, ["age", "a", "weight"]] = 80, 1, 0
    share = data.weight[data.age >= 73].sum() / data.weight.sum()
    assert f"{share:.1%} of rows have age >= 73," in only(data, weights="weight")


def test_a_region_matters_only_to_the_means_that_need_it():
    data = people(2000).assign(a=lambda d: d.a * (d.age < 73))
    young = tk.Dynamic(lambda history, step: history.age < 73)
    supported = {"att": "att", "ato": "ato", "odds": tk.Incremental(2), "young": tk.Difference(young, tk.Static(0))}
    assert said(data, estimands=supported) == []
    assert "have age >= 73," in only(data, estimands=supported | {"ate": "ate"})
    share = (data.age[data.a == 0] >= 73).mean()
    assert f"mean[1 | a=0]: {share:.1%} of rows have age >= 73," in only(data, estimands=["atc"])
    assert "such rows received the treatment 1" in only(data, estimands={"half": tk.Stochastic(0.5)})


def test_a_region_in_which_no_outcome_is_observed():
    data = people(2000).assign(y=lambda d: d.y.mask(d.age >= 73))
    assert ["have age >= 73," in message for message in said(data)] == [True, True]


def test_a_region_at_a_later_visit():
    data, roles = visits(3000, 2, survival=False)
    data["l2"] = data.l2.round(1)
    message = only(data.assign(a2=data.a2 * (data.l2 < 1)), **roles)
    assert "of rows that follow the policy up to step 2 have l2 >= 1," in message


@pytest.mark.parametrize("seed", range(5))
def test_no_region_where_treatment_is_merely_uncommon_or_fades_smoothly(seed):
    data, chance = people(4000, seed), np.random.default_rng(seed + 100).random(4000)
    for log_odds in (-4 + 0.5 * data.x, 2 * data.x, -0.15 * (data.age - 50)):
        assert said(data.assign(a=chance < expit(log_odds))) == []


def test_clusters_treated_alike_count_once():
    # The three highest of twenty clinics are all controls, as happens in one trial in ten.
    data = people().assign(z=lambda d: d.index // 50, clinic=lambda d: d.z, a=lambda d: d.z % 2 * (d.z < 17))
    assert said(data, cluster="clinic") == []
    assert any("z >= 16" in message for message in said(data))


# Wild cells and weights


@pytest.mark.parametrize("column", ["x", "y"])
def test_a_wild_cell_is_named_by_the_default_estimator(column):
    with pytest.warns(tk.TmlekitWarning, match=f"Column '{column}' is 9999999 in row 17 .*make it a gap"):
        tk.TMLE().fit(with_cell(people(), column, 9999999), **ROLES)


@pytest.mark.parametrize(
    ("shape", "value"),
    [
        (lambda z: (60 + 10 * z).round(), 650),
        (lambda z: np.exp(2 * z), 9999999),
        (lambda z: np.exp(2 * z), -999),
        (lambda z: 1 * (z > -0.5), 99),
        (lambda z: 1 * (z > 1), -9),
        (lambda z: z.mask(z.index % 7 == 0), 1e6),
    ],
)
def test_a_wild_cell_in_a_column_of_any_shape(shape, value):
    data = people().assign(z=lambda d: shape(d.z))
    assert f"Column 'z' is {value:.0f} in row 17 " in only(with_cell(data, "z", value))


def test_a_code_for_missing_in_many_rows():
    data = people().assign(age=lambda d: d.age.mask(d.index % 5 == 1, 999))
    assert "Column 'age' is 999 in 200 rows (at positions 1, 6, 11" in only(data)


def test_a_wild_cell_over_time_counts_only_while_its_row_is_at_risk():
    data, roles = visits(500, 2)
    at_risk = (data.c1 == 1) & (data.y1 == 0)
    assert said(with_cell(data, "l2", 1e6, at_risk.argmin()), **roles) == []
    last = data.index[at_risk][-1]
    assert f"Column 'l2' is 1000000 in row {last} " in only(with_cell(data, "l2", 1e6, last), **roles)


@pytest.mark.parametrize("seed", range(5))
def test_skewed_columns_and_survey_weights_are_sound(seed):
    data, rng = people(seed=seed), np.random.default_rng(seed + 100)
    costs = (rng.random(1000) < 0.1) * rng.lognormal(7, 1.5, 1000)
    data = data.assign(z=np.exp(2 * data.z), age=costs, weight=rng.lognormal(0, 1, 1000), y=lambda d: d.y + 2 * d.z)
    assert said(data, weights="weight") == []


def test_a_dominant_weight():
    data = with_cell(people().assign(weight=1), "weight", 9999)
    size = (9999 + 999) ** 2 / (9999**2 + 999)
    with pytest.warns(tk.TmlekitWarning, match=f"'weight' is 9999 in row 17 .* 91% .* effective size of {size:.1f} "):
        tk.TMLE().fit(data, **ROLES, weights="weight")


def test_an_undersampled_stratum_is_no_dominant_weight():
    assert said(people().assign(weight=lambda d: np.where(d.index % 10, 1, 50)), weights="weight") == []


# Copies of the outcome


def test_the_outcome_in_other_units_is_named_by_the_default_estimator():
    with pytest.warns(tk.TmlekitWarning, match="covariate 'z' looks like a copy of the outcome 'y'"):
        tk.TMLE().fit(people().assign(z=lambda d: 32 + 1.8 * d.y), **ROLES)


@pytest.mark.parametrize(
    "copy",
    [
        lambda y: (2.2 * y).round(),
        lambda y: np.exp(-y),
        lambda y: y > 1,
        lambda y: pd.cut(y, [-99, -1, 1, 99], labels=["low", "middle", "high"]).astype(str),
        lambda y: y.mask(y.index % 4 == 0),
        lambda y: y + 0.02 * np.sin(y.index),
    ],
)
def test_a_copy_that_is_rounded_transformed_grouped_or_incomplete(copy):
    assert "'z' looks like a copy" in only(people().assign(z=lambda d: copy(d.y)))


def test_a_copy_of_a_binary_or_survival_outcome():
    data = people().assign(z=lambda d: np.where(d.y > 3, "dead", "alive"), y=lambda d: d.y > 3)
    assert "'z' looks like a copy" in only(data)
    data, roles = visits(500, 3)
    assert "'w' looks like a copy of the outcome 'y3'" in only(data.assign(w=data.y3), **roles)


def test_a_strong_predictor_is_no_copy():
    data = people()
    assert said(data.assign(y=10 * data.z + data.y - 2 * data.x - data.a)) == []
    assert said(data.assign(y=100 * data.z + data.y)) == []
    assert said(data.assign(y=(data.y > 2) & (data.sex == "F"))) == []


# Repeated rows


def test_tripled_rows_are_named_by_the_default_estimator():
    data = people(300)
    with pytest.warns(tk.TmlekitWarning, match=r"600 of 900 rows repeat .*0, 300, 600.*`cluster=`"):
        tk.TMLE().fit(pd.concat([data] * 3), **ROLES)


@pytest.mark.parametrize("covariates", [["x", "z"], ["age", "sex"], []])
def test_repeated_rows_are_found_whatever_the_covariates(covariates):
    data = pd.concat([people().assign(y=lambda d: d.y > 0 if covariates else d.y)] * 2)
    assert "rows repeat an earlier row" in only(data, covariates=covariates)


def test_some_rows_repeated_with_gaps_and_the_cluster_that_mends_it():
    data = people().assign(z=lambda d: d.z.mask(d.index % 9 == 0), id=lambda d: d.index)
    data = pd.concat([data, data[:100]])
    assert only(data).startswith("100 of 1,100 rows repeat")
    assert said(data, cluster="id") == []
    assert only(data.assign(id=np.arange(1100) % 7), cluster="id").startswith("100 of 1,100 rows repeat")


def test_repeats_are_expected_among_few_values():
    data = people(4000).assign(z=lambda d: d.index // 5 * 0.37)
    for covariates in (["age"], ["age", "sex"], ["z"], []):
        assert said(data.assign(y=data.y > 5), covariates=covariates) == []
    assert said(pd.concat([t40()] * 5), covariates=["w"]) == []


# A time and a status


def follow_up(end=np.inf, lost=1.0):
    rng = np.random.default_rng(1)
    event, loss = rng.exponential(1, 500), np.minimum(rng.exponential(lost, 500), end)
    return people(500).assign(time=np.minimum(event, loss), status=1 * (event <= loss))


@pytest.mark.parametrize("data", [follow_up(), follow_up(end=1, lost=1e9)])
def test_a_time_given_as_an_outcome_that_is_sometimes_missing(data):
    with pytest.warns(tk.TmlekitWarning, match=r"outcome=tk.TimeToEvent\('time', 'status', horizons="):
        glms().fit(data, **ROLES | {"outcome": "time", "observed": "status"})


@pytest.mark.parametrize("filler", [np.nan, 0, -1, 999])
def test_an_outcome_that_is_really_missing_is_no_time(filler):
    data = follow_up().assign(time=lambda d: d.time.where(d.status == 1, filler))
    assert said(data, outcome="time", observed="status") == []


def test_a_time_to_an_event_is_checked_too():
    data, outcome = follow_up(), tk.TimeToEvent("time", "status", horizons=[0.5])
    assert said(data, outcome=outcome) == []
    assert "'z' looks like a copy of the outcome 'time'" in only(data.assign(z=data.time * 365), outcome=outcome)
    assert "'z' looks like a copy of the outcome 'status'" in only(data.assign(z=data.status), outcome=outcome)
    assert "'time' is 999 in row 17" in only(with_cell(data, "time", 999), outcome=outcome)
    assert "500 of 1,000 rows repeat" in only(pd.concat([data, data]), outcome=outcome)


# All of them


def faulty():
    return with_cell(people().assign(a=lambda d: d.a * (d.age < 70)), "z", 9999999)


def test_the_warnings_are_kept_by_retarget_and_in_a_saved_result(tmp_path):
    result = glms().fit(faulty(), **ROLES)
    expected = said(faulty())
    result.save(tmp_path / "result.tmle")
    loaded = tk.load(tmp_path / "result.tmle")
    with pytest.warns(tk.PositivityWarning, match="age >= 70"):
        retargeted = loaded.retarget(confidence_level=0.9)
    assert len(expected) == 2
    for kept in (result, result.retarget(link="identity"), loaded, retargeted):
        assert [message for message in kept.warnings if message in expected] == expected


def test_a_wild_date_and_a_regions_edge_are_for_the_analyst_alone():
    data = faulty().assign(z=lambda d: pd.Timestamp("1990-01-01") + pd.to_timedelta(d.index, "D"))
    result = glms().fit(with_cell(data, "z", pd.Timestamp("1841-03-07"), 203), **ROLES)
    shared, private = " ".join(finding.text for finding in result.findings), " ".join(result.warnings)
    for words in ("1841-03-07", "row 203", "1990-01-01", ">= 70"):
        assert words in private and words not in shared
    assert "Column 'z'" in shared and "region of age" in shared


def test_the_checks_can_be_turned_off_and_change_no_number():
    on, off = (glms().fit(faulty(), **ROLES, checks=checks) for checks in (True, False))
    assert on["ate"] == off["ate"]
    assert set(on.warnings) - set(off.warnings) == set(said(faulty()))


@pytest.mark.parametrize(("asked", "warned"), [({}, False), ({"checks": True}, True)])
def test_a_study_checks_its_tables_only_if_asked(asked, warned):
    data = with_cell(people(200), "z", 9999999)
    scenario = sim.Scenario(name="wild", sample=lambda n, rng: data, truth={"ate": 1}, roles=ROLES | asked, sizes=[200])
    runs = sim.Study(scenarios=[scenario], estimators={"glm": glms()}, replicates=1).run(n_jobs=1)
    assert ("Column 'z' holds a value far beyond" in str(runs.replicates["warning"][0])) == warned
    assert "9999999" not in str(runs.replicates["warning"][0])


@given(st.integers(0, 1000), st.floats(1e-6, 1e6), st.floats(-1e3, 1e3))
def test_neither_the_order_of_rows_nor_a_covariates_units_matter(seed, scale, shift):
    data = with_cell(people(500).assign(a=lambda d: d.a * (d.x < 0.8)), "z", 5000.5)
    changed = data.sample(frac=1, random_state=seed).assign(x=lambda d: scale * (d.x + shift), z=lambda d: -scale * d.z)
    before, after = ([re.split(" is [-\\d]| >= ", message)[0] for message in said(table)] for table in (data, changed))
    assert len(before) == 2
    assert before == after


@pytest.mark.parametrize("size", [400, 2000])
def test_subgroups_of_many_values_suggest_grouping_them(size):
    data = people(size).assign(age=lambda d: d.index % 50 + 30, a=lambda d: d.a * (d.age != 74))
    with pytest.raises(tk.DataError, match=r"age.* values into (a few|fewer) groups"):
        tk.TMLE().fit(data, **ROLES, estimands={"by age": tk.Subgroups("age")})


@needs_rhc
def test_the_rhc_study_is_sound_until_its_survival_time_is_adjusted_for():
    data, roles = rhc_analytic()
    assert said(data, **roles) == []
    raw = pd.read_csv(RHC / "rhc_raw.csv.gz")
    roles = {"outcome": "dth30", "treatment": "swang1", "reference": "No RHC", "covariates": ["age", "aps1", "t3d30"]}
    assert "'t3d30' looks like a copy of the outcome 'dth30'" in only(raw, **roles)


def test_a_small_region_is_found_and_counted_exactly_in_a_large_table():
    rng = np.random.default_rng(0)
    table = {name: rng.random(100_000) for name in ("age", "bmi", "y")}
    table["a"] = (rng.random(100_000) < 0.5) & (table["age"] < 0.995)
    beyond = np.count_nonzero(table["age"] > table["age"][table["a"]].max())
    with pytest.warns(tk.PositivityWarning, match=f"age >= 0.99.*none of the {beyond} such rows"):
        glms().fit(table, outcome="y", treatment="a", covariates=["age", "bmi"])
