"""Rates from counts and person-time."""

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
import tmlekit_simulations as sim
from tables import glms, saturated
from tests.cli.conftest import Program
from tmlekit_simulations.scenarios.formulas import person_time

ROLES = {"outcome": tk.Rate("n", time="years"), "treatment": "a", "covariates": ["w"]}


def draw(rows=400):
    rng = np.random.default_rng(0)
    w = rng.integers(2, size=rows)
    a = (rng.random(rows) < 0.3 + 0.4 * w).astype(int)
    years = rng.uniform(0, 2 + a + w)
    return pd.DataFrame({"w": w, "a": a, "years": years, "n": rng.poisson(years * (1 + w) / (1 + a))})


def test_a_rate_is_the_standardised_count_over_the_standardised_time():
    data = draw()
    means = data.groupby(["a", "w"])[["n", "years"]].mean().mul(data.w.value_counts(), level="w", axis=0)
    totals = means.groupby("a").sum()
    rates = 100 * totals.n / totals.years
    result = saturated().fit(data, **ROLES | {"outcome": tk.Rate("n", time="years", per=100)})
    expected = {"rate[0]": rates[0], "rate[1]": rates[1], "ate": rates[1] - rates[0], "rr": rates[1] / rates[0]}
    assert result.to_frame(means=True)["estimate"].to_dict() == pytest.approx(expected)


def test_the_ratio_has_the_sandwich_error_of_a_poisson_model():
    data = draw()
    rate = data.groupby("a").n.transform("sum") / data.groupby("a").years.transform("sum")
    variances = ((data.n - rate * data.years) ** 2).groupby(data.a).sum() / data.groupby("a").n.sum() ** 2
    found = glms().fit(data, **ROLES | {"covariates": []})["rr"]
    assert found.std_error == pytest.approx(np.sqrt(variances.sum()), rel=0.002)


def test_durations_count_days_and_the_ratio_has_no_unit():
    data = draw()
    plain = tk.TMLE().fit(data, **ROLES)
    outcome = tk.Rate("n", time="years", per=365.25)
    result = tk.TMLE().fit(data.assign(years=pd.to_timedelta(365.25 * data.years, "D")), **ROLES | {"outcome": outcome})
    assert result["ate"].ci == pytest.approx(plain["ate"].ci)
    assert result["rr"].ci == pytest.approx(plain["rr"].ci)
    assert "n per 365.25 days" in " ".join(str(result).split())


def test_one_time_for_all_only_rescales_the_counts():
    data = draw().assign(years=2)
    rates, counts = glms().fit(data, **ROLES), glms().fit(data, **ROLES | {"outcome": "n"})
    assert rates["ate"].ci == pytest.approx(np.divide(counts["ate"].ci, 2))


def test_a_gap_in_either_column_is_a_gap_in_both_and_no_time_is_no_gap():
    data = draw()
    data.loc[:5, ["n", "years"]] = 0
    gaps = data.index % 10 == 9
    no_time, no_count = (glms().fit(data.assign(**{name: data[name].mask(gaps)}), **ROLES) for name in ("years", "n"))
    assert no_time["rr"].ci == pytest.approx(no_count["rr"].ci)
    assert no_time.nuisance.sample.lost == gaps.sum()


@pytest.mark.parametrize("link", ["logistic", "identity"])
def test_an_arm_without_events_gives_no_interval_of_the_ratio(link):
    data = draw()
    with pytest.warns(tk.TmlekitWarning):
        result = glms(link=link).fit(data.assign(n=data.n * (1 - data.a)), **ROLES)
    assert np.isnan(result["rr"].ci).all()
    assert result["ate"].ci[1] < 0


def test_it_is_saved_and_runs_from_the_command_line(tmp_path, monkeypatch):
    result = glms().fit(draw(), **ROLES)
    result.save(tmp_path / "saved.tmle")
    assert "changes the time at risk" in str(tk.load(tmp_path / "saved.tmle"))
    monkeypatch.chdir(tmp_path)
    printed = Program(tmp_path).json(draw(), "--outcome n --person-time years --per 100 --treatment a --covariates w")
    assert printed["estimates"]["ate"]["estimate"] == pytest.approx(100 * result["ate"].estimate, rel=0.05)


def test_equations_give_the_truth_of_rates_and_not_of_counts():
    exact = person_time(lengthening=1)
    found = sim.from_equations(exact.sample.equations, name="rates", roles=exact.roles)
    assert found.truth["rr"] == pytest.approx(0.5, rel=0.03)


@pytest.mark.parametrize(
    ("columns", "roles", "message"),
    [
        ({"years": lambda rows: rows.years - 1}, {}, "negative time at risk"),
        ({"years": lambda rows: rows.years.mask(rows.n == 2, 0)}, {}, "no time at risk beside"),
        ({"n": lambda rows: rows.n - 1}, {}, "negative count"),
        ({"years": pd.Timestamp("2020-01-01")}, {}, "holds dates"),
        ({}, {"covariates": ["years"]}, "cannot be a covariate"),
        ({}, {"estimands": "irr"}, r"tk\.Rate"),
        ({"took": lambda rows: rows.a}, {"estimands": {"c": {"name": "compliers", "took": "took"}}}, "not defined"),
    ],
)
def test_refusals(columns, roles, message):
    with pytest.raises(tk.TmlekitError, match=message):
        glms().fit(draw().assign(**columns), **ROLES | roles)


def test_conditional_effects_are_refused():
    with pytest.raises(tk.OptionError, match="do not cover Rate"):
        tk.TMLE().fit_effects(draw(), **ROLES)


def test_a_rate_cannot_be_projected():
    with pytest.raises(tk.OptionError, match="not defined for a rate"):
        glms().fit(draw(), **ROLES, estimands={"line": tk.Projection("w")})
