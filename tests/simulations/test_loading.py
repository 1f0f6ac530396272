"""A store explains itself, joins its shards, and opens if an earlier release wrote it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import tmlekit as tk
import tmlekit_simulations as sim
from tables import glms
from tmlekit.cli import main
from tmlekit_simulations import execution

RELEASED_STORE = Path(__file__).with_name("store-0.2.0")
KEYS = ["scenario", "size", "estimator", "estimand"]


def crude(data):
    arms = data.groupby("a")["y"]
    return {"ate": arms.mean().diff()[1], "treated": arms.size()[1], "note": "crude", "seed": 7, "model": arms}


@pytest.fixture
def study():
    scenarios = [*sim.grid("binary", effect=[0, 0.5]), *sim.grid("continuous", overlap=[2])]
    return sim.Study(scenarios=scenarios, estimators={"glm": glms(), "crude": crude}, sizes=[60], replicates=7, seed=4)


def run(study, store=None, **options):
    return study.run(n_jobs=1, store=store, **options)


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.replicates, second.replicates, check_exact=True)
    pd.testing.assert_frame_equal(first.performance(), second.performance(), check_exact=True)


def test_pandas_alone_reads_rows_that_explain_themselves(study, tmp_path):
    runs = run(study, tmp_path)
    stored = pd.read_parquet(tmp_path)
    assert set(stored["seed"]) == {4}
    assert set(stored["tmlekit_version"]) == {tk.__version__}
    assert f"pandas {pd.__version__}" in stored["software"][0]
    assert stored["configuration"].nunique() == 6
    columns = [*KEYS, "replicate", "truth", "estimate", "effect", "overlap", "treated", "note", "seed_output"]
    found, expected = (rows[columns].sort_values(columns[:5], ignore_index=True) for rows in (stored, runs.replicates))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)
    table = sim.performance(stored).drop(columns="configuration")
    pd.testing.assert_frame_equal(table, runs.performance()[table.columns].sort_values(KEYS, ignore_index=True))
    assert_same(sim.load(tmp_path), runs)


def test_extra_outputs_are_columns(study):
    runs = run(study)
    treated = [study.draw("binary(effect=0)", 60, index)["a"].sum() for index in range(7)]
    assert runs.replicates.query("estimator == 'crude'")["treated"][:7].tolist() == treated
    found = runs.performance().loc[1, ["mean_treated", "mean_treated_mcse"]].tolist()
    assert found == pytest.approx([pd.Series(treated).mean(), pd.Series(treated).sem()])


def test_a_parameter_may_change_its_type_between_studies(study, tmp_path):
    for value in (1, 0.5, "many", None):
        run(study.replace(scenarios=study.scenarios[0].replace(parameters={"kind": value}), replicates=1), tmp_path)
    assert set(pd.read_parquet(tmp_path)["kind"].dropna()) == {"1", "0.5", "many"}


def test_configurations_with_one_name_are_kept_apart(study, tmp_path):
    study = study.replace(scenarios="binary", estimators={"glm": glms()})
    studies = study, study.replace(seed=5), study.replace(estimators={"glm": glms(link="identity")})
    expected = sorted(run(each, tmp_path).performance()["bias"].item() for each in studies)
    assert sorted(sim.load(tmp_path).performance()["bias"]) == expected
    assert sorted(sim.performance(pd.read_parquet(tmp_path))["bias"]) == expected


@pytest.mark.parametrize("where", ["{store}", "{store}/part {index}", "{store}-{index}"])
def test_shards_give_the_rows_of_one_run(study, tmp_path, where):
    store = tmp_path / "store"
    for index, lacking in ((3, [1, 2]), (1, [2]), (2, [])):
        run(study, folder := where.format(store=store, index=index), shard=(index, 3))
        if "-{index}" in where:
            shutil.copytree(folder, store, dirs_exist_ok=True)
        assert sim.load(store).missing_shards == [(each, 3) for each in lacking]
    files = set(store.rglob("*.parquet"))
    for runs in (sim.load(store), study.load(store), run(study, store)):
        assert_same(runs, run(study))
    assert set(store.rglob("*.parquet")) == files
    assert len(pd.read_parquet(store)) == 42


def test_shards_that_overlap_in_time_give_the_rows_of_one_run(study, tmp_path, monkeypatch):
    complete, waiting = execution.Runner.complete, [1, 2, 3, None]

    def after_the_others(runner, cells):
        """Each has settled what to run before the next starts. The last runs everything, so rows come twice."""
        if waiting:
            index = waiting.pop(0)
            run(study, tmp_path, shard=index and (index, 3))
        complete(runner, cells)

    monkeypatch.setattr(execution.Runner, "complete", after_the_others)
    assert_same(run(study, tmp_path, shard=(waiting.pop(0), 3)), run(study))
    assert len(stored := pd.read_parquet(tmp_path)) == 84
    assert set(sim.performance(stored)["replicates"]) == {7}


def test_the_commands_say_which_shards_are_missing(tmp_path):
    (file := tmp_path / "study.toml").write_text(
        'replicates = 8\nsizes = [50]\nscenarios = ["binary"]\n[estimators]\nipw = { method = "ipw" }'
    )
    store, said = str(tmp_path / "store"), "missing or unfinished: 1/4, 3/4, 4/4."
    assert (
        said
        in CliRunner().invoke(main, ["simulate", str(file), "--store", store, "--shard", "2/4", "--n-jobs", "1"]).stdout
    )
    assert said in CliRunner().invoke(main, ["summarise", store]).stdout
    assert said in CliRunner().invoke(main, ["summarise", store, "--format", "csv"]).stderr
    assert "needs --store" in CliRunner().invoke(main, ["simulate", str(file), "--shard", "2/4"]).stderr
    with pytest.raises(tk.TmlekitError, match="missing shards, 1/4, 3/4, 4/4"):
        sim.read_study(file).load(store)


@pytest.mark.parametrize("shard", [(0, 3), (4, 3), (1, 8), "1/3", (1.0, 3), 2])
def test_a_bad_shard_is_refused(study, shard):
    with pytest.raises(tk.OptionError, match="shard"):
        run(study, shard=shard)


def test_an_empty_folder_is_named(tmp_path):
    with pytest.raises(tk.DataError, match="no rows of a study"):
        sim.load(tmp_path)


@pytest.fixture
def released_study():
    scenarios, estimators = sim.grid("binary", effect=[0.5]), {"glm": glms(), "aipw": "aipw"}
    return sim.Study(
        scenarios=scenarios, estimators=estimators, sizes=[200], replicates=6, seed=3, estimands=["ate", "rr"]
    )


def test_a_store_of_0_2_0_opens_with_the_same_numbers(released_study, tmp_path):
    expected = pd.read_csv(RELEASED_STORE.with_name("performance-0.2.0.csv"))
    shutil.copytree(RELEASED_STORE, tmp_path, dirs_exist_ok=True)
    with pytest.warns(tk.TmlekitWarning, match="kept neither the truth nor the seed"):
        loaded = released_study.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.performance(), expected, rtol=1e-12)
    with pytest.warns(tk.TmlekitWarning, match="kept no truth"):
        alone = sim.load(tmp_path)
    assert sorted(alone.replicates["estimate"]) == sorted(loaded.replicates["estimate"])
    assert alone.performance()[["bias", "coverage", "power"]].isna().all(axis=None)


def test_an_upgraded_store_loads_as_of_either_release(released_study, tmp_path, monkeypatch):
    shutil.copytree(RELEASED_STORE, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(tk, "__version__", "99")
    study = released_study.replace(estimators={"glm": glms(folds=2)})
    assert_same(run(study, tmp_path), study.load(tmp_path))
    with pytest.warns(tk.TmlekitWarning, match="0.2.0"):
        assert_same(study.load(tmp_path, release="0.2.0"), study.load(RELEASED_STORE))
    assert sorted(sim.performance(pd.read_parquet(tmp_path))["bias"].isna()) == [False] * 2 + [True] * 4
