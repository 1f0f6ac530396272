"""The matrix of questions and complications."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import tmlekit as tk
import tmlekit_simulations as sim
from tmlekit_simulations import commands
from tmlekit_simulations.matrix import judging, questions, running

matrix = sim.matrix
pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")

QUICKLY = {"pairs": False, "size": 2000, "replicates": 0, "quick": True, "n_jobs": 1, "progress": False}
CELLS = {cell.name: cell for cell in matrix.cells()}
SAMPLE = np.random.default_rng(0).choice(list(CELLS), 8, replace=False).tolist()


@pytest.mark.parametrize("name", SAMPLE)
def test_a_sample_of_cells_is_right_with_the_default_learners(name):
    trial = running.Trial(CELLS[name], "estimate", size=2000, replicates=1, options={"imputations": 2})
    (verdict,) = running.judged([trial], seed=0, n_jobs=1, store=None, progress=False).table.to_dict("records")
    assert verdict["verdict"] in ("right", "refused"), verdict["evidence"]


def test_every_cell_draws_the_columns_that_it_names():
    for cell in CELLS.values():
        table, arguments = cell.table(50), cell.arguments
        named = [arguments.get(role) for role in ("outcome", "treatment", "weights", "cluster", "strata")]
        named = [name for name in (*named, *arguments["covariates"]) if isinstance(name, str)]
        assert len(table) == 50 and set(named) <= set(table), cell


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["ate"], {"ate": 0.6 + 0.3 / 2}),
        (["ate", "weights"], {"ate": 0.75 + 0.5 / 5}),
        (["ate", "several_arms"], {"ate[1 vs 0]": 0.75, "ate[2 vs 0]": -0.375}),
        (["projection", "baseline_gaps"], {"line[Intercept]": 0.75, "line[w1]": 0.4}),
        (["mediation"], {"nde": 0.75, "nie": 0.6 * 0.5}),
        (["over_time", "informative_loss"], {"ate": 0.75 - 0.3}),
    ],
)
def test_truths_are_those_worked_out_by_hand(names, expected):
    assert matrix.cell(*names).truth(200_000) == pytest.approx(expected, abs=0.004)


def test_an_interval_of_no_width_is_a_fault_only_if_it_misses():
    rows = pd.DataFrame({"estimand": ["exact", "off"], "truth": [-1.0, -2.0]})
    found = judging.of_estimates(rows.assign(estimate=-1.0, ci_lower=-1.0, ci_upper=-1.0))
    assert (found["exact", "high"].size, found["off", "high"].size) == (0, np.inf)


def test_a_stratified_target_has_fixed_shares_so_its_intervals_are_right():
    trial = running.Trial(CELLS["transport + strata"], "interval", size=1000, replicates=100, options=running.QUICK)
    assert running.judged([trial], seed=0, n_jobs=1, store=None, progress=False)


def test_a_seed_gives_one_table():
    cell = matrix.cell("over_time", "gaps_over_time", "informative_loss")
    assert cell.table(200, seed=1).equals(cell.table(200, seed=1))
    assert not cell.table(200, seed=1).equals(cell.table(200, seed=2))


def test_a_complication_that_does_not_apply_or_exist_is_named():
    with pytest.raises(tk.OptionError, match="cannot have dates"):
        matrix.cell("ate", "dates")
    with pytest.raises(tk.OptionError, match="Did you mean 'weights'"):
        matrix.cells(complications=["wieghts"])


def refuse(estimator, table, arguments):
    raise tk.DataError("Not for 3 reasons.")


def crash(estimator, table, arguments):
    raise tk.PluginError("It failed: KeyError")


class Faulty:
    @tk.hookimpl
    def tmlekit_matrix_parts(self):
        ate = questions.ate()
        return {
            "biased": lambda: replace(ate, truth=lambda people: {"ate": 0.6}),
            "refusing": lambda: replace(ate, fit=refuse),
            "crashing": lambda: replace(ate, fit=crash),
            "unregistered": lambda: replace(ate, needs=["no_such_estimand"]),
            "unknown": lambda: tk.NoSuchOutcome(),
            "idle": lambda: matrix.Complication(lambda world: world, lambda world: world),
        }


@pytest.fixture
def faulty():
    tk.register(Faulty)
    yield
    tk.unregister("Faulty")


@pytest.mark.usefixtures("faulty")
def test_each_kind_of_fault_gets_its_verdict():
    found = matrix.run(["ate", "biased", "refusing", "crashing"], ["idle"], **QUICKLY)
    assert found.table["verdict"].tolist() == ["right", "harmless", "wrong", "refused", "error"]
    assert not found and len(found.failures) == 3
    assert "| Not for 3 reasons. |" in found.page() and "✗ wrong" in found.page()
    assert not {"unregistered", "unknown"} & {cell.question for cell in matrix.cells(pairs=False)}


def test_only_the_same_fault_confirms():
    def off_by(z):
        return {("ate", "high"): judging.Departure(z, ""), ("ate", "low"): judging.Departure(-z, "")}

    assert judging.confirmed(off_by(4), off_by(2.5)) == [("ate", "high")]
    assert judging.confirmed(off_by(4), off_by(-4)) == judging.confirmed(off_by(4), off_by(1)) == []
    assert judging.confirmed(off_by(3), off_by(5)) == []


def test_intervals_are_right_under_clusters_and_wrong_without_them():
    found = matrix.run(["ate"], ["clusters"], **QUICKLY | {"replicates": 30})
    assert found.table["verdict"].tolist() == ["right", "right", "harmful"]


@pytest.mark.usefixtures("faulty")
def test_the_command_resumes_writes_the_page_and_fails_on_a_wrong_cell(tmp_path):
    flags = ["--complication=weights", "--no-pairs", "--quick", "--size=2000", "--replicates=0", "--n-jobs=1"]
    flags += [f"--store={tmp_path / 'store'}", f"--page={tmp_path / 'page.md'}"]
    assert CliRunner().invoke(commands.matrix, ["--question=ate", *flags]).exit_code == 0
    files = set(tmp_path.rglob("rows-*"))
    again = CliRunner().invoke(commands.matrix, ["--question=ate", *flags])
    assert again.exit_code == 0 and "1 right, 1 harmful" in again.output and set(tmp_path.rglob("rows-*")) == files
    assert "✓" in (tmp_path / "page.md").read_text(encoding="utf-8")
    failed = CliRunner().invoke(commands.matrix, ["--question=biased", *flags])
    assert failed.exit_code == 1 and "WRONG biased + weights" in failed.output
