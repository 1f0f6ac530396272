"""A scan's inputs, refusals, store, result and command."""

import io
import shlex
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import tmlekit as tk
from tmlekit.cli import main
from tmlekit_plugins.questions.scan import columns, running

GLMS = tk.TMLE(outcome_learner="glm", propensity_learner="glm", n_jobs=1)
QUESTION = {"treatment": "a", "covariates": ["x"]}
NAMES = [f"y{index}" for index in range(12)]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 13)), columns=["x", *NAMES])
    frame["a"], frame["b"] = 1 * (rng.random((2, 300)) < 0.4)
    return frame.assign(y0=frame["y0"] + frame["a"])


@pytest.fixture(scope="module")
def scan(table):
    return GLMS.scan(table, outcomes=NAMES, **QUESTION)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(columns, "BLOCK_CELLS", 600)


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.to_frame(), other.to_frame(), rtol=1e-9)


def test_outcomes_may_be_a_frame_a_matrix_or_a_file(table, scan, tmp_path, small_batches):
    table.to_parquet(whole := tmp_path / "whole.parquet")
    table.drop(columns="b").to_parquet(own := tmp_path / "own.parquet", index=True)
    assert_same(scan, GLMS.scan(whole, outcomes=NAMES, **QUESTION))
    for outcomes in (table[NAMES], own, str(own)):
        assert_same(scan, GLMS.replace(n_jobs=2).scan(table[["a", "x"]], outcomes=outcomes, **QUESTION))
    by_position = GLMS.scan(table, outcomes=table[NAMES].to_numpy(), **QUESTION).to_frame()
    assert by_position["outcome"].tolist() == list(range(12))
    np.testing.assert_allclose(by_position["estimate"], scan.to_frame()["estimate"])


@pytest.mark.parametrize("estimator", [GLMS, tk.TMLE(propensity_learner="glm", n_jobs=1)], ids=["glm", "default"])
def test_a_bad_column_gets_a_reason_and_stops_no_other(table, estimator):
    bad = {
        "is constant": 1.0,
        "missing in every row": np.nan,
        "holds text": np.resize(["secret", "b", "c"], 300),
        "infinite": table["x"].mask(table.index == 4, np.inf),
        "Fewer than 5 rows differ": 1 * (table.index < 3),
        "fewer than 5 rows with the outcome observed": table["y1"].where(table["a"] == 0),
    }
    scan = estimator.scan(table.assign(**bad), outcomes=["y0", *bad], **QUESTION, refit=0)
    frame = scan.to_frame().set_index("outcome")
    assert frame["q_value"]["y0"] == frame["p_value"]["y0"] < 1e-6
    for cause in bad:
        assert cause in frame["reason"][cause] and np.isnan(frame["p_value"][cause])
    assert "secret" not in scan.summary()
    nothing = estimator.scan(table.assign(**bad), outcomes=list(bad)[:3], treatments=["a", "b"], covariates=["x"])
    assert "Of 0 pairs" in nothing.report()


def test_a_bad_exposure_gets_a_reason(table):
    bad = {"has gaps": table["b"].mask(table.index == 0), "other values": table["y1"], "fewer than 5": table.index < 2}
    frame = GLMS.scan(table.assign(**bad), outcome="y0", treatments=["a", *bad], covariates=["x"]).to_frame()
    assert frame["p_value"].notna().tolist() == [True, False, False, False]
    assert all(cause in reason for cause, reason in zip(bad, frame["reason"][1:], strict=True))


def test_a_learner_that_fails_for_one_outcome_costs_only_that_row(table):
    counts = table.assign(y0=table["y0"].abs(), y2=table["y2"].abs())
    estimator = GLMS.replace(outcome_learner={"name": "glm", "family": "poisson"})
    frame = estimator.scan(counts, outcomes=NAMES[:3], **QUESTION).to_frame()
    assert frame["reason"].str.contains("model failed").tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"method": "aipw"}, {}, "`method`"),
        ({"link": "log"}, {}, "`link`"),
        ({"variance": "bootstrap"}, {}, "`variance`"),
        ({"repeats": 2, "fluctuation": "single"}, {}, "`fluctuation`.*`repeats`"),
        ({}, {"estimands": ["att"]}, "estimands"),
        ({}, {"design": "trial"}, "cannot honour `design`"),
        ({}, {"treatments": ["a", "b"]}, "either one column"),
        ({}, {"outcomes": ["y0", "x"]}, "'x' more than once"),
        ({}, {"outcomes": ["y00"]}, "no column 'y00'"),
        ({}, {"outcomes": np.zeros((5, 2))}, "5 rows"),
        ({}, {"outcomes": pd.DataFrame({"y": range(300)})[::-1]}, "different indexes"),
        ({}, {"outcomes": "nowhere.parquet"}, "Cannot read"),
        ({}, {"treatment": "arm"}, "3 levels"),
    ],
)
def test_what_cannot_be_honoured_is_refused(table, options, arguments, message):
    with pytest.raises(tk.TmlekitError, match=message):
        GLMS.replace(**options).scan(table.assign(arm=table.index % 3), **{"outcomes": NAMES} | QUESTION | arguments)


def test_an_interrupted_scan_resumes_and_other_data_get_other_rows(table, scan, tmp_path, monkeypatch, small_batches):
    ran, run_batch = [], running.run_batch

    def interrupted_once(number, *rest):
        ran.append(number)
        if ran == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        return run_batch(number, *rest)

    monkeypatch.setattr(running, "run_batch", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        GLMS.scan(table, outcomes=NAMES, **QUESTION, store=tmp_path)
    first = min(tmp_path.rglob("batch-*"))
    first.write_bytes(first.read_bytes()[:-1] + b"!")
    with pytest.warns(tk.TmlekitWarning, match="damaged"):
        assert_same(scan, GLMS.scan(table, outcomes=NAMES, **QUESTION, store=tmp_path))
    assert ran[4:] == [0, 3, 4, 5]
    changed = GLMS.scan(table.assign(y5=-table["y5"]), outcomes=NAMES, **QUESTION, store=tmp_path)
    assert changed.to_frame()["estimate"][5] == pytest.approx(-scan.to_frame()["estimate"][5])


KILLED_AT_THE_FOURTH_BATCH = """
import os, signal, sys
import pandas as pd
import tmlekit as tk
from tmlekit_plugins.questions.scan import columns, running

run_batch, columns.BLOCK_CELLS = running.run_batch, 600
running.run_batch = lambda at, *rest: os.kill(os.getpid(), signal.SIGKILL) if at == 3 else run_batch(at, *rest)
tk.TMLE(outcome_learner="glm", propensity_learner="glm", n_jobs=1).scan(
    pd.read_parquet("table.parquet"), outcomes=sys.argv[1:], treatment="a", covariates=["x"], store="store"
)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGKILL")
def test_a_killed_scan_resumes_in_another_process(table, scan, tmp_path, monkeypatch, small_batches):
    table.to_parquet(tmp_path / "table.parquet")
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_THE_FOURTH_BATCH, *NAMES], cwd=tmp_path)
    assert killed.returncode == -signal.SIGKILL
    ran, run_batch = [], running.run_batch
    monkeypatch.setattr(running, "run_batch", lambda at, *rest: ran.append(at) or run_batch(at, *rest))
    assert_same(scan, GLMS.scan(table, outcomes=NAMES, **QUESTION, store=tmp_path / "store"))
    assert ran == [3, 4, 5]


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_rows(table, scan, monkeypatch, small_batches):
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        advance, alive = tk.Progress.advance, list(cluster.workers.values())

        def lose_a_worker(bar, count=1):
            if bar.unit == "pairs" and len(alive) == 2:
                client.sync(alive.pop().close)
            advance(bar, count)

        monkeypatch.setattr(tk.Progress, "advance", lose_a_worker)
        assert_same(scan, GLMS.scan(table, outcomes=NAMES, **QUESTION, client=client))
    assert len(alive) == 1


def test_a_scan_is_saved_reported_and_drawn(table, scan, tmp_path):
    scan.save(path := tmp_path / "scan.parquet")
    opened = tk.Scan.load(path)
    assert_same(scan, opened)
    assert opened.summary() == scan.summary() and "1 show" in scan.summary()
    assert scan.fit("y0")["ate"].estimate == pytest.approx(scan.to_frame()["estimate"][0], abs=1e-8)
    with pytest.raises(tk.DataError, match="does not hold the data"):
        opened.fit("y0")
    assert len(scan.plot_quantiles().get_lines()[0].get_xdata()) == 12
    page = GLMS.scan(table.rename(columns={"y0": "<b>"}), outcomes=["<b>"], **QUESTION).report()
    assert "&lt;b&gt;" in page and "<b>" not in page


def test_the_command_gives_the_same_rows(table, scan, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_csv("t.csv", index=False)
    table[NAMES].to_parquet("y.parquet")

    def run(flags):
        line = f"scan t.csv --covariates x --outcome-learner glm --propensity-learner glm --format csv {flags}"
        return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)

    for flags in ("--outcomes 'y*' --save s.parquet --report s.html", "--outcomes-file y.parquet --store kept"):
        frame = pd.read_csv(io.StringIO(run(f"--treatment a {flags}").stdout))
        np.testing.assert_allclose(frame["p_value"], scan.to_frame()["p_value"])
    assert_same(scan, tk.Scan.load("s.parquet"))
    assert len(run("--treatments a,b --outcome y0 --estimands ate").stdout.splitlines()) == 3
    refused = run("--treatment a --outcome y0 --observed b")
    assert refused.exit_code and "cannot honour" in refused.stderr
