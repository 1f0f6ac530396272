"""Other libraries' models, with no adapter code."""

import warnings

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier, XGBRegressor

import tmlekit as tk
from tables import confounded, glms
from tmlekit import testing

ROLES = {"outcome": "y", "treatment": "a", "covariates": ["w", "x"]}
TREES = {"n_estimators": 30, "max_depth": 2, "subsample": 0.8, "n_jobs": 1}


def test_pipelines_on_named_columns_match_glm_with_weights():
    data = confounded(300).assign(site=np.resize(["Leeds", "York", "Hull"], 300), weight=np.resize([1, 3], 300))
    columns = make_column_transformer(
        (StandardScaler(), ["w", "x"]), (OneHotEncoder(drop="first"), ["site"]), remainder="passthrough"
    )
    pipelines = glms(
        outcome_learner=make_pipeline(columns, LinearRegression()),
        propensity_learner=make_pipeline(columns, LogisticRegression(C=1e12, tol=1e-10)),
        folds=3,
    )
    roles = ROLES | {"covariates": ["w", "site", "x"], "weights": "weight"}
    expected = glms(folds=3).fit(data, **roles)["ate"].estimate
    assert pipelines.fit(data, **roles)["ate"].estimate == pytest.approx(expected, rel=1e-5)


def test_xgboost_finds_the_effect_with_one_job_or_two():
    estimator = glms(outcome_learner=XGBRegressor(**TREES), propensity_learner=XGBClassifier(**TREES), folds=3)
    one, two = (estimator.replace(n_jobs=jobs).fit(confounded(1000), **ROLES)["ate"] for jobs in (1, 2))
    assert one == two
    assert abs(one.estimate - 1) < 3 * one.std_error


@pytest.mark.parametrize(
    ("kind", "model"),
    [("outcome_learner", XGBRegressor), ("outcome_learner", XGBClassifier), ("propensity_learner", XGBClassifier)],
)
def test_xgboost_conforms(kind, model):
    assert not [problem for case in testing.cases(kind, model(**TREES)) if (problem := case.problem())]


def test_what_a_model_cannot_do_is_refused_before_any_fit():
    with pytest.raises(tk.OptionError, match="LinearSVC gives no probabilities"):
        glms(propensity_learner=LinearSVC())
    with pytest.raises(tk.OptionError, match="KNeighborsRegressor cannot take row weights"):
        glms(outcome_learner=KNeighborsRegressor()).fit(confounded(50).assign(n=np.arange(50)), **ROLES, weights="n")
    with pytest.raises(tk.OptionError, match="LogisticRegression cannot fit a continuous target"):
        glms(outcome_learner=LogisticRegression()).fit(confounded(50), **ROLES)


def test_threads_cannot_leave_warnings_silenced():
    before = list(warnings.filters)
    tk.Workers(2).map(lambda _: warnings.simplefilter("ignore"), range(2))
    assert warnings.filters == before
