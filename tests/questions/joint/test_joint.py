"""Several exposures at once, against cell means worked out by hand."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")
PLAIN = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1, variance="influence")


@pytest.fixture
def table():
    rng = np.random.default_rng(1)
    a, b, c = rng.integers(2, size=(3, 600))
    y = (rng.random(600) < 0.2 + 0.1 * a + 0.1 * b + 0.3 * a * b).astype(int)
    return pd.DataFrame({"a": a, "b": b, "c": c, "y": y, "habit": rng.choice(["never", "former", "current"], 600)})


def fit(table, joint=None, **options):
    return PLAIN.fit(table, **{"outcome": "y", "covariates": [], **options}, treatment=joint or tk.Joint(["a", "b"]))


def test_the_estimands_are_their_formulas_of_cell_means(table):
    result, cells = fit(table), table.groupby(["a", "b"])["y"]
    (m00, m01, m10, m11), share_b = cells.mean(), table["b"].mean()
    assert result["interaction[additive]"].estimate == pytest.approx(m11 - m10 - m01 + m00)
    assert result["interaction[ratio]"].estimate == pytest.approx(m11 * m00 / (m10 * m01))
    assert result["own_effect[a]"].estimate == pytest.approx(share_b * (m11 - m01) + (1 - share_b) * (m10 - m00))
    assert result["ate[a=1, b=1 vs a=0, b=0]"].estimate == pytest.approx(m11 - m00)
    variances = cells.var(ddof=0) / cells.size()
    assert result["interaction[additive]"].std_error == pytest.approx(variances.sum() ** 0.5, rel=0.002)
    assert result["interaction[ratio]"].std_error == pytest.approx((variances / cells.mean() ** 2).sum() ** 0.5, 0.002)


def test_three_exposures_have_pairwise_interactions_and_one_of_all(table):
    result, means = fit(table, tk.Joint(["a", "b", "c"])), table.groupby(["a", "b", "c"])["y"].mean()
    of_all = sum((-1) ** (3 - sum(cell)) * means[cell] for cell in product((0, 1), repeat=3))
    of_pair = means[1, 0, 1] - means[1, 0, 0] - means[0, 0, 1] + means[0, 0, 0]
    assert result["interaction[additive: a=1, b=1, c=1]"].estimate == pytest.approx(of_all)
    assert result["interaction[additive: a=1, b=0, c=1]"].estimate == pytest.approx(of_pair)


def test_text_levels_need_a_reference_unless_they_are_yes_and_no(table):
    worded = table.assign(b=table["b"].map({0: "no", 1: "yes"}))
    with pytest.raises(tk.DataError, match=r"'habit' has the levels.*references="):
        fit(worded, tk.Joint(["habit", "b"]))
    result = fit(worded, tk.Joint(["habit", "b"], references={"habit": "never"}))
    means = table.groupby(["habit", "b"])["y"].mean()
    expected = means["former", 1] - means["former", 0] - means["never", 1] + means["never", 0]
    assert result["interaction[additive: habit=former, b=yes]"].estimate == pytest.approx(expected)


def test_a_combination_that_nobody_has_is_named(table):
    lacking = table[(table["a"] == 1) | (table["b"] == 0)]
    result = fit(lacking)
    assert "Nobody has the combination 'a=0, b=1'" in " ".join(result.warnings)
    assert list(result) == ["ate[a=1, b=0 vs a=0, b=0]", "ate[a=1, b=1 vs a=0, b=0]"]
    with pytest.raises(tk.DataError, match="Nobody has the combination 'a=0, b=1'"):
        fit(lacking, estimands=["ate", "interaction"])


def test_a_combination_without_events_gives_no_interval_for_the_ratio(table):
    result = fit(table.assign(y=table["y"] * ((table["a"] == 1) | (table["b"] == 0))))
    assert not np.isfinite(result["interaction[ratio]"].std_error)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(b=t["b"].mask(t.index < 3)), {}, "'b' has a gap in 3 rows"),
        (lambda t: t.assign(b=t.index), {}, "'b' has so many values"),
        (lambda t: t, {"covariates": ["b"]}, "'b' is given as a covariate"),
        (lambda t: t, {"reference": 0}, "`references`"),
    ],
)
def test_bad_input_is_refused(table, change, options, message):
    with pytest.raises(tk.TmlekitError, match=message):
        fit(change(table), **options)


def test_a_time_to_an_event_without_losses_gives_the_interaction_of_risks(table, tmp_path):
    timed = table.assign(time=np.where(table["y"], 1.0, 3.0))
    result = fit(timed, outcome=tk.TimeToEvent("time", "y", [2]))
    for label in ("interaction[additive]", "own_effect[b]"):
        assert result[label].estimate == pytest.approx(fit(table)[label].estimate, abs=1e-6)
    result.save(tmp_path / "joint.tmle")
    tk.load(tmp_path / "joint.tmle").report(tmp_path / "joint.html")
    assert "is above the sum of their separate effects" in (tmp_path / "joint.html").read_text()
