"""Plugins that are registered by a call, as in a script or a notebook."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from sklearn.linear_model import LinearRegression

import tmlekit as tk
from tables import ROLES, confounded, glms
from tmlekit.cli import main

SCRIPT = """
import numpy as np, tmlekit as tk, tmlekit_simulations as sim

class Shrunk(tk.Options):
    share: float = 0.5

    def fit(self, task):
        return tk.Constant(self.share * task.target.mean())

class Hooks:
    @tk.hookimpl
    def tmlekit_outcome_learners(self):
        return {"shrunk": Shrunk}

tk.register(Hooks, "notebook")
one, two = (tk.TMLE(outcome_learner="shrunk", propensity_learner="glm", n_jobs=jobs) for jobs in (1, 2))
scenario = sim.get_scenario("continuous")
results = [estimator.fit(scenario.draw(200), **scenario.roles) for estimator in (one, two)]
assert results[0]["ate"] == results[1]["ate"] and "notebook:shrunk" in results[1].plugins
study = sim.Study(scenarios=[scenario.only(["ate"])], estimators={"mine": two}, sizes=[200], replicates=40)
rows = [study.run(n_jobs=jobs).replicates["estimate"] for jobs in (1, 2)]
assert rows[0].equals(rows[1]) and rows[1].notna().sum() == 40
"""


@pytest.fixture
def register():
    yield lambda **hooks: tk.register(SimpleNamespace(**hooks), "mine")
    tk.unregister("mine")


def test_a_plugin_in_a_script_works_with_two_jobs_and_in_a_study():
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_a_hook_that_is_not_marked_is_refused(register):
    with pytest.raises(tk.PluginError, match=r"'tmlekit_scenarios' is not marked"):
        register(tmlekit_outcome_learners=tk.hookimpl(lambda: None), tmlekit_scenarios=lambda: None)


def test_registering_again_replaces_a_plugin_and_forgets_its_failure(register):
    register(tmlekit_outcome_learners=tk.hookimpl(lambda: {"line": LinearRegression()}))
    with pytest.raises(tk.OptionError, match=r"mine .* must return a dict of \{name: factory\}"):
        glms(outcome_learner="line")
    register(tmlekit_outcome_learners=tk.hookimpl(lambda: {"line": LinearRegression}))
    assert "mine:line" in glms(outcome_learner="line").fit(confounded(100), **ROLES).plugins
    assert not tk.get_registry().search()[1]


def test_two_factories_of_one_class_are_told_apart(register):
    factories = {"line": lambda: LinearRegression(), "ray": lambda: LinearRegression(fit_intercept=False)}
    register(tmlekit_outcome_learners=tk.hookimpl(lambda: factories))
    for learner, expected in [("line", ["mine:line"]), ("ray", ["mine:ray"]), (LinearRegression(), [])]:
        plugins = glms(outcome_learner=learner).fit(confounded(100), **ROLES).plugins
        assert [name for name in plugins if name.startswith("mine")] == expected


def test_a_broken_adapter_stops_no_other(register):
    register(tmlekit_adapt_learner=tk.hookimpl(lambda candidate: 1 / 0))
    assert tk.name_of(tk.resolve("outcome_learner", LinearRegression())) == "LinearRegression"
    assert "ZeroDivisionError" in str(tk.get_registry().failures[0])


def test_an_adapter_cannot_replace_a_built_in(register):
    register(tmlekit_adapt_learner=tk.hookimpl(lambda candidate: SimpleNamespace(fit=print)))
    assert tk.name_of(tk.resolve("outcome_learner", "glm")) == "glm"


def test_the_check_command_names_the_broken_promise(register):
    falling = SimpleNamespace(bounded=False, forward=lambda mean, _: -mean, inverse=lambda linear, _: -linear)
    register(tmlekit_fluctuation_links=tk.hookimpl(lambda: {"falling": lambda: falling}))
    runs = {name: CliRunner().invoke(main, ["plugins", "--check", name]) for name in ("mine", "identity", "identify")}
    assert runs["mine"].exit_code == 1 and "mine:falling fails maps_increase" in runs["mine"].output
    assert runs["identity"].exit_code == 0 and "1 passed, 0 failed" in runs["identity"].output
    assert runs["identify"].exit_code == 1 and "Did you mean 'identity'?" in runs["identify"].output
