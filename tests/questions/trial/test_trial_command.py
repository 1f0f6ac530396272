"""A trial on the command line."""

import re

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
import tmlekit_simulations as sim
from tables import RHC, ROOT, needs_rhc
from tests.cli.conftest import Program


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Program(tmp_path)


def test_the_flag_gives_the_same_answer_as_the_call(program):
    table = sim.get_scenario("curved_trial").sample(100, np.random.default_rng(0))
    run = program.run(table, "--outcome y --treatment a --covariates w1,w2 --randomised-within centre", glms="")
    roles = {"outcome": "y", "treatment": "a", "covariates": ["w1", "w2"], "design": tk.Trial(strata=["centre"])}
    assert repr(tk.TMLE().fit(table, **roles)) in run.stdout


@needs_rhc
def test_the_manuals_command_reports_on_actg_175(program, tmp_path):
    page = (ROOT / "docs" / "trials.md").read_text()
    flags = re.search(r"tmlekit estimate actg175.csv (.*?)\n```", page, re.DOTALL)[1].replace("\\\n", "")
    assert program.run(pd.read_csv(RHC / "actg175.csv.gz"), flags, glms="").exit_code == 0
    report = (tmp_path / "actg175.html").read_text()
    estimate = float(re.search(r"estimated to be ([\d.]+) higher", report)[1])
    assert estimate == pytest.approx(49.7, abs=1.5)
    assert f"by {estimate} (standard error" in page
