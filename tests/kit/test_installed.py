"""Real distributions that are broken, or clash."""

import json
import re

import pytest

PROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "{name}"
version = "1.2"
[project.entry-points.tmlekit]
plugin = "{name}"
"""
HOOK = "import tmlekit as tk\n@tk.hookimpl\ndef {hook}():\n    return {{{factories}}}\n"
MEAN = "lambda: tk.resolve('outcome_learner', 'mean')"
SOURCES = {
    "raises": "raise RuntimeError('no licence server')",
    "exits": "raise SystemExit('wrong Python')",
    "misspelt": HOOK.format(hook="tmlekit_outcome_learner", factories=""),
    "failing": HOOK.format(hook="tmlekit_fluctuation_links", factories="1 / 0"),
    "first": HOOK.format(hook="tmlekit_outcome_learners", factories=f"'twin': {MEAN}, 'glm': {MEAN}"),
    "second": HOOK.format(hook="tmlekit_outcome_learners", factories=f"'twin': lambda depth=3, *, rate: ({MEAN})()"),
}
USE = """
import json, numpy as np, tmlekit as tk
data = dict(zip("way", np.random.default_rng(0).integers(2, size=(3, 200))))
def use(learner):
    try:
        estimator = tk.TMLE(outcome_learner=learner, propensity_learner="glm")
    except tk.TmlekitError as error:
        return str(error)
    return estimator.fit(data, outcome="y", treatment="a", covariates=["w"]).plugins
names = ["glm", "first:glm", "twin", "first:twin", "absent"]
print(json.dumps({name: use(name) for name in names} | {"second": use({"name": "second:twin", "rate": 1})}))
"""


@pytest.fixture(scope="module")
def python(install, tmp_path_factory):
    root = tmp_path_factory.mktemp("distributions")
    for name, source in SOURCES.items():
        (root / name / name).mkdir(parents=True)
        (root / name / "pyproject.toml").write_text(PROJECT.format(name=name))
        (root / name / name / "__init__.py").write_text(source)
    return install([root / name for name in SOURCES], root / "site")


def test_the_listing_shows_options_clashes_and_each_failure_with_its_cause(python):
    listing = python("-m", "tmlekit", "plugins")
    assert listing.returncode == 0
    for line in [
        r"outcome_learner +lasso +tmlekit +[\d.]+ +l1_ratio=1.0, penalty=None",
        r"outcome_learner +first:glm +first +1.2$",
        r"outcome_learner +second:twin +second +1.2 +depth=3, rate \(required\)$",
        r"link +logistic +tmlekit",
        r"raises 1.2 failed to load \(RuntimeError: no licence server\)",
        r"exits 1.2 failed to load \(SystemExit: wrong Python\)",
        r"misspelt 1.2 failed .*'tmlekit_outcome_learner' is not a hook. Did you mean 'tmlekit_outcome_learners'",
        r"failing 1.2 failed to load \(tmlekit_fluctuation_links: ZeroDivisionError",
    ]:
        assert re.search(f"^{line}", listing.stdout, re.MULTILINE), line


def test_the_others_still_work_and_results_say_which_were_used(python):
    used = json.loads(python("-c", USE).stdout)
    assert "first:glm" not in used["glm"] and "tmlekit:glm" in used["glm"]
    assert used["first:glm"]["first:glm"] == used["first:twin"]["first:twin"] == used["second"]["second:twin"] == "1.2"
    assert "first:twin" not in used["second"]
    assert "'first:twin' or 'second:twin'" in used["twin"]
    assert "raises 1.2 failed to load (RuntimeError: no licence server)" in used["absent"]


def test_checking_a_plugin_that_cannot_load_fails(python):
    run = python("-m", "tmlekit", "plugins", "--check", "raises")
    assert run.returncode == 1
    assert "no licence server" in run.stdout
