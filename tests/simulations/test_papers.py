"""What papers report: paired comparisons, grids, stated precision, and sample sizes."""

import re
from math import sqrt

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from scipy.special import stdtrit
from statsmodels.stats.power import TTestIndPower

import tmlekit as tk
import tmlekit_simulations as sim
from tables import glms
from tmlekit.cli import main
from tmlekit_simulations.comparisons import compare
from tmlekit_simulations.tables import with_error


def trial(effect=0.5, noise=1.0):
    def sample(n, rng):
        a = np.arange(n) % 2
        return {"a": a, "y": effect * a + noise * rng.normal(size=n)}

    roles = {"outcome": "y", "treatment": "a", "covariates": []}
    return sim.Scenario(name="trial", sample=sample, truth={"ate": effect}, roles=roles)


def t_test(data, shrink=1.0):
    y = data["y"].to_numpy()
    difference, error = y[1::2].mean() - y[::2].mean(), sqrt(2 * (y[1::2].var(ddof=1) + y[::2].var(ddof=1)) / len(y))
    reach = stdtrit(len(y) - 2, 0.975) * error
    return {"ate": (shrink * difference, error, shrink * difference - reach, shrink * difference + reach)}


def study(scenarios=None, **options):
    estimators = {"t": t_test, "shrunk": lambda data: t_test(data, 0.5)}
    return sim.Study(scenarios=scenarios or trial(), **{"estimators": estimators, "sizes": [40]} | options)


def test_paired_comparisons_by_hand():
    # The truth is 1. The fifth table is left out, as one estimator failed on it.
    def rows(name, estimates, reach, error):
        estimates = np.array(estimates, dtype=float)
        keys = {"scenario": "s", "size": 9, "estimator": name, "estimand": "ate", "truth": 1.0, "log_scale": False}
        numbers = {"estimate": estimates, "ci_lower": estimates - reach, "ci_upper": estimates + reach}
        others = {"std_error": 1.0, "p_value": 0.5, "out_of_range": np.nan, "error": error, "warning": None}
        return pd.DataFrame(keys | numbers | others | {"replicate": range(5)})

    old, new = rows("old", [0, 1, 2, 5, 9], 2.5, None), rows("new", [1, 1, 3, 3, 0], 1.5, [None] * 4 + ["no"])
    found = compare(pd.concat([old, new[::-1]], ignore_index=True), "old").iloc[0]
    # Errors are -1, 0, 1, 4 and 0, 0, 2, 2; squared distances from their means are 4, 1, 0, 9 and 1, 1, 1, 1.
    expected = {
        "bias_difference": (0, sqrt(6 / 3 / 4)),
        "mse_difference": (-2.5, sqrt(129 / 3 / 4)),
        "rmse_ratio": (2 / 3, 2 / 3 * sqrt((4 + 0 + 256 + 196) / 81 / 3 / 4) / 2),
        "empirical_se_ratio": (sqrt(2 / 7), sqrt(2 / 7) * sqrt((1 + 25 + 49 + 121) / 49 / 3 / 4) / 2),
        "coverage_difference": (-0.25, 0.25),
        "width_difference": (-2, 0),
        "power_difference": (0.25, 0.25),
    }
    assert (found["estimator"], found["reference"], found["pairs"]) == ("new", "old", 4)
    for name, pair in expected.items():
        assert (found[name], found[f"{name}_mcse"]) == pytest.approx(pair), name


def test_pairing_removes_shared_noise():
    runs = study(replicates=30).run(n_jobs=1)
    assert runs.compare().loc[0, ["empirical_se_ratio", "empirical_se_ratio_mcse"]].tolist() == pytest.approx([0.5, 0])
    with pytest.raises(tk.OptionError, match="Did you mean 'shrunk'"):
        runs.compare("shrink")


@pytest.mark.parametrize("common", [False, True])
def test_common_random_numbers_are_shared_by_a_grids_cells(common):
    both = study(sim.grid(trial, effect=[0, 1]), replicates=3, common_random_numbers=common)
    rows = both.run(n_jobs=1).replicates.query("estimator == 't'")
    first, second = (rows["estimate"] - rows["truth"]).to_numpy().reshape(2, 3)
    assert np.allclose(first, second) == common
    assert t_test(both.draw("trial(effect=1)", 40, 2))["ate"][0] == rows["estimate"].iloc[-1]


def test_each_cell_runs_until_its_error_is_reached_whatever_the_store_holds(tmp_path):
    both = study(sim.grid(trial, noise=[0.5, 1]), estimators={"t": t_test}, replicates=600)
    runs = both.run(n_jobs=1, until={"bias": 0.02})
    quiet, noisy = runs.performance()["replicates"]
    assert (runs.performance()["bias_mcse"] <= 0.02).all()
    assert (quiet, noisy) == (100, pytest.approx(4 / 40 / 0.02**2, rel=0.3))
    both.replace(replicates=400).run(n_jobs=1, store=tmp_path)
    pd.testing.assert_frame_equal(both.run(n_jobs=1, store=tmp_path, until={"bias": 0.02}).replicates, runs.replicates)
    with pytest.warns(tk.TmlekitWarning, match="has not reached"):
        both.replace(replicates=120).run(n_jobs=1, until={"coverage": 0.001})


@pytest.fixture(scope="module")
def grid_runs():
    return study(sim.grid(trial, effect=[1, 0.5], noise=[1, 2]), sizes=[20, 40], replicates=4).run(n_jobs=1)


def test_a_measure_is_drawn_against_a_parameter(grid_runs):
    ax = grid_runs.plot.against("effect", "rmse", where={"noise": 2}, ax=Figure().add_subplot())
    expected = grid_runs.performance().query("noise == 2 and size == 20 and estimator == 'shrunk'")[::-1]
    assert ax.containers[1][0].get_xydata().tolist() == expected[["effect", "rmse"]].to_numpy().tolist()
    assert "size = 20, noise = 2" in ax.get_title()


def test_a_nested_loop_visits_every_cell_in_order(grid_runs):
    steps = grid_runs.plot.nested_loop("width", ax=Figure().add_subplot()).patches
    expected = grid_runs.performance().query("estimator == 't'").sort_values(["effect", "noise", "size"])
    assert steps[0].get_data().values.tolist() == expected["width"].tolist()
    assert [np.count_nonzero(np.diff(step.get_data().values)) for step in steps[2:]] == [1, 3, 7]


def test_digits_are_even_within_a_column():
    table = pd.DataFrame({"bias": [-5.87, 0.0123, 1, np.nan], "bias_mcse": [0.2, 0.031, 0, np.nan]})
    assert with_error(table, "bias").tolist() == ["-5.87 (0.20)", "0.01 (0.03)", "1.00 (0.00)", ""]


def test_the_report_defines_its_measures_explains_blanks_and_zips_each_estimator(tmp_path):
    estimators = dict.fromkeys("abcde", t_test) | {"bare": lambda data: {"ate": 0.0}}
    study(estimators=estimators, replicates=3).run(n_jobs=1).report(tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.findall(r"<figcaption>Intervals of (\w+)", html) == list("abcde")
    assert "The standard deviation of the estimates" in html
    assert "the estimator gives no such figure" in html
    assert "></td>" not in html


@pytest.mark.parametrize(("effect", "power"), [(0.4, 0.8), (1.0, 0.9)])
def test_the_size_of_a_trial_is_the_t_tests(effect, power):
    expected = 2 * TTestIndPower().solve_power(effect, alpha=0.05, power=power)
    found = sim.sample_size(t_test, trial(effect), power=power, replicates=3000, n_jobs=1)
    assert found.size == pytest.approx(expected, rel=0.08)  # four Monte Carlo errors
    assert 0.03 < (found.interval[1] - found.interval[0]) / found.size < 0.15
    assert found.curve["power"].iloc[0] < power < found.curve["power"].iloc[-1]


def test_the_size_for_a_width_is_the_textbooks():
    found = sim.sample_size(glms(), trial(), width=0.5, replicates=200, n_jobs=1)
    assert found.size == pytest.approx((2 * 1.97 * 2 / 0.5) ** 2, rel=0.04)
    assert found.plot(Figure().add_subplot()).get_ylabel() == "Width"


def test_power_that_comes_from_bias_is_flagged():
    with pytest.warns(tk.TmlekitWarning, match="illusion"):
        sim.sample_size(lambda data: t_test(data, 2), trial(0.3), replicates=400, n_jobs=1)


@pytest.mark.parametrize(
    ("estimator", "effect", "options", "message"),
    [
        (t_test, 0, {}, "no effect on 'ate'"),
        (t_test, 0.001, {}, "past the limit"),
        (t_test, 1, {"power": 80}, "power=80"),
        (t_test, 1, {"power": 0.8, "width": 1}, "not both"),
        (lambda data: {"ate": 1.0}, 1, {}, "no intervals"),
        (lambda data: 1 / 0, 1, {}, "ZeroDivisionError"),
        (lambda data: t_test(data, -1), 1, {"replicates": 200}, "does not approach|past the limit"),
    ],
)
def test_a_size_that_cannot_be_found_is_refused(estimator, effect, options, message):
    with pytest.raises(tk.TmlekitError, match=message):
        sim.sample_size(estimator, trial(effect), n_jobs=1, **options)


def test_the_power_command_gives_what_python_gives(tmp_path):
    expected = str(sim.sample_size(sim.AIPW(glms()), "continuous", width=0.5, replicates=200, n_jobs=1))
    flags = ["power", "--width", "0.5", "--replicates", "200", "--n-jobs", "1"]
    own = ["--scenario", "continuous", "--method", "aipw", "--figure", str(tmp_path / "curve.png")]
    assert CliRunner().invoke(main, [*flags, *own]).stdout.strip() == expected
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
    (file := tmp_path / "study.toml").write_text(
        'scenarios = ["continuous"]\n[estimators.mine]\nmethod = "aipw"\nfolds = 1\n'
        'outcome_learner = "glm"\npropensity_learner = "glm"'
    )
    assert CliRunner().invoke(main, [*flags, str(file)]).stdout.strip() == f"mine on continuous:\n{expected}"
