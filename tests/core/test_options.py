"""Assembling an estimator."""

import pickle

import pydantic
import pytest
from sklearn.linear_model import LinearRegression

import tmlekit as tk
from tables import ROLES, confounded, glms, t40

STACK = {"name": "super_learner", "library": ("glm", {"name": "lasso", "l1_ratio": 0.5}), "method": "best"}


@pytest.mark.parametrize("estimator", [tk.TMLE(), glms(outcome_learner=STACK, folds=3, link="identity", seed=4)])
def test_round_trips(estimator):
    for copy in (tk.TMLE.model_validate_json(estimator.model_dump_json()), pickle.loads(pickle.dumps(estimator))):
        assert copy == estimator
        assert hash(copy) == hash(estimator)
        assert copy.fit(t40(), **ROLES)["ate"] == estimator.fit(t40(), **ROLES)["ate"]


def test_a_result_pickles():
    result = glms(outcome_learner=LinearRegression(), folds=3).fit(confounded(100), **ROLES)
    copy = pickle.loads(pickle.dumps(result))
    assert str(copy) == str(result)
    assert copy.retarget(link="identity")["ate"] == result.retarget(link="identity")["ate"]


def test_a_result_does_not_follow_later_edits_of_the_table():
    data = {name: column.to_numpy(dtype=float, copy=True) for name, column in confounded(100).items()}
    result = glms().fit(data, **ROLES)
    for column in data.values():
        column[:] = 0
    assert result.retarget()["ate"] == result["ate"]


def test_an_estimator_is_frozen():
    spec = {"name": "lasso", "l1_ratio": 0.5}
    estimator = tk.TMLE(outcome_learner=spec)
    spec["l1_ratio"] = 0.1
    assert estimator.outcome_learner["l1_ratio"] == 0.5
    with pytest.raises(pydantic.ValidationError, match="frozen"):
        estimator.folds = 3
    assert estimator.model_copy(update={"outcome_learner": "glm"}) == tk.TMLE(outcome_learner="glm")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome_lerner": "glm"}, "Did you mean 'outcome_learner'"),
        ({"outcome_learner": "lightbgm"}, "Did you mean 'lightgbm'"),
        ({"propensity_learner": {"name": "super_learner", "library": ["laso"]}}, "Did you mean 'lasso'"),
        ({"outcome_learner": {"name": "lasso", "l1ratio": 1}}, "Did you mean 'l1_ratio'"),
        ({"outcome_learner": {"name": "lasso", "l1_ratio": 2}}, "l1_ratio=2"),
        ({"outcome_learner": {"l1_ratio": 1}}, 'needs a "name"'),
        ({"outcome_learner": ["glm", "lasso"]}, "For a stack"),
        ({"outcome_learner": LinearRegression}, "Pass an instance"),
        ({"outcome_learner": 3}, r"no fit\(\) method"),
        ({"link": "identiy"}, "Did you mean 'identity'"),
        ({"variance": "influense"}, "Did you mean 'influence'"),
        ({"fluctuation": "weights"}, "'weighted', 'covariate' or 'single'"),
        ({"folds": 0}, "folds=0"),
        ({"folds": 2.5}, "folds=2.5"),
        ({"folds": 1, "repeats": 2}, "needs folds above 1"),
        ({"propensity_bound": 1}, "propensity_bound=1"),
        ({"propensity_bound": float("nan")}, "propensity_bound=nan"),
        ({"prediction_clip": 0.5}, "prediction_clip=0.5"),
        ({"confidence_level": 95}, "confidence_level=95"),
        ({"n_jobs": 0}, "n_jobs=0"),
    ],
)
def test_a_bad_option_fails_at_construction(options, message):
    with pytest.raises(tk.OptionError, match=message):
        tk.TMLE(**options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"wieghts": "w"}, "Did you mean 'weights'"),
        ({"estimands": ["aet"]}, "Did you mean"),
        ({"estimands": []}, "list of names"),
        ({"estimands": [tk.Static(1)]}, "dict of"),
        ({"estimands": {"it": 1}}, "not an estimand"),
        ({"estimands": {"it": tk.Mean(1)}}, r"use tk.Static\(1\)"),
        ({"covariates": None}, "Name the covariates"),
        ({"covariates": {"w"}}, "a set has no order"),
    ],
)
def test_bad_arguments_of_fit(arguments, message):
    with pytest.raises(tk.OptionError, match=message):
        glms().fit(t40(), **ROLES | arguments)


def test_a_result_explains_its_misuse():
    result = glms().fit(t40(), **ROLES)
    with pytest.raises(tk.TmlekitError, match="Did you mean 'ate'"):
        result["ATE"]
    with pytest.raises(tk.OptionError, match="needs new fits"):
        result.retarget(folds=5)
