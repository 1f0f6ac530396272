"""What learners hand to LightGBM and scikit-learn takes effect, or is refused."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tmlekit as tk
from tmlekit_plugins.learners.boosting_parameters import NEEDS, USABLE

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2, 300, 3))
Y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 0]) + X[:, 2] + RNG.normal(size=300) / 2
WEIGHTS = RNG.uniform(0.2, 3, 300)


def features_of(matrix):
    return tk.Features(matrix, tuple(map(tk.Variable, range(matrix.shape[1]))), np.arange(len(matrix)))


def predictions(learner, target=Y, kind="continuous", weights=None, x=X, new=NEW):
    task = tk.Task(features_of(x), target, kind, weights)
    return tk.cross_fit(tk.resolve("outcome_learner", learner), task.as_one_fold()).predict(0, features_of(new))


def boosted(**parameters):
    return predictions({"name": "lightgbm", "max_rounds": 10, "parameters": parameters})


def test_a_forest_with_nothing_to_split_predicts_the_mean():
    rng = np.random.default_rng(0)
    rare, treated = rng.binomial(1, 0.02, (300, 6)) * 1.0, np.resize([0.0, 1.0], 300)
    assert predictions("random_forest", treated, "binary", x=rare, new=rare).mean() == pytest.approx(0.5, abs=0.02)


VALUES = {
    "learning_rate": 0.1,
    "num_leaves": 12,
    "min_data_in_leaf": 60,
    "max_depth": 1,
    "min_gain_to_split": 10,
    "min_sum_hessian_in_leaf": 60,
    "lambda_l1": 5,
    "lambda_l2": 50,
    "max_delta_step": 0.1,
    "path_smooth": 50,
    "extra_trees": True,
    "bagging_fraction": 0.5,
    "feature_fraction": 0.4,
    "feature_fraction_bynode": 0.4,
    "monotone_constraints": [1, 1, 1],
    "interaction_constraints": [[0], [1], [2]],
    "feature_contri": [1, 1, 0.1],
    "max_bin": 4,
    "min_data_in_bin": 50,
    "bagging_freq": 4,
    "bagging_seed": 5,
    "feature_fraction_seed": 5,
    "extra_seed": 5,
    "monotone_constraints_method": "advanced",
    "monotone_penalty": 1.5,
}


@pytest.mark.parametrize("name", sorted({*USABLE, *NEEDS} - {"seed", "num_threads", "verbosity"}))
def test_each_parameter_of_lightgbm_changes_the_fit(name):
    beside = {NEEDS[name]: VALUES[NEEDS[name]]} if name in NEEDS else {}
    if name == "monotone_constraints_method":
        beside["num_leaves"] = 12
    assert not np.allclose(boosted(**beside, **{name: VALUES[name]}), boosted(**beside))


@pytest.mark.parametrize(
    ("alias", "name"),
    [
        ("reg_lambda", "lambda_l2"),
        ("min_child_samples", "min_data_in_leaf"),
        ("eta", "learning_rate"),
        ("subsample", "bagging_fraction"),
    ],
)
def test_an_alias_acts_as_its_parameter(alias, name):
    assert np.array_equal(boosted(**{alias: VALUES[name]}), boosted(**{name: VALUES[name]}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameters": {"n_estimators": 5}}, "max_rounds"),
        ({"parameters": {"max_dept": 2}}, "max_depth"),
        ({"parameters": {"drop_rate": 0.5}}, "LGBMRegressor"),
        ({"parameters": {"objective": "l1"}}, "must estimate the mean"),
        ({"parameters": {"subsample_freq": 2}}, "no effect without 'bagging_fraction'"),
        ({"parameters": {"eta": 0.1, "learning_rate": 0.2}}, "one value"),
        ({"parameters": {"eta": 0.1}, "learning_rate": 0.2}, "both as an option"),
    ],
)
def test_a_parameter_that_could_not_act_is_refused(options, message):
    with pytest.raises(tk.OptionError, match=message):
        tk.TMLE(outcome_learner={"name": "lightgbm", **options})


LOGISTIC_AND_BAYES = [("logistic", LogisticRegression()), ("bayes", GaussianNB())]
LINES = [("line", LinearRegression()), ("ridge", Ridge(alpha=100))]


@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestClassifier(20),
        ensemble.BaggingClassifier(n_estimators=20),
        ensemble.StackingClassifier(LOGISTIC_AND_BAYES),
        ensemble.HistGradientBoostingClassifier(max_iter=10),
        CalibratedClassifierCV(GaussianNB()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_classifier_finds_the_mean_of_a_fractional_target(model):
    assert predictions(model, np.resize([0.03, 0.07], 300), "fractional").mean() == pytest.approx(0.05, abs=0.02)


def test_a_step_that_reads_the_target_sees_a_fractional_one():
    target = np.where(X[:, 0] > 0, 0.9, 0.1)
    chances = predictions(make_pipeline(SelectKBest(k=1), LogisticRegression()), target, "fractional")
    assert np.corrcoef(chances, NEW[:, 0] > 0)[0, 1] > 0.8


@pytest.mark.parametrize(
    "model",
    [
        ensemble.StackingRegressor(LINES),
        ensemble.VotingRegressor([*LINES, ("none", "drop")]),
        TransformedTargetRegressor(transformer=StandardScaler()),
        ensemble.StackingClassifier(LOGISTIC_AND_BAYES),
        ensemble.VotingClassifier(LOGISTIC_AND_BAYES, voting="soft"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_an_ensemble_is_fitted_with_the_weights(model):
    target, kind = ((Y > 0) * 1.0, "binary") if is_classifier(model) else (Y, "continuous")
    direct = clone(model).fit(X, target, sample_weight=WEIGHTS)
    expected = direct.predict_proba(NEW)[:, 1] if is_classifier(model) else direct.predict(NEW)
    assert predictions(model, target, kind, WEIGHTS) == pytest.approx(expected)
    assert predictions(make_pipeline("passthrough", model), target, kind, WEIGHTS) == pytest.approx(expected)


def test_an_ensemble_with_a_member_that_takes_no_weights_is_refused():
    with pytest.raises(tk.OptionError, match="cannot take row weights"):
        predictions(ensemble.VotingRegressor([*LINES, ("near", KNeighborsRegressor())]), weights=WEIGHTS)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_log_linear_glms_match_statsmodels_in_each_fold(family):
    rng = np.random.default_rng(1)
    mean = np.exp(1 + 1.5 * X[:, 0] - X[:, 1])
    y = rng.poisson(mean) * 1.0 if family == "poisson" else rng.gamma(0.7, 1e4 * mean)
    theirs = sm.families.Poisson() if family == "poisson" else sm.families.Gamma(sm.families.links.Log())
    # A repeated column in other units must change nothing.
    wide = features_of(np.column_stack([X, 1e6 * X[:, 0]]))
    folded = tk.FoldedTask(tk.Task(wide, y, "continuous", WEIGHTS), np.arange(300) % 3, 3, y[None])
    ours = tk.cross_fit(tk.resolve("outcome_learner", {"name": "glm", "family": family}), folded).predict_held_out()
    for fold, rows in enumerate(folded.held_out):
        kept, design = folded.fold != fold, sm.add_constant(X)
        fit = sm.GLM(y[kept], design[kept], theirs, var_weights=WEIGHTS[kept]).fit(tol=1e-13)
        assert ours[rows] == pytest.approx(fit.predict(design[rows]), rel=1e-5)


def test_a_family_applies_to_a_formula_and_refuses_what_it_cannot_fit():
    exact = np.exp(X[:, 0] * X[:, 1])
    for terms in ({"formula": "`0`:`1`"}, {"interactions": "all"}):
        found = predictions({"name": "glm", "family": "poisson", **terms}, exact)
        assert found == pytest.approx(np.exp(NEW[:, 0] * NEW[:, 1]), rel=1e-4)
    with pytest.raises(tk.DataError, match="negative outcome"):
        predictions({"name": "glm", "family": "poisson"})
    with pytest.raises(tk.DataError, match="with zeros"):
        predictions({"name": "glm", "family": "gamma"}, Y.clip(0))
