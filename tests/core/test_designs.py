"""The manual's recipes for trials and for samples chosen by their outcome, against known truths."""

import numpy as np
import pandas as pd
import pytest

from tables import glms

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")
ROLES = {"outcome": "y", "treatment": "a", "covariates": ["w"]}
KNOWN = {"propensity_learner": {"name": "known", "propensity": 0.5}}
PREVALENCE = 0.01 * 1.2 + (0.01 * 0.5 + 0.04 * 1.2) / 2 + 0.04 * 0.5 / 3  # ∫ (0.01 + 0.04 w) (1.2 + 0.5 w) dw


def population(rng, size):
    w = rng.random(size)
    a = rng.random(size) < 0.2 + 0.5 * w
    return pd.DataFrame({"w": w, "a": a, "y": rng.random(size) < (0.01 + 0.04 * w) * (1 + a)})


def case_control(rng):
    people = population(rng, 10_000)
    study = pd.concat([people[people.y].head(300), people[~people.y].head(300)])
    study = study.assign(group=study.y, weight=np.where(study.y, PREVALENCE, 1 - PREVALENCE))
    return glms().fit(study, **ROLES, weights="weight", strata="group")["ate"], 0.03


def two_phase(rng):
    cohort = population(rng, 5000)
    chance = np.where(cohort.y, 1, 0.1)
    return glms().fit(cohort.assign(weight=1 / chance)[rng.random(5000) < chance], **ROLES, weights="weight")[
        "ate"
    ], 0.03


def blocks_in_strata(rng):
    w, a = np.arange(200) // 100, rng.permuted(np.tile([0, 1], (50, 2)), axis=1).ravel()
    return glms(**KNOWN).fit({"w": w, "a": a, "y": 3 * w + a + rng.normal(size=200)}, **ROLES)["ate"], 1


def clusters_randomised(rng):
    clinic, w = np.repeat(np.arange(24), 10), rng.normal(size=240)
    a = rng.permutation([0, 1] * 12)[clinic]
    table = {"w": w, "a": a, "y": w + a + rng.normal(size=24)[clinic] + rng.normal(size=240), "clinic": clinic}
    return glms(**KNOWN).fit(table, **ROLES, cluster="clinic")["ate"], 1


@pytest.mark.parametrize("design", [case_control, two_phase, blocks_in_strata, clusters_randomised])
def test_a_recipe_is_unbiased_and_its_standard_error_is_right(design):
    rng = np.random.default_rng(0)
    runs = [design(rng) for _ in range(200)]
    errors = np.array([found.estimate - truth for found, truth in runs])
    assert abs(errors.mean()) < 3 * errors.std() / np.sqrt(200)
    # Three Monte Carlo errors of a standard deviation are 15%, and the default variance is up to 10% cautious.
    assert 0.85 < np.mean([found.std_error for found, _ in runs]) / errors.std() < 1.25
