"""The folder uses only what a third party could: a renamed copy, installed in its place, does all that it does."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import tmlekit_plugins

USE = """
import json, numpy as np, pandas as pd, tmlekit as tk
from click.testing import CliRunner
from tmlekit.cli import main

w, luck, noise, error = np.random.default_rng(0).normal(size=(4, 400))
a = (w / 2 + luck > 0).astype(int)
table = pd.DataFrame({"w": w, "a": a, "m": a + noise, "y": 2 * a + noise + w + error})
table.to_csv("t.csv", index=False)
estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=2, n_jobs=1)
estimands = {"nde": "nde", "nie": "nie", "own": tk.Difference(tk.CrossWorld(0, mediators_under=1), tk.Static(0))}
result = estimator.fit(table, outcome="y", treatment="a", covariates=["w"], mediators=["m"], estimands=estimands)
result.save("r.tmle")
saved = tk.load("r.tmle")
saved.report("r.html")
flags = "--outcome y --treatment a --covariates w --mediators m --outcome-learner glm --propensity-learner glm"
run = CliRunner().invoke(main, f"estimate t.csv {flags} --format csv".split(), catch_exceptions=False)
print(json.dumps({
    "module": tk.CrossWorld.__module__,
    "numbers": result.to_frame(means=True).to_csv(),
    "summary": str(result),
    "saved": [str(saved), saved.retarget(confidence_level=0.9).to_frame().to_csv()],
    "sections": repr(saved.sections),
    "reported": "nested regressions" in open("r.html", encoding="utf-8").read(),
    "command": run.stdout,
}))
"""


def use(folder, *paths):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([*map(str, paths), *sys.path])}
    run = subprocess.run([sys.executable, "-c", USE], cwd=folder, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def test_a_renamed_copy_gives_the_same_numbers_section_command_and_file(tmp_path):
    site = tmp_path / "site"
    plugins = shutil.copytree(Path(tmlekit_plugins.__file__).parent, site / "tmlekit_plugins")
    shutil.move(plugins / "questions" / "mediation", site / "pathways")
    (installed := site / "pathways-1.0.dist-info").mkdir()
    (installed / "METADATA").write_text("Metadata-Version: 2.1\nName: pathways\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text("[tmlekit]\npathways = pathways\n")

    built_in, copy = use(tmp_path), use(tmp_path, site)
    assert copy.pop("module") == "pathways.estimands" != built_in.pop("module")
    assert copy == built_in
    assert copy["reported"] and "Mediation" in copy["sections"] and "nde" in copy["command"]
