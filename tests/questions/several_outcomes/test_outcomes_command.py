"""Several outcomes from the command line give what Python gives."""

import io

import pandas as pd
import pytest

import tmlekit as tk
import tmlekit_simulations as sim
from tests.cli.conftest import Program

GLM = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1, variance="influence")
ROLES = {"treatment": "a", "covariates": ["w1", "w2", "w3"]}
ANALYSIS = """version = 1
[analysis]
treatment = "a"
covariates = "*"
negative_controls = ["placebo"]
estimands = {death = ["ate", "rmst"], cured = "rr"}
event = {cured = "ILL"}
[analysis.outcomes]
placebo = "score"
cured = "state"
death = {name = "time_to_event", time = "time", status = "status", horizons = [1, 2]}
"""


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Program(tmp_path)


@pytest.fixture(scope="module")
def data():
    return sim.get_scenario("mixed_outcomes").draw(300).drop(columns="observed")


def test_flags_give_json_a_table_and_a_saved_file(program, data):
    flags = "--outcomes score,EVENT --negative-controls before --treatment a --covariates '*'"
    found = program.json(data, f"{flags} --adjust holm --simultaneous --save all.tmle")
    expected = GLM.fit(data, outcomes={"score": "score", "EVENT": "event"}, negative_controls=["before"], **ROLES)
    frame = expected.to_frame(adjust="holm", simultaneous=True)
    entry = found["estimates"]["EVENT: ate"]
    assert entry["p_adjusted"] == pytest.approx(frame.loc["EVENT: ate", "p_adjusted"])
    assert entry["simultaneous_ci"][0] == pytest.approx(frame.loc["EVENT: ate", "ci_lower"])
    assert (found["apart"], found["estimates"]["before: ate"]["p_adjusted"]) == (["before"], None)
    assert found["covariance"]["score: ate"]["EVENT: ate"] == pytest.approx(expected.covariance().iloc[0, 1])
    assert tk.load("all.tmle")["score: ate"].estimate == pytest.approx(expected["score: ate"].estimate)
    table = pd.read_csv(io.StringIO(program.run(data, f"{flags} --format csv").stdout))
    assert table["in_family"].tolist() == [True, True, False]
    assert "adjusted p" in program.run(data, flags).stdout


def test_an_analysis_file_mixes_kinds_with_options_by_outcome(program):
    data = sim.get_scenario("score_and_death").draw(300)
    data["state"] = (data["score"] > 0).map({True: "well", False: "ill"})
    found = program.json(data, "", ANALYSIS)
    assert list(found["estimates"]) == ["placebo: ate", "cured: rr", "death: ate", "death: rmst"]
    lone = GLM.fit(data, outcome="state", event="ill", estimands=["rr"], **ROLES)
    assert found["estimates"]["cured: rr"]["estimate"] == pytest.approx(lone["rr"].estimate)
    assert len(found["results"]["death"]["curves"]["ate"]) == 2


def test_one_outcome_adjusts_too(program, data):
    flags = "--outcome event --estimands ate,att --treatment a --covariates w1,w2 --adjust fdr"
    found = program.json(data, flags)["estimates"].values()
    assert {entry["p_adjusted"] for entry in found} <= {max(entry["p_value"] for entry in found)} | {
        2 * min(entry["p_value"] for entry in found)
    }
    assert "adjusted p" in program.run(data, flags).stdout


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--outcome score,event", "--outcomes"),
        pytest.param("--outcomes score,event --conditional-effects", "alone", marks=pytest.mark.needs("effects")),
        ("--outcome score --negative-controls before", "go with"),
    ],
)
def test_what_cannot_be_done_is_refused(program, data, flags, words):
    assert words in program.error(data, f"{flags} --treatment a --covariates w1")
