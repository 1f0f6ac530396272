"""The same rows however a study is run, and never stale ones."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from functools import partialmethod
from pathlib import Path

import joblib
import pandas as pd
import pyarrow.parquet as pq
import pytest

import tmlekit as tk
import tmlekit_simulations as sim
from tables import glms
from tmlekit_plugins.learners.boosting import LightGBM
from tmlekit_simulations import execution
from tmlekit_simulations.fingerprint import ROWS_SINCE, Fingerprinter
from tmlekit_simulations.store import Shelf

CODE = """
import dataclasses, functools, os, time
import numpy as np, pandas as pd
from scipy import stats
import tmlekit as tk, tmlekit_simulations as sim

SLOPE = 1.0
NOISE = stats.norm(0, 1.0)
TABLE = pd.DataFrame({"shift": [0.0, 0.5], "name": ["p", "q"]})

@functools.cache
def intercept():
    return 0.25

def helper(w, power=1):
    return SLOPE * w**power + intercept() + TABLE["shift"].sum() * ("p" in {"p", "q", "r"})

def make(effect=1.0):
    def sample(n, rng):
        time.sleep(float(os.environ.get("PAUSE", 0)))
        w, a = rng.normal(size=n), rng.integers(2, size=n)
        return {"w": w, "a": a, "y": (effect + 0.0) * a + helper(w) + NOISE.rvs(n, random_state=rng)}
    roles = {"outcome": "y", "treatment": "a", "covariates": ["w"]}
    return sim.Scenario(name="mine", sample=sample, truth={"ate": 1}, roles=roles)

@dataclasses.dataclass
class Crude:
    scale: float = 1.0

    @classmethod
    def offset(cls):
        return 0.125

    def fit(self, data, rng):
        return {"ate": self.scale * data.y.mean() + self.offset() + rng.normal()}

class Link(tk.Options):
    def forward(self, mean, bounds):
        return mean * 1

    def inverse(self, value, bounds):
        return value * 1

crude, link = Crude(), Link()
"""
STUDY = """
replicates = 12
sizes = [60]
scenarios = ["mine.py:make"]
[estimators]
tmle = { outcome_learner = "glm", propensity_learner = "glm", folds = 2, link = "mine.py:link" }
crude = { method = "mine.py:crude" }
"""


def write(folder, old="", new=""):
    assert old in CODE + STUDY
    (folder / "mine.py").write_text(CODE.replace(old, new))
    (folder / "study.toml").write_text(STUDY.replace(old, new))
    return sim.read_study(folder / "study.toml")


def rows(study, **options):
    return study.run(**{"n_jobs": 1, "progress": False} | options).replicates


def files(store):
    return {path: path.read_bytes() for path in store.glob("*/*.parquet")}


def assert_same(first, second):
    assert first["error"].isna().all(), first["error"].dropna().iloc[0]
    pd.testing.assert_frame_equal(first, second, check_exact=True)


@pytest.fixture
def study(tmp_path):
    return write(tmp_path)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def test_two_jobs_give_the_same_rows(study):
    assert_same(rows(study, n_jobs=2), rows(study))


def test_dask_gives_the_same_rows(study):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        assert_same(rows(study, client=client), rows(study))
        assert_same(rows(study, client=cluster.scheduler_address), rows(study))
        where = study.replace(estimators={"where": lambda data: {"ate": os.getpid()}})
        assert set(rows(where, client=client)["estimate"]) <= set(client.run(os.getpid).values())


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_run_resumes_in_another_process(study, store, tmp_path):
    command = [sys.executable, "-m", "tmlekit", "simulate", "study.toml", "--store", store, "--n-jobs", "1"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"PAUSE": "0.3", "PYTHONHASHSEED": "7"}) as process:
        while len(files(store)) < 2 and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    before = files(store)
    assert 0 < len(pd.read_parquet(store)) < 24
    assert_same(rows(study, store=store), rows(study))
    assert before.items() <= files(store).items()
    assert len(pd.read_parquet(store)) == 24


def test_a_store_is_extended_and_nothing_is_run_twice(study, store):
    rows(study.replace(replicates=5, estimators={"tmle": study.estimators["tmle"]}), store=store)
    assert_same(rows(study, store=store), rows(study))
    assert len(pd.read_parquet(store)) == 24
    before = files(store)
    fewer = study.replace(replicates=3, estimators={"tmle": study.estimators["tmle"].replace(n_jobs=2)})
    assert_same(rows(fewer, store=store), rows(fewer))
    assert files(store) == before


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("effect + 0.0", "effect + 0.5"),
        ("effect=1.0", "effect=2.0"),
        ("SLOPE = 1.0", "SLOPE = 2.0"),
        ("power=1", "power=2"),
        ("return 0.25", "return 0.75"),
        ("norm(0, 1.0)", "norm(0, 2.0)"),
        ("[0.0, 0.5]", "[0.0, 0.7]"),
        ("scale: float = 1.0", "scale: float = 3.0"),
        ("return 0.125", "return 0.375"),
        ("mean * 1", "mean * 1.5"),
        ("folds = 2", "folds = 3"),
        ("replicates = 12", "replicates = 12\nseed = 1"),
    ],
)
def test_an_edit_never_returns_the_old_rows(study, store, tmp_path, old, new):
    first, before = rows(study, store=store), files(store)
    edited = write(tmp_path, old, new)
    assert_same(second := rows(edited, store=store), rows(edited))
    assert not first["estimate"].equals(second["estimate"])
    assert before.items() <= files(store).items()


def test_a_comment_is_no_edit(study, store, tmp_path):
    rows(study, store=store)
    before = files(store)
    rows(write(tmp_path, "def helper", "# A note.\n\ndef helper"), store=store)
    assert files(store) == before


@pytest.mark.parametrize("lines", ["import {0}\ndef f(data):\n", "def f(data):\n    import {0}\n"])
def test_an_edit_to_an_imported_module_is_seen(study, store, tmp_path, monkeypatch, lines):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    for value in (1, 2):
        (tmp_path / "neighbour.py").write_text(f"def value():\n    return {value}\n")
        sys.modules.pop("neighbour", None)
        exec(lines.format("neighbour") + "    return {'ate': neighbour.value()}", names := {})
        assert set(rows(study.replace(estimators={"f": names["f"]}), store=store)["estimate"]) == {value}


def test_an_edit_to_a_registered_plugin_is_seen(study, store):
    estimates = []
    for value in (0.0, 5.0):

        class Fixed:
            def fit(self, task, value=value):
                return tk.Constant(value)

        class Plugin:
            @tk.hookimpl
            def tmlekit_outcome_learners(self):
                return {"fixed": Fixed}

        tk.register(Plugin, "edited")
        try:
            estimator = sim.AIPW(tk.TMLE(outcome_learner="fixed", propensity_learner="glm", folds=1))
            estimates.append(rows(study.replace(estimators={"e": estimator}), store=store)["estimate"])
        finally:
            tk.unregister("edited")
    assert (estimates[0] != estimates[1]).all()


def test_another_release_reuses_only_the_rows_of_built_in_estimators(study, store, monkeypatch):
    study = study.replace(estimators={**study.estimators, "built in": glms(), "baseline": "aipw"})
    rows(study, store=store)
    monkeypatch.setattr(tk, "__version__", "99")
    rows(study, store=store)
    counts = pd.read_parquet(store)["estimator"].value_counts().to_dict()
    assert counts == {"tmle": 24, "crude": 24, "built in": 12, "baseline": 12}


@pytest.mark.parametrize(
    "learner", ["lightgbm", {"name": "grid", "learner": "lightgbm", "options": {"num_leaves": [2]}}, "super_learner"]
)
def test_a_changed_default_changes_the_fingerprint(learner, monkeypatch):
    before = Fingerprinter().of_estimator(tk.TMLE(outcome_learner=learner, propensity_learner="glm"))
    monkeypatch.setattr(LightGBM, "__init__", partialmethod(LightGBM.__init__, patience=7))
    assert Fingerprinter().of_estimator(tk.TMLE(outcome_learner=learner, propensity_learner="glm")) != before


RELEASED_STORE = Path(__file__).with_name("store-0.1.0")


def released_study():
    estimators = {"glm": glms(folds=2, variance="finite_sample"), "aipw": "aipw", "default": tk.TMLE()}
    return sim.Study(scenarios=["binary"], estimators=estimators, sizes=[200], replicates=3, estimands=["ate"])


def test_an_earlier_releases_store_loads_whole():
    loaded = released_study().load(RELEASED_STORE, release="0.1.0")
    stored = pd.read_parquet(RELEASED_STORE).drop(columns="seconds")
    keys = ["estimator", "replicate"]
    pd.testing.assert_frame_equal(
        loaded.replicates[stored.columns].sort_values(keys, ignore_index=True),
        stored.sort_values(keys, ignore_index=True),
        check_dtype=False,
        check_exact=True,
    )
    assert len(loaded.performance()) == 3


def test_rows_that_would_be_reused_are_still_reproduced():
    """If this fails, the numbers have changed: raise ROWS_SINCE, and compare with a store of that release."""
    study = released_study()
    study = study.replace(estimators={name: study.estimators[name] for name in ("glm", "aipw")})
    stored = study.load(RELEASED_STORE, release=ROWS_SINCE).replicates
    pd.testing.assert_frame_equal(rows(study), stored, rtol=0, atol=1e-6)


def test_an_upgraded_store_loads_as_of_either_release(store):
    study = released_study()
    shutil.copytree(RELEASED_STORE, store)
    rerun = rows(study.replace(estimators={"default": tk.TMLE()}), store=store)
    before, after = study.load(store, release="0.1.0").replicates, study.load(store).replicates
    assert_same(before, study.load(RELEASED_STORE).replicates)
    assert after["estimate"].tolist() == [*before["estimate"][:6], *rerun["estimate"]]


def test_loading_names_what_is_missing_or_ambiguous(study, store):
    rows(study, store=store)
    with pytest.raises(tk.TmlekitError, match=r"no rows of 'tmle' on 'mine' at size 60 from tmlekit 0\.0"):
        study.load(store, release="0.0")
    with pytest.raises(tk.TmlekitError, match="must be a version"):
        study.load(store, release="last")
    with pytest.raises(tk.TmlekitError, match="lacks 3 of the 15 replicates"):
        study.replace(replicates=15).load(store)
    rows(study.replace(seed=1), store=store)
    with pytest.raises(tk.TmlekitError, match="2 configurations of 'tmle'"):
        study.load(store)


def test_a_small_study_starts_no_workers(study, monkeypatch):
    monkeypatch.setattr(execution, "START_UP_SECONDS", float("inf"))
    where = study.replace(estimators={"where": lambda data: {"ate": os.getpid()}})
    assert set(rows(where, n_jobs=-1)["estimate"]) == {os.getpid()}


@pytest.mark.skipif(joblib.cpu_count() == 1, reason="needs two cores")
def test_workers_take_over_a_study_that_proves_slow(study, monkeypatch):
    # Each look at this clock takes most of the allowance, so only the first batch is run here.
    clock = itertools.count(step=0.6 * execution.START_UP_SECONDS)
    monkeypatch.setattr(execution, "perf_counter", clock.__next__)
    both = study.replace(estimators={"where": lambda data: {"ate": os.getpid()}, "glm": glms()})
    found = rows(both, n_jobs=-1).set_index("estimator")["estimate"]
    assert (found["where"] == os.getpid()).tolist() == [True] + [False] * 11
    assert found["glm"].tolist() == rows(both).set_index("estimator")["estimate"]["glm"].tolist()


def test_what_cannot_be_fingerprinted_cannot_be_stored(study, store):
    lock = threading.Lock()
    locked = study.replace(estimators={"e": lambda data: {"ate": lock.locked()}})
    assert set(rows(locked)["estimate"]) == {0}
    with pytest.raises(tk.TmlekitError, match="lock object"):
        rows(locked, store=store)
    with pytest.raises(tk.TmlekitError, match="cannot be sent to workers"):
        rows(locked, n_jobs=2)


def test_damaged_and_newer_files_are_named(study, store):
    rows(study, store=store)
    path = next(iter(files(store)))
    pq.write_table(pq.read_table(path).replace_schema_metadata({"tmlekit_study_format": "2"}), path)
    with pytest.raises(tk.TmlekitError, match="has format 2"):
        rows(study, store=store)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(tk.TmlekitError, match=f"{path.name} is damaged"):
        rows(study, store=store)
    path.unlink()
    assert_same(rows(study, store=store), rows(study))


def test_format_1_still_opens(store):
    shelf = Shelf(store, "binary", 100, "tmle", "any")
    shelf.folder.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("rows-format-1.parquet"), shelf.folder)
    assert [table["replicate"].to_pylist() for table in shelf.read()] == [[0]]
