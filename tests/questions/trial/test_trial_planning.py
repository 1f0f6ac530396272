"""Planning a trial from an earlier one's table."""

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
import tmlekit_simulations as sim

ROLES = {"outcome": "y", "treatment": "a", "covariates": ["w"], "design": tk.Trial(strata=["centre"])}


@pytest.fixture(scope="module")
def earlier():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"w": rng.normal(size=300), "centre": np.arange(300) % 3, "a": np.arange(300) % 4 == 0})
    return table.assign(y=2 * table.w + table.centre + 3 * table.a + rng.normal(size=300))


def test_new_trials_have_the_size_design_and_effect_that_are_asked_for(earlier):
    scenario = sim.from_trial(earlier, **ROLES, effect=0.5)
    assert scenario.truth == {"ate": pytest.approx(0.5)}
    table = scenario.sample(1000, np.random.default_rng(0))
    assert len(table) == 1000
    assert table.groupby("centre").a.mean().to_numpy() == pytest.approx(0.5, abs=0.015)
    found = tk.TMLE().fit(table, **ROLES)["ate"]
    assert found.std_error == pytest.approx(2 / 1000**0.5, rel=0.15)  # that of the noise alone
    assert found.estimate == pytest.approx(0.5, abs=3 * found.std_error)


def test_a_rehearsal_follows_the_design(earlier):
    runs = sim.rehearse(tk.TMLE(), earlier, **ROLES, effect=0.5, generators=["kernel"], replicates=5, n_jobs=1)
    assert runs.replicates["std_error"].mean() == pytest.approx((1 / 75 + 1 / 225) ** 0.5, rel=0.15)
