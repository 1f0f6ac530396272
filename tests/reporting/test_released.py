"""What each release saved, for every kind of question that it had, opens with the same numbers and makes a report."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
import tmlekit_simulations as sim

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")

SAVED = Path(__file__).parent / "saved"
FILES = sorted(SAVED.glob("*/*.tmle"))
COLUMNS = ["estimate", "std_error", "ci_lower", "ci_upper"]
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name} {path.stem}")


def shown(path, when):
    return pd.DataFrame(json.loads(path.with_name("numbers.json").read_text())[path.stem][when], COLUMNS).T


def assert_same(result, expected):
    found = result.to_frame(means=True)[expected.columns]
    assert list(found.index) == list(expected.index)
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12)


@each_file
def test_it_shows_the_same_numbers_also_once_saved_again(path, tmp_path):
    result = tk.load(path)
    assert_same(result, shown(path, "as run"))
    result.save(tmp_path / "again.tmle")
    assert_same(tk.load(tmp_path / "again.tmle"), shown(path, "as run"))


@each_file
def test_it_is_retargeted_to_the_same_estimates(path):
    retargeted = tk.load(path).retarget(link="identity", propensity_bound=0.2)
    assert_same(retargeted, shown(path, "retargeted")[["estimate"]])


@each_file
def test_it_makes_a_report(path, tmp_path):
    result = tk.load(path)
    result.report(tmp_path / "report.html")
    assert all(label.partition("[")[0] in (tmp_path / "report.html").read_text() for label in result)


def test_a_store_of_0_3_0_opens_with_the_same_figures_and_makes_a_report(tmp_path):
    released = Path(__file__).parents[1] / "simulations"
    shutil.copytree(released / "store-0.3.0", tmp_path / "store")
    loaded, expected = sim.load(tmp_path / "store"), pd.read_csv(released / "performance-0.3.0.csv")
    keys = ["scenario", "estimand"]
    found = loaded.performance().set_index(keys).loc[pd.MultiIndex.from_frame(expected[keys])]
    figures = ["bias", "coverage", "rmse"]
    np.testing.assert_allclose(found[figures], expected[figures], rtol=1e-10)
    loaded.report(tmp_path / "study.html")
    assert "competing_events" in (tmp_path / "study.html").read_text()
