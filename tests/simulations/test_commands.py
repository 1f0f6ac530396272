"""Study files, the two commands, and what they print and draw."""

import io
import re
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import tmlekit as tk
import tmlekit_simulations as sim
from tables import ROOT
from tmlekit.cli import main

STUDIES = ROOT / "simulations" / "studies"
STUDY = """
replicates = 5
sizes = [100, 200]
scenarios = [{ name = "binary", effect = 0.5, grid = { overlap = [1, 2] } }]
[defaults]
outcome_learner = "glm"
propensity_learner = "glm"
folds = 1
[estimators.tmle]
link = "identity"
"""
HOSTILE = "<script>alert(1)</script> a$b_c^$"


def invoke(*arguments):
    return CliRunner().invoke(main, [*map(str, arguments), "--n-jobs", "1"], catch_exceptions=False)


def simulate(folder, text, *options):
    (folder / "study.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return invoke("simulate", folder / "study.toml", *options)


@pytest.fixture(scope="module")
def runs():
    estimators = sim.model_grid({HOSTILE: "aipw"}) | {"=1+1": "g_computation"}
    return sim.Study(scenarios=["binary"], estimators=estimators, sizes=[100, 200], replicates=8).run(n_jobs=1)


@pytest.mark.parametrize(
    ("options", "code", "verdict"),
    [
        (["--link", "identity", "--fluctuation", "single"], 0, "pass"),
        (["--method", "ipw", "--replicates", 20], 1, "fail"),
        (["--outcome-learner", '{"name": "mean"}', "--folds", 1, "--replicates", 20], 1, "fail"),
        (["--replicates", 5], 3, "inconclusive"),
    ],
)
def test_check_exits_with_zero_only_on_a_pass(options, code, verdict):
    result = invoke("check", "--scenario", "continuous", "--sizes", "400", *options)
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (code, f"Verdict: {verdict}")


def test_a_file_gives_what_python_gives(tmp_path):
    as_notepad_saves_it = STUDY.replace("\n", "\r\n").encode("utf-8-sig")
    table = pd.read_csv(io.StringIO(simulate(tmp_path, as_notepad_saves_it, "--format", "csv").stdout))
    tmle = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1, link="identity")
    scenarios = sim.grid("binary", overlap=[1.0, 2.0], effect=[0.5])
    study = sim.Study(scenarios=scenarios, estimators={"tmle": tmle}, sizes=[100, 200], replicates=5)
    assert table["bias"].tolist() == pytest.approx(study.run(n_jobs=1).performance()["bias"].tolist(), abs=1e-14)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("replicates", "replicate", "no option 'replicate'. Did you mean 'replicates'"),
        ("= 5", '= "many"', "replicates='many'"),
        ("link", "lnik", "estimators.tmle: There is no key 'lnik'. Did you mean 'link'"),
        ("identity", "identiy", "estimators.tmle: No link is named 'identiy'"),
        ("folds", "fold", "defaults: There is no key 'fold'"),
        ("effect", "efect", "scenarios[0]: binary has no option 'efect'"),
        ('"binary"', '"absent.py:mine"', "absent.py could not be run"),
        ("estimators.tmle", "estimators.aipw", 'Add method = "aipw"'),
        ("[defaults]", "[defaults", "not valid TOML"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_key(tmp_path, old, new, message):
    result = simulate(tmp_path, STUDY.replace(old, new))
    assert result.exit_code == 1
    assert message in result.stderr


@pytest.mark.parametrize("path", sorted(STUDIES.glob("*.toml")), ids=lambda path: path.name)
def test_the_committed_studies_run(path):
    assert sim.read_study(path).replace(replicates=1).run(n_jobs=1).replicates["error"].isna().all()


def test_the_links_under_sparse_overlap_agree_with_an_independent_study():
    study = sim.read_study(STUDIES / "sparse_overlap_links.toml").replace(replicates=200)
    table = study.run(n_jobs=1, progress=False).performance().set_index("estimator")
    expected = {
        "identity, single": {"bias": (-5.9, 0.21), "mse": (77, 4.4), "out_of_range_rate": (0.93, 0.008)},
        "logistic, single": {"bias": (-0.09, 0.03), "mse": (0.80, 0.03), "out_of_range_rate": (0, 0)},
    }
    for estimator, measures in expected.items():
        for name, (value, error) in measures.items():
            combined = (table.at[estimator, f"{name}_mcse"] ** 2 + error**2) ** 0.5
            assert abs(table.at[estimator, name] - value) <= 3 * combined


def test_tables_round_to_the_error_and_keep_labels_as_text(runs):
    first = runs.performance().iloc[0]
    bias, error = re.search(r"\| (-?[\d.]+) \(([\d.]+)\) \|", runs.table("markdown", ["bias"])).groups()
    assert (float(bias), float(error)) == pytest.approx(
        (first["bias"], first["bias_mcse"]), abs=first["bias_mcse"] / 20
    )
    assert "<script>" not in runs.table("markdown") + runs.table("latex") + runs._repr_html_()
    assert "'=1+1" in runs.table("csv")
    with pytest.raises(tk.TmlekitError, match="Did you mean 'coverage'"):
        runs.table("text", ["covrage"])


def test_plots_show_the_measures(runs):
    table = runs.performance()
    lines = runs.plot.bias(ax=Figure().add_subplot()).containers
    assert list(lines[-1][0].get_ydata()) == table.query("estimator == '=1+1'")["bias"].tolist()
    covers, misses = runs.plot.zip(estimator=table["estimator"][3], size=100, ax=Figure().add_subplot()).collections
    assert (len(covers.get_segments()), len(misses.get_segments())) == pytest.approx(
        (8 * table["coverage"][3], 8 * (1 - table["coverage"][3]))
    )
    both_wrong = runs.plot.double_robustness(figure=Figure()).axes[3].containers[0][0]
    assert list(both_wrong.get_ydata()) == table["bias"][[3, 8]].tolist()


def test_the_report_stands_alone_and_keeps_labels_as_text(runs, tmp_path):
    runs.report(tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in html
    assert "&lt;script&gt;" in html
    assert set(re.findall(r'(?:src|href)="(\w+)', html)) == {"data"}


def test_a_study_in_which_everything_fails_still_reports(tmp_path):
    text = STUDY.replace("link", 'fluctuation = "single"\nlink').replace("sizes", 'estimands = ["rr"]\nsizes')
    with pytest.warns(tk.TmlekitWarning, match="failed in every replicate"):
        simulate(tmp_path, text, "--report", tmp_path / "new" / "report.html", "--figures", tmp_path)
    assert "20 of 20 estimates failed" in (tmp_path / "new" / "report.html").read_text(encoding="utf-8")
    assert len(list(tmp_path.glob("*.png"))) == 3


def test_the_commands_load_without_the_harness():
    code = "import sys, tmlekit_simulations.commands; print({'numpy', 'pandas', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
