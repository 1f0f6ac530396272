"""P-values, pooled intervals, risk curves and cross-fitted pseudo-outcomes, against their definitions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tmlekit as tk
from tables import ROLES, confounded, glms, saturated, visits

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")


def test_with_clusters_p_values_come_from_t_and_f():
    data = confounded(360).assign(group=lambda d: d.index % 3, clinic=lambda d: d.index // 30)
    roles = ROLES | {"covariates": ["w", "group"], "cluster": "clinic"}
    result = glms().fit(data, **roles, estimands={"ate": tk.Subgroups("group")})
    frame = result.to_frame()
    assert frame.p_value.to_numpy() == pytest.approx(2 * stats.t.sf(abs(frame.estimate / frame.std_error), 11))

    against_first = np.array([[-1, 1, 0], [-1, 0, 1]])
    gaps = against_first @ frame.estimate
    statistic = gaps @ np.linalg.solve(against_first @ result.covariance().to_numpy() @ against_first.T, gaps)
    assert result.heterogeneity("ate").p_value == pytest.approx(stats.f.sf(statistic / 2, 2, 11))


class Lopsided:
    """A variance whose own interval reaches one standard error down, and two up."""

    def estimate(self, task):
        return tk.Uncertainty(1e-4 * np.eye(len(task.estimates)), intervals=task.estimates[:, None] + [-0.01, 0.02])


def test_a_variances_own_interval_widens_with_the_spread_between_splits():
    ate = glms(folds=2, repeats=3, variance=Lopsided()).fit(confounded(100), **ROLES)["ate"]
    assert ate.std_error > 0.015
    assert ate.ci == pytest.approx(ate.estimate + np.array([-1, 2]) * ate.std_error)


def test_risks_that_fall_are_replaced_by_their_average():
    def falling(tracks):
        return [replace(tk.recurse([track])[0], value=[0.3, 0.2, 0.4][track.key.endpoint]) for track in tracks]

    data, roles = visits(300, 3)
    result = glms(method=falling).fit(data, **roles, estimands={"risk": tk.Static(0)})
    assert result.curve("risk").estimate.tolist() == pytest.approx([0.25, 0.25, 0.4])


def test_an_incremental_pseudo_outcome_comes_from_the_training_rows_alone():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(2, size=(120, 3)), columns=["a1", "a2", "y"]).assign(fold=np.arange(120) % 2)
    roles = {"outcome": "y", "treatment": ["a1", "a2"], "covariates": [], "fold_column": "fold"}
    result = saturated(folds=2).fit(data, **roles, estimands={"doubled": tk.Incremental(2)})
    training = data.query("fold == 1 and a1 == 1")
    odds = 2 * training.a2.mean() / (1 - training.a2.mean())
    untreated, treated = training.groupby("a2").y.mean()
    initial = result.diagnostics.predictions.query("step == 1 and row == 0 and treatment == 1").initial
    assert initial.item() == pytest.approx((untreated + odds * treated) / (1 + odds))
