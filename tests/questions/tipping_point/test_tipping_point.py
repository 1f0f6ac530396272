"""Missing outcomes that are not as predicted."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import tmlekit as tk
from tmlekit_plugins.questions.tipping_point.contrast import ShiftedContrast

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")
GLM = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
ROLES = {"outcome": "y", "treatment": "a", "covariates": ["w"]}
STEPS = {"observed": ["stayed", None], "time_varying": [[], ["visit"]]}


def shifted(n, seed, event, steps=1):
    """The treated who are missing are 1 lower, in units or log odds. Gives the table and the true effect."""
    rng = np.random.default_rng(seed)
    w, noise, luck, first, second, draw = rng.normal(size=n), *rng.normal(size=(2, n)), *rng.random((3, n))
    a = (rng.random(n) < expit(0.5 * w)).astype(int)

    def world(a):
        visit = 0.5 * w + 0.3 * a + luck
        stayed = (first < expit(1.8 - 0.5 * w)) | (steps == 1)
        seen = stayed & (second < expit(1.2 - 0.4 * a - 0.6 * (w if steps == 1 else visit)))
        index = 0.6 * a + 0.7 * (w if steps == 1 else visit) - a * ~seen
        return visit, stayed, seen, (draw < expit(index)) * 1.0 if event else index + noise

    visit, stayed, seen, y = world(a)
    table = {"w": w, "a": a, "stayed": stayed, "visit": np.where(stayed, visit, np.nan), "y": np.where(seen, y, np.nan)}
    return pd.DataFrame(table), (world(1)[3] - world(0)[3]).mean()


@pytest.mark.parametrize(("event", "steps"), [(False, 1), (True, 1), (False, 2)])
def test_the_true_shift_gives_the_true_effect_and_its_standard_error(event, steps):
    truth, pair = shifted(1_000_000, 0, event, steps)[1], (np.exp(-1), 1.0) if event else (-1.0, 0.0)
    roles, lines = ROLES | (STEPS if steps == 2 else {}), []
    for seed in range(1, 121):
        result = GLM.fit(shifted(600, seed, event, steps)[0], **roles, checks=False)
        lines.append(ShiftedContrast(result, "ate").at((-1.0, 0.0)))
    estimates, low, high = np.transpose(lines)
    assert abs(estimates.mean() - truth) < 3.5 * estimates.std() / np.sqrt(len(lines))
    assert np.mean(high - low) / 3.92 / estimates.std() == pytest.approx(1, abs=3.5 / np.sqrt(2 * len(lines)))
    table = result.sensitivity.tipping_point(shifts=pair[:1]).table
    assert table.loc[pair].iloc[:3].tolist() == pytest.approx(lines[-1])


def test_by_hand_without_covariates():
    data = {"a": [0] * 50 + [1] * 50, "y": [0, 1, 2, 3, 4] * 10 + [2, 3, 4, 5, None] * 10}
    result = GLM.fit(data, outcome="y", treatment="a", covariates=[])
    found = result.sensitivity.tipping_point(shifts=[-5])
    assert found.table.loc[(0, 0)].iloc[:3].tolist() == pytest.approx([1.5, *result["ate"].ci])
    assert found.table.loc[(-5, -5), "estimate"] == pytest.approx(1.5 - 5 * 0.2)
    assert np.isnan(found.points["a = 0"]) and "where a = 1 were" in found.sentence and "lower" in found.sentence
    there = result.sensitivity.tipping_point(shifts=[found.points["a = 1"]]).table
    assert there["ci_lower"].iloc[0] == pytest.approx(0, abs=1e-4)


def test_a_ratio_in_odds_is_saved_and_reported(tmp_path):
    result = tk.TMLE().fit(shifted(800, 3, event=True)[0], **ROLES, estimands=["rr"])
    found = result.sensitivity.tipping_point()
    result.save(tmp_path / "result.tmle")
    loaded = tk.load(tmp_path / "result.tmle")
    pd.testing.assert_frame_equal(loaded.sensitivity.tipping_point().table, found.table)
    loaded.report(tmp_path / "report.html")
    assert found.sentence in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "times the predicted odds" in found.sentence and len(found.plot().lines) >= 2


def test_refusals():
    data = shifted(300, 0, event=False)[0]
    with pytest.raises(tk.OptionError, match="No outcome is missing"):
        GLM.fit(data.dropna(), **ROLES).sensitivity.tipping_point()
    with pytest.raises(tk.OptionError, match="two policies"):
        GLM.fit(data, **ROLES).sensitivity.tipping_point("mean[1]")
