"""Stacks, scikit-learn models, and what cross-fitting promises of any learner."""

import pickle
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import tmlekit as tk
from tables import ROLES, ROOT, Recorder, confounded, glms

BOTH = {**ROLES, "covariates": ["w", "x"]}
LOGISTIC = LogisticRegression(C=1e12, tol=1e-10, max_iter=1000)


class Raises:
    def fit(self, task):
        raise RuntimeError("out of patience")


class Gives:
    def __init__(self, value):
        self.value = value

    def fit(self, task):
        return tk.Constant(self.value)


class OneColumn(ClassifierMixin, BaseEstimator):
    def fit(self, features, target):
        self.model_ = LogisticRegression(**LOGISTIC.get_params()).fit(features, target)
        return self

    def predict_proba(self, features):
        return self.model_.predict_proba(features)[:, 1]


def stack(*library, **options):
    return {"name": "super_learner", "library": list(library), **options}


def assert_same(result, expected):
    pd.testing.assert_frame_equal(result.to_frame(), expected.to_frame(), rtol=1e-4)


@pytest.mark.parametrize("folds", [1, 5])
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("other", ["glm", Raises(), Gives(np.nan), Gives(np.inf)])
def test_a_useless_candidate_changes_nothing(other, binary, folds):
    data, both = confounded(200, binary=binary), stack("glm", other)
    result = glms(outcome_learner=both, propensity_learner=both, folds=folds).fit(data, **BOTH)
    assert_same(result, glms(folds=folds).fit(data, **BOTH))
    assert sum("left out of the stack" in text for text in result.warnings) == (0 if other == "glm" else 2)


def test_every_candidate_fails():
    with pytest.raises(tk.PluginError, match=r"(?s)Raises.*out of patience.*Gives.*NaN"):
        glms(outcome_learner=stack(Raises(), Gives(np.nan))).fit(confounded(100), **BOTH)


@pytest.mark.parametrize(("value", "message"), [(1.5, "from 1.5 to 1.5"), (np.nan, "NaN"), (np.ones(2) / 2, "shape")])
def test_a_faulty_learner_is_named(value, message):
    with pytest.raises(tk.PluginError, match=f"Gives predicted.*{message}"):
        glms(propensity_learner=Gives(value)).fit(confounded(100), **BOTH)


@pytest.mark.parametrize("binary", [False, True])
def test_stack_weights_on_noise_lie_on_the_simplex(binary):
    data = confounded(200).assign(y=confounded(200, seed=1, binary=binary).y)
    table = tk.TMLE().fit(data, **BOTH).diagnostics.learners
    assert table.weight.min() >= 0
    np.testing.assert_allclose(table.groupby("model").weight.sum(), [1, 1])


@pytest.mark.parametrize("options", [{}, {"method": "best"}, {"nested": True}])
@pytest.mark.parametrize("folds", [1, 5])
def test_a_stack_is_not_fooled_by_a_learner_that_memorises(folds, options):
    data = confounded(300).assign(y=confounded(300, seed=1).y)
    estimator = glms(outcome_learner=stack("glm", KNeighborsRegressor(1), **options), folds=folds)
    assert estimator.fit(data, **BOTH).diagnostics.learners.set_index("learner").weight["glm"] > 0.8


def test_inner_folds_keep_copies_together():
    data = pd.concat([confounded(100).assign(y=confounded(100, seed=1).y, id=range(100))] * 3)
    result = glms(outcome_learner=stack("glm", KNeighborsRegressor(1))).fit(data, **BOTH, cluster="id")
    assert result.diagnostics.learners.set_index("learner").weight["glm"] > 0.7


@pytest.mark.parametrize("model", [SVC(), RidgeClassifier(), make_pipeline(StandardScaler(), SVC())])
def test_a_classifier_without_probabilities(model):
    with pytest.raises(tk.OptionError, match=r"(SVC|RidgeClassifier).* gives no probabilities"):
        tk.TMLE(propensity_learner=model)


def test_probabilities_in_one_column():
    data = confounded(200)
    assert_same(glms(propensity_learner=OneColumn()).fit(data, **BOTH), glms().fit(data, **BOTH))


def test_pipelines_take_weights_and_named_columns():
    data = confounded(300).assign(k=lambda d: np.exp(d.x), site=lambda d: np.where(d.x > 0, "north", "south"))
    encoder = make_column_transformer((OneHotEncoder(drop="first"), ["site"]), remainder="passthrough")
    pipelines = glms(
        outcome_learner=make_pipeline(encoder, LinearRegression()),
        propensity_learner=make_pipeline(StandardScaler(), LOGISTIC),
    )
    roles = {**ROLES, "covariates": ["w", "site"], "weights": "k"}
    assert_same(pipelines.fit(data, **roles), glms().fit(data, **roles))


@pytest.mark.parametrize(
    "learner",
    [
        KNeighborsClassifier(),
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
        stack("glm", KNeighborsClassifier()),
        {"name": "subset", "learner": Gives(0.5), "covariates": ["w"]},
        Gives(0.5),
    ],
)
def test_weights_are_never_ignored(learner):
    with pytest.raises(tk.OptionError, match="cannot take row weights"):
        glms(propensity_learner=learner).fit(confounded(100).assign(k=[1, 2] * 50), **BOTH, weights="k")


def test_a_subset_of_the_covariates():
    data, on_w = confounded(200), {"name": "subset", "learner": "glm", "covariates": ["w"]}
    assert_same(glms(outcome_learner=on_w, propensity_learner=on_w).fit(data, **BOTH), glms().fit(data, **ROLES))
    with pytest.raises(tk.DataError, match="asks for 'w', which is not a covariate"):
        glms(outcome_learner=on_w).fit(data, **ROLES | {"covariates": ["x"]})


@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.parametrize("clusters", [None, "site"])
def test_no_row_is_predicted_by_a_model_that_saw_it(clusters, stacked):
    data = confounded(200).assign(site=lambda d: d.index // 7, y=lambda d: d.y.mask(d.index % 9 == 0))
    recorder = Recorder()
    learner = stack(recorder, "glm") if stacked else recorder
    glms(outcome_learner=learner, propensity_learner=learner, folds=4, repeats=2).fit(data, **BOTH, cluster=clusters)
    units = data.index.to_numpy() if clusters is None else data.site.to_numpy()
    assert len(recorder.calls) >= 24
    for task, predicted in recorder.calls:
        assert not set(units[task.features.rows]) & set(units[predicted])


def test_the_same_seed_gives_the_same_numbers_and_touches_nothing():
    data = confounded(200).assign(w=lambda d: d.w.mask(d.index % 10 == 0))
    forest = RandomForestRegressor(3)
    state = pickle.dumps((data, forest, random.getstate(), np.random.get_state()))  # noqa: NPY002
    estimator = tk.TMLE(outcome_learner=stack("glm", "lasso", "lightgbm", forest), folds=3, n_jobs=1)
    first = estimator.fit(data, **BOTH)
    repr(first.diagnostics)
    assert first["ate"] == estimator.replace(n_jobs=2).fit(data, **BOTH)["ate"]
    assert first["ate"] != estimator.replace(seed=1).fit(data, **BOTH)["ate"]
    assert state == pickle.dumps((data, forest, random.getstate(), np.random.get_state()))  # noqa: NPY002


def test_a_new_process_loads_no_heavy_library_for_glms_and_gives_the_same_numbers(tmp_path):
    confounded(150).to_pickle(tmp_path / "data.pickle")
    program = f"""
import sys, pandas as pd, tmlekit as tk
data = pd.read_pickle({str(tmp_path / "data.pickle")!r})
str(tk.TMLE(outcome_learner="glm", propensity_learner="glm").fit(data, **{BOTH}))
print([name for name in ("lightgbm", "sklearn", "matplotlib") if name in sys.modules])
print(tk.TMLE().fit(data, **{BOTH})["ate"])
"""
    run = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True)
    assert run.stdout.splitlines() == ["[]", str(tk.TMLE().fit(confounded(150), **BOTH)["ate"])]


def test_a_result_keeps_no_models_unless_asked():
    class Heavy:
        alive = 0

        def fit(self, task):
            Heavy.alive += 1
            return Model(0.5)

    class Model(tk.Constant):
        def __del__(self):
            Heavy.alive -= 1

    data, estimator = confounded(100_000), glms(propensity_learner=Heavy(), folds=2, n_jobs=1)
    result = estimator.fit(data, **BOTH)
    assert (Heavy.alive, result.models) == (0, {})
    assert len(estimator.fit(data[:100], **BOTH, keep_models=True).models["treatment"]) == 2
