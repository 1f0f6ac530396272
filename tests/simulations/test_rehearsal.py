"""A rehearsal's worlds resemble the table, know their truth, and tell good estimators from bad."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from scipy.special import expit

import tmlekit as tk
import tmlekit_simulations as sim
from tables import glms
from tmlekit.cli import main

ROLES = {"outcome": "y", "treatment": "a", "covariates": ["x", "z"]}


def table(n=400, curve=0.0, effect=1.0):
    rng = np.random.default_rng(0)
    x, z = rng.uniform(-2, 2, (2, n))
    a = (rng.random(n) < expit(curve * (0.7 * x**2 - 1) + 0.5 * z)).astype(int)
    return pd.DataFrame({"x": x, "z": z, "a": a, "y": effect * a + curve * x**2 + z + rng.normal(size=n)})


def rehearse(data, estimator="unadjusted", **options):
    options = ROLES | {"replicates": 2, "n_jobs": 1, "generators": ["network"]} | options
    return sim.rehearse(estimator, data, **options)


def draws(rehearsal, count):
    world = rehearsal.study.scenarios[0]
    return [world.draw(world.sizes[0], index) for index in range(count)]


def test_main_terms_miss_curved_confounding_and_the_default_covers():
    estimators = {"main terms": glms(), "default": tk.TMLE(folds=3)}
    rehearsal = rehearse(table(curve=1), estimators, replicates=25, generators=None)
    found = rehearsal.performance().groupby("estimator")["coverage"]
    assert rehearsal.performance()["scenario"].unique().tolist() == ["kernel", "network"]
    assert found.max()["main terms"] < 0.1
    assert found.mean()["default"] > 0.85
    assert "main terms, for ate: its intervals miss too often" in str(rehearsal)
    assert "cannot show confounding" in " ".join(str(rehearsal).split())


def test_a_right_model_is_found_to_cover_with_the_textbook_width_and_power():
    data = table(effect=0)
    rehearsal = rehearse(data, glms(), effect=0.25, replicates=200)
    row, g = rehearsal.verdicts().iloc[0], expit(0.5 * data["z"])
    std_error = np.sqrt(np.mean(1 / (g * (1 - g))) / len(data))
    assert (row["verdict"], row["truth"]) == ("covers", pytest.approx(0.25))
    assert row["width"] == pytest.approx(2 * 1.96 * std_error, rel=0.12)
    assert row["power"] == pytest.approx(0.66, abs=0.12)  # Phi(0.25 / std_error - 1.96)


def test_a_blind_rehearsal_does_not_depend_on_the_real_effect():
    first, second = (rehearse(table(effect=effect, curve=1), blind=True, generators="kernel") for effect in (0, 5))
    assert first.replicates["truth"].tolist() == pytest.approx([0, 0], abs=1e-9)
    assert first.replicates["estimate"].tolist() == pytest.approx(second.replicates["estimate"].tolist(), abs=1e-4)
    assert "false alarm" in " ".join(str(first).split())


@pytest.mark.parametrize("clustered", [False, True])
def test_the_truth_is_what_the_drawn_tables_show(clustered):
    """With no covariates and treatment at random, each arm's weighted mean over many tables is its true mean."""
    rng = np.random.default_rng(1)
    site, a = np.arange(600) // 20, np.arange(600) % 2
    y = rng.random(600) < expit(a - 1 + 1.5 * rng.normal(size=30)[site])
    data = {"a": np.array(["placebo", "drug"])[a], "y": np.where(y, "died", "lived"), "site": site, "w": 1 + site % 3}
    roles = {"covariates": [], "reference": "placebo", "event": "died", "weights": "w", "estimands": ["rr", "ate"]}
    rehearsal = rehearse(data, effect=1.5, **roles, cluster="site" if clustered else None)
    drawn = pd.concat(draws(rehearsal, 200))
    risks = (drawn["w"] * (drawn["y"] == "died")).groupby(drawn["a"]).sum() / drawn.groupby("a")["w"].sum()
    truth = rehearsal.study.scenarios[0].truth
    assert truth["rr"] == pytest.approx(1.5)
    assert truth["ate"] == pytest.approx(risks["drug"] - risks["placebo"], abs=0.012)
    assert (drawn["y"] == "died").mean() == pytest.approx(y.mean(), abs=0.02)


def test_a_bounded_outcome_stays_inside_its_bounds_and_has_the_stated_effect():
    data = table().assign(a=np.arange(400) % 2, y=lambda rows: expit(3 * rows["y"]))
    rehearsal = rehearse(data, effect=0.2, outcome_bounds=(0, 1))
    drawn = pd.concat(draws(rehearsal, 100))
    assert drawn["y"].between(0, 1).all()
    # The world's chance of treatment is fitted, and so confounds a little.
    g = np.tile(expit(rehearsal.study.scenarios[0].sample.log_odds), 100)
    treated, control = (np.average(drawn["y"], weights=w) for w in (drawn["a"] / g, (1 - drawn["a"]) / (1 - g)))
    assert treated - control == pytest.approx(0.2, abs=0.015)


@pytest.mark.parametrize("whole", [False, True])
def test_clusters_keep_their_correlation_and_their_way_of_treating(whole):
    data = table(800).assign(site=np.arange(800) // 20)
    data["y"] += np.random.default_rng(2).normal(size=40)[data["site"]]
    data["a"] = data["site"] % 2 if whole else data["a"]

    def between(rows):
        return (rows["y"] - rows["z"]).groupby(rows["site"]).mean().std()

    tables = draws(rehearse(data, cluster="site"), 30)
    assert np.mean([between(rows) for rows in tables]) == pytest.approx(between(data), rel=0.15)
    assert all(rows["site"].equals(data["site"]) for rows in tables)
    assert all((rows.groupby("site")["a"].nunique() == 1).all() == whole for rows in tables)


def test_confounding_by_site_carries_over():
    rng = np.random.default_rng(3)
    site = np.arange(1000) // 25
    u = rng.normal(size=40)[site]
    data = table(1000).assign(site=site, a=(rng.random(1000) < expit(u)).astype(int), y=u + rng.normal(size=1000))
    ignored = rehearse(data, glms(), cluster="site", replicates=20).performance().iloc[0]
    assert ignored["truth"] == pytest.approx(0, abs=0.2)
    assert ignored["bias"] == pytest.approx(data.groupby("a")["y"].mean().diff()[1], abs=0.25)


def test_gaps_are_as_common_as_in_the_table_and_go_with_the_same_arm():
    data, luck = table(), np.random.default_rng(4).random((3, 400))
    data["x"] = data["x"].mask(luck[0] < 0.05 + 0.4 * data["a"])
    data["kind"] = pd.Series(np.where(data["z"] > 0, "high", "low")).mask(luck[1] < 0.1)
    data["y"] = data["y"].mask(luck[2] < 0.2)
    rehearsal = rehearse(pl.from_pandas(data), glms(), covariates=["x", "z", "kind"])
    drawn = pd.concat(draws(rehearsal, 20))
    assert rehearsal.replicates["error"].isna().all()
    assert drawn.isna().mean()[data.columns].tolist() == pytest.approx(data.isna().mean().tolist(), abs=0.02)
    assert drawn["x"].isna().groupby(drawn["a"]).mean().diff()[1] > 0.2


def test_a_generator_is_not_of_the_estimators_family():
    from sklearn.svm import SVR

    rehearsal = rehearse(table(100), glms().replace(outcome_learner=SVR()), generators=None)
    assert [world.name for world in rehearsal.study.scenarios] == ["network", "forest"]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"a": np.arange(400) % 3}, {}, "has 3 levels"),
        ({"a": np.arange(400) / 7}, {}, "is a dose"),
        ({"a": ["p", "q"] * 200}, {}, "reference"),
        ({"y": np.arange(400) < 5}, {}, "but one has 5"),
        ({"y": np.arange(400) < 100}, {"effect": 2}, "No effect of treatment gives ate a value of 2"),
        ({}, {"treatment": ["a", "x"], "covariates": []}, "over time"),
        ({}, {"outcome": tk.TimeToEvent("x", "z", horizons=[1]), "covariates": []}, "over time"),
        ({}, {"estimands": {"by z": tk.Subgroups("z")}}, "no truth for 'by z'"),
        ({}, {"covariates": ["xx"]}, "Did you mean 'x'"),
        ({}, {"generators": ["kernal"]}, "Did you mean 'kernel'"),
        ({}, {"replicates": 0}, "replicates"),
    ],
)
def test_what_a_rehearsal_does_not_cover_is_refused(changes, options, message):
    with pytest.raises(tk.TmlekitError, match=message):
        rehearse(table().assign(**changes), **options)


def test_the_command_gives_what_python_gives_and_resumes(tmp_path):
    data = table(100).round(4)
    data.to_csv(file := tmp_path / "mine.csv", sep=";", decimal=",", index=False)
    flags = "--outcome y --treatment a --covariates x,z --outcome-learner glm --propensity-learner glm --folds 1"
    flags += " --variance influence --n-jobs 1 --replicates 3 --effect 0.5 --generators network --versus unadjusted"
    command = ["rehearse", str(file), *flags.split(), "--store", str(store := tmp_path / "store")]
    expected = rehearse(data, {"TMLE": glms(), "unadjusted": "unadjusted"}, effect=0.5, replicates=3)
    assert CliRunner().invoke(main, command).stdout.strip() == str(expected)
    files = set(store.rglob("*"))
    assert CliRunner().invoke(main, [*command, "--report", str(tmp_path / "report.html")]).exit_code == 0
    assert set(store.rglob("*")) == files
    assert "cannot show" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "already uses" in CliRunner().invoke(main, [*command, "--report", str(file)]).stderr
