import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import tmlekit as tk
from tables import Recorder, confounded, glms

ROLES = {"outcome": "y", "treatment": "a", "covariates": ["w", "x"]}
INSIDE_FOLDS = {
    "screen": {"name": "screen", "learner": "glm", "keep": 1},
    "lasso screen": {"name": "screen", "learner": "glm", "method": "lasso"},
    "calibrated": {"name": "calibrated", "learner": "glm"},
    "by_arm": {"name": "by_arm", "learner": "glm"},
    "nested stack": {"name": "super_learner", "library": ["mean", "glm", "lasso"], "nested": True},
}


def held_out(learner, data, covariates):
    result = glms(outcome_learner=learner, folds="auto").fit(
        data, **ROLES | {"covariates": covariates}, fold_column="k"
    )
    return next(iter(result.nuisance.fits[0].predictions.outcomes.values()))[0]


def candidates(learner):
    result = glms(outcome_learner=learner, folds=5).fit(confounded(200), **ROLES)
    return {row["learner"]: row["weight"] for row in result.nuisance.fits[0].predictions.reports["outcome"].candidates}


@pytest.mark.parametrize(
    ("learner", "is_inside"),
    [*((spec, True) for spec in INSIDE_FOLDS.values()), (INSIDE_FOLDS["nested stack"] | {"nested": False}, False)],
    ids=[*INSIDE_FOLDS, "pooled stack"],
)
def test_a_folds_outcomes_do_not_reach_its_own_predictions(learner, is_inside):
    data = confounded(150).assign(k=np.arange(150) % 3, noise=np.random.default_rng(1).normal(size=150))
    own = data["k"] == 0
    altered = data.assign(y=data["y"].mask(own, 20 * data["noise"] - 3 * data["w"]))
    before, after = (held_out(learner, table, ["w", "x", "noise"]) for table in (data, altered))
    assert np.allclose(before[own], after[own]) == is_inside
    assert not np.allclose(before[~own], after[~own])


@pytest.mark.parametrize("wrapper", ["screen", "calibrated", "by_arm", "nested"])
def test_no_inner_fit_sees_the_cluster_that_it_predicts(wrapper):
    recorder = Recorder()
    nested = {"name": "super_learner", "library": [recorder], "nested": True}
    learner = nested if wrapper == "nested" else {"name": wrapper, "learner": recorder}
    glms(outcome_learner=learner, folds=3).fit(confounded(120).assign(id=np.arange(120) // 4), **ROLES, cluster="id")
    assert recorder.calls
    assert not any(set(task.features.rows // 4) & set(rows // 4) for task, rows in recorder.calls)


@pytest.mark.parametrize("method", ["correlation", "lasso"])
def test_screening_keeps_the_treatment_and_the_related_covariates_with_their_gaps(method):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(300, 20))).assign(a=np.arange(300) % 2, g=rng.choice(list("uvw"), 300))
    data["y"] = 2 * data[3] + 4 * (data["g"] == "w") + 4 * (data[5] > 0.5) + rng.normal(size=300)
    data[5] = rng.permutation(data[5]) * np.where(data[5] > 0.5, np.nan, 1)
    recorder = Recorder()
    learner = {"name": "screen", "learner": recorder, "method": method, "keep": 3, "always": [0]}
    estimator = glms(outcome_learner=learner, folds=3, imputer="indicator", compare_assumptions=False)
    estimator.fit(data, **ROLES | {"covariates": [*range(20), "g"]})
    seen = {tuple(task.features.frame) for task, _ in recorder.calls}
    assert seen == {(0, 3, 5, "5_missing", "g", "a")}


def test_a_glm_for_each_arm_is_one_with_treatment_interactions():
    data = confounded(300, binary=True)
    one, other = (
        glms(outcome_learner=learner, folds=5).fit(data, **ROLES)["ate"]
        for learner in ({"name": "by_arm", "learner": "glm"}, {"name": "glm", "interactions": "treatment"})
    )
    assert (one.estimate, one.std_error) == pytest.approx((other.estimate, other.std_error), rel=1e-5)


def test_by_arm_refuses_a_dose():
    with pytest.raises(tk.OptionError, match="'x' is a dose"):
        glms(outcome_learner={"name": "by_arm", "learner": "glm"}).fit(
            confounded(100), outcome="y", treatment="x", covariates=["w"], estimands={"up": tk.Mean(tk.Shift(add=0.1))}
        )


def test_a_grid_joins_the_candidates_of_a_stack():
    grid = {"name": "grid", "learner": "lasso", "options": {"l1_ratio": [0.5, 1], "penalty": [0.01, 10]}}
    weights = candidates({"name": "super_learner", "library": ["mean", grid]})
    by_hand = [{"name": "lasso", "l1_ratio": ratio, "penalty": size} for ratio in (0.5, 1) for size in (0.01, 10)]
    assert list(weights)[:2] == ["mean", "lasso(l1_ratio=0.5, penalty=0.01)"]
    assert list(weights.values()) == list(candidates({"name": "super_learner", "library": ["mean", *by_hand]}).values())


def test_a_grid_alone_is_a_stack_and_leaves_its_estimator_alone():
    model = Ridge()
    weights = candidates({"name": "grid", "learner": model, "options": {"alpha": [1e6, 0.1]}})
    assert weights["Ridge(alpha=0.1)"] > 0.9
    assert model.alpha == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalti": [1]}, "Did you mean 'penalty'"),
        ({"penalty": []}, "at least 1"),
        ({"penalty": range(1, 999)}, "998"),
    ],
)
def test_a_faulty_grid_is_refused_at_once(options, message):
    with pytest.raises(tk.OptionError, match=message):
        glms(outcome_learner={"name": "grid", "learner": "lasso", "options": options})
