"""Mediation and marginal structural models, from a file."""

import pytest

import tmlekit as tk
import tmlekit_simulations as sim
from tables import glms, t40

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")


def test_mediators_as_a_flag_and_in_a_file(program):
    table = sim.get_scenario("mediation").draw(300)
    roles = {"outcome": "y", "treatment": "a", "covariates": ["w1", "w2", "w3"], "mediators": ["m1", "m2"]}
    expected = glms().fit(table, **roles)
    printed = program.json(table, "--outcome y --treatment a --covariates '*' --mediators 'm*' --report r.html")
    assert list(printed["estimates"]) == ["ate", "nde", "nie"]
    assert printed["estimates"]["nie"]["estimate"] == pytest.approx(expected["nie"].estimate)
    report = (program.folder / "r.html").read_text(encoding="utf-8")
    assert all(text in report for text in ("Mediation", "nie is a natural indirect effect", "is affected by"))

    toml = "version = 1\n[analysis]\nmediators = ['m1', 'm2']\nestimands = {it = {cross_world = [1, 0]}}"
    printed = program.json(table, "--outcome y --treatment a --covariates '*'", toml)
    mean = expected[f"mean[{tk.CrossWorld(1, mediators_under=0)}]"]
    assert printed["estimates"]["it"]["estimate"] == pytest.approx(mean.estimate)


@pytest.mark.needs("msm")
def test_a_model_of_named_policies(program):
    toml = """version = 1
    [analysis.policies]
    none = {static = 0}
    half = {stochastic = 0.5}
    all = {static = 1}
    [analysis.estimands]
    line = {msm = "share", summaries = {share = [0, 0.5, 1]}}
    """
    printed = program.json(t40(), "--outcome y --treatment a --covariates w --report r.html", toml)
    assert [entry["estimate"] for entry in printed["estimates"].values()] == pytest.approx([0.3, 0.3])
    assert printed["heterogeneity"]["line"]["degrees_of_freedom"] == 1
    assert "Marginal structural models" in (program.folder / "r.html").read_text(encoding="utf-8")
