"""The same rows however a study is run, and never stale ones."""

import importlib
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial, partialmethod

import joblib
import pandas as pd
import pyarrow.parquet as pq
import pytest

import tmlekit as tk
import tmlekit_simulations as sim
from tables import glms
from tmlekit.batches import fingerprint
from tmlekit.batches.fingerprint import Fingerprinter
from tmlekit_plugins.learners.boosting import LightGBM
from tmlekit_simulations import execution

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
def test_a_killed_run_leaves_no_workers_and_resumes_in_another_process(study, store, tmp_path):
    psutil = pytest.importorskip("psutil")
    command = [sys.executable, "-m", "tmlekit", "simulate", "study.toml", "--store", store, "--n-jobs", "2"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"PAUSE": "0.5", "PYTHONHASHSEED": "7"}) as process:
        while len(files(store)) < 2 and process.poll() is None:
            time.sleep(0.02)
        workers = psutil.Process(process.pid).children()
        process.kill()
    assert len(workers) >= 2
    for _ in range(600):
        with suppress(psutil.NoSuchProcess):
            workers = [worker for worker in workers if worker.is_running() and worker.status() != "zombie"]
        time.sleep(0.05 if workers else 0)
    assert not workers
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


def test_another_release_computes_again(study, store, monkeypatch):
    study = study.replace(estimators={"built in": glms()})
    rows(study, store=store)
    monkeypatch.setattr(tk, "__version__", "99")
    rows(study, store=store)
    assert pd.read_parquet(store).groupby("tmlekit_version").size().tolist() == [12, 12]


def test_a_changed_default_changes_the_fingerprint(monkeypatch):
    before = Fingerprinter().of_estimator(tk.TMLE(outcome_learner="lightgbm"))
    monkeypatch.setattr(LightGBM, "__init__", partialmethod(LightGBM.__init__, patience=7))
    assert Fingerprinter().of_estimator(tk.TMLE(outcome_learner="lightgbm")) != before


def test_moving_a_built_in_class_does_not_change_the_fingerprint(monkeypatch):
    before = Fingerprinter().of_estimator(glms())
    monkeypatch.setattr(tk.TMLE, "__module__", "tmlekit.elsewhere")
    assert Fingerprinter().of_estimator(glms()) == before


def test_a_global_named_like_an_attribute_does_not_count():
    exec("def f(data):\n    return data.index", names := {})
    assert len({Fingerprinter().of(names.update(index=value) or names["f"]) for value in (1, 2)}) == 1


def test_instances_of_a_subclass_get_their_own_rows(study, store):
    class Shifted(tk.TMLE):
        shift: float = 0.0

        def fit_nuisance(self, data, analysis):
            return super().fit_nuisance({**data, "y": data["y"] + self.shift * data["a"]}, analysis)

    options = {"outcome_learner": "glm", "propensity_learner": "glm", "folds": 1, "link": "identity"}
    both = study.replace(estimators={"0": Shifted(**options), "5": Shifted(**options, shift=5)})
    found = rows(both, store=store).set_index(["estimator", "replicate"])["estimate"]
    assert (found["5"] - found["0"]).tolist() == pytest.approx([5] * 12)


PLUGIN = """
import tmlekit as tk
class Demo:
    def fit(self, task):
        return tk.Constant({})
@tk.hookimpl
def tmlekit_outcome_learners():
    return dict(demo=Demo)
"""


@pytest.mark.parametrize("is_installed", [True, False])
def test_a_plugin_that_a_function_names_is_seen_when_reinstalled(study, store, tmp_path, monkeypatch, is_installed):
    def named(data, roles):
        return glms().replace(outcome_learner="DEMO".lower()).fit(data, **roles)

    (site := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    installed = fingerprint._is_installed
    monkeypatch.setattr(
        fingerprint, "_is_installed", lambda file: is_installed if str(site) in file else installed(file)
    )
    for value in (0.0, 5.0, 5.0):
        (site / "demo_plugin.py").write_text(PLUGIN.format(value))
        fingerprint._release.cache_clear()  # as in a new process
        tk.register(importlib.import_module("demo_plugin"), "demo")
        try:
            rows(study.replace(estimators={"named": named}, replicates=2), store=store)
        finally:
            tk.unregister("demo")
            del sys.modules["demo_plugin"]
    assert pd.read_parquet(store).groupby("configuration").size().tolist() == [2, 2]


def test_a_grid_over_functions_has_the_same_names_and_draws_every_time(store):
    def grid():
        def square(w):
            return w**2

        def make(form):
            binary = sim.get_scenario("binary")
            return binary.replace(sample=lambda n, rng: {**binary.sample(n, rng), "w3": form(rng.random(n))})

        return sim.grid(make, form=[square, lambda w: w, lambda w: -w, partial(square)])

    first, second = (sim.Study(scenarios=grid(), estimators={"e": glms()}, sizes=[50], replicates=2) for _ in "12")
    assert_same(found := rows(first, store=store), rows(second, store=store))
    assert found["form"].unique().tolist()[:3] == ["square", "lambda 2", "lambda 3"]
    assert len(pd.read_parquet(store)) == 8


@pytest.mark.parametrize("error", [FileNotFoundError, MemoryError, ValueError])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_failures_are_run_again_on_the_same_draws(study, store, monkeypatch, error, is_wrapped):
    def fragile(data):
        if os.getenv("BROKEN") and data["a"][0]:
            if is_wrapped:
                raise tk.PluginError("the learner failed") from error()
            raise error
        return {"ate": data["y"].mean()}

    study = study.replace(estimators={"fragile": fragile})
    monkeypatch.setenv("BROKEN", "yes")
    failed = rows(study, store=store)["error"].notna()
    monkeypatch.delenv("BROKEN")
    assert 0 < failed.sum() < 12
    if error is ValueError:
        assert rows(study, store=store)["error"].notna().equals(failed)
    runs = study.run(n_jobs=1, store=store, retry_failures=error is ValueError)
    assert_same(runs.replicates.drop(columns="attempt"), rows(study).drop(columns="attempt"))
    assert runs.replicates["attempt"].tolist() == (1 + failed).tolist()
    assert f"{failed.sum()} fits that had failed were run again" in str(sim.load(store))
    assert sim.performance(pd.read_parquet(store))[["replicates", "failures"]].iloc[0].tolist() == [12, 0]


def test_loading_judges_by_the_stored_truth_and_refuses_another_seed(study, store):
    stored = rows(study, store=store)
    with pytest.warns(tk.TmlekitWarning, match="judged by the stored"):
        assert_same(
            study.replace(scenarios=study.scenarios[0].replace(truth={"ate": 2})).load(store).replicates, stored
        )
    with pytest.raises(tk.TmlekitError, match="with seed 1, but has some with seed 0"):
        study.replace(seed=1).load(store)


def test_loading_names_what_is_missing_or_ambiguous(study, store, tmp_path):
    rows(study, store=store)
    with pytest.raises(tk.TmlekitError, match=r"no rows of 'tmle' on 'mine' at size 60 from tmlekit 0\.0"):
        study.load(store, release="0.0")
    with pytest.raises(tk.TmlekitError, match="must be a version"):
        study.load(store, release="last")
    with pytest.raises(tk.TmlekitError, match="lacks 3 of the 15 replicates"):
        study.replace(replicates=15).load(store)
    edited = write(tmp_path, "folds = 2", "folds = 3")
    assert_same(rows(edited, store=store), edited.load(store).replicates)
    with pytest.raises(tk.TmlekitError, match="2 configurations of 'tmle'"):
        write(tmp_path, "folds = 2", "folds = 4").load(store)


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
    newer = path.with_name("rows-newer.parquet")
    pq.write_table(pq.read_table(path).replace_schema_metadata({"tmlekit_study_format": "4"}), newer)
    with pytest.raises(tk.TmlekitError, match="has format 4"):
        rows(study, store=store)
    newer.unlink()
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(tk.TmlekitError, match=f"{path.name} is damaged"):
        study.load(store)
    path.unlink()
    assert_same(rows(study, store=store), rows(study))


def test_a_killed_worker_gives_a_message_and_a_store_that_resumes(study, store, tmp_path):
    fatal, fuse = study.draw("mine", 60, 11)["y"][0], tmp_path / "fuse"

    def dies_once(data):
        if data["y"][0] == fatal and not fuse.exists():
            fuse.touch()
            time.sleep(0.2)
            os._exit(1)
        return {"ate": data["y"].mean()}

    study = study.replace(estimators={"e": dies_once})
    with pytest.raises(tk.TmlekitError, match=r"worker process died.*Run again to resume"):
        rows(study, store=store, n_jobs=2)
    assert 0 < len(pd.read_parquet(store)) < 12
    assert_same(rows(study, store=store), rows(study))
