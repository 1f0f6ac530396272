import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tmlekit as tk
from tables import confounded, glms, saturated, t40

ROLES = {"outcome": "y", "treatment": "a", "covariates": ["w", "x"]}


def with_formula(formula, **options):
    return glms(outcome_learner={"name": "glm", "formula": formula}, **options)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("options", "theirs"),
    [
        ({"formula": "y ~ a * w + I(x**2) + np.exp(w)"}, "a * w + I(x**2) + np.exp(w)"),
        ({"formula": "a * C(g) + bs(x, df=4)"}, "a * C(g) + bs(x, df=4)"),
        ({"formula": "~ . - x + a:w"}, "a + w + g + a:w"),
        ({"formula": "a + I(g == 'w') + I(0.5 * x > .2)"}, "a + I(g == 'w') + I(0.5 * x > .2)"),
        ({"interactions": "treatment"}, "a * (w + x + g)"),
        ({"interactions": "all"}, "(a + w + x + g)**2"),
    ],
)
def test_predictions_match_statsmodels(options, theirs, binary):
    data = confounded(600, binary=binary).assign(g=np.resize(["u", "v", "w"], 600))
    model = (smf.logit if binary else smf.ols)(f"y ~ {theirs}", data).fit(**({"disp": 0} if binary else {}))
    effect = (model.predict(data.assign(a=1)) - model.predict(data.assign(a=0))).mean()
    result = glms(outcome_learner={"name": "glm", **options}).fit(data, **ROLES | {"covariates": ["w", "x", "g"]})
    assert result.untargeted["ate"] == pytest.approx(effect, rel=1e-5)


@settings(max_examples=10)
@given(st.text(st.characters(exclude_characters="`", codec="utf-8"), min_size=1).filter(lambda s: s not in "axy"))
@example("dose (mg/kg)")
@example("=1+1")
@example("y ~ .")
@example("scale")
@example("_v0")
@example(1)
def test_a_column_may_have_any_name(name):
    data = confounded(100)
    expected = with_formula("a * w + I(w**2) + x").fit(data, **ROLES)["ate"].estimate
    estimator = with_formula(f"a * `{name}` + I(`{name}`**2) + x")
    result = estimator.fit(data.rename(columns={"w": name}), **ROLES | {"covariates": [name, "x"]})
    assert result["ate"].estimate == pytest.approx(expected)


@pytest.mark.parametrize("formula", ["a + w + x + g", "."])
def test_main_terms_keep_gap_indicators_and_levels_that_a_fold_lacks(formula):
    data = confounded(200).assign(g=["rare", None, *np.resize(["u", "v"], 198)])
    data.loc[data["y"] > 2, "x"] = np.nan
    roles = ROLES | {"covariates": ["w", "x", "g"]}
    assert with_formula(formula, folds=5).fit(data, **roles)["ate"].estimate == pytest.approx(
        glms(folds=5).fit(data, **roles)["ate"].estimate, rel=1e-5
    )


@pytest.mark.parametrize("labels", [(False, True), ("no", "yes")])
def test_an_interaction_saturates_the_hand_computed_table(labels):
    data = t40().assign(a=lambda table: table["a"].map(dict(enumerate(labels))))
    estimator = saturated(outcome_learner={"name": "glm", "formula": "a * w"})
    assert estimator.fit(data, **ROLES | {"covariates": ["w"]}).untargeted["ate"] == pytest.approx(0.3)


def test_a_spline_predicts_rows_beyond_its_knots():
    data = confounded(500)
    data.loc[data["w"].idxmax(), "y"] = np.nan
    assert with_formula("a + bs(w, df=4) + x").fit(data, **ROLES)["ate"].estimate == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a + ww", "Did you mean 'w'"),
        ("a + + (", "cannot be read"),
        ("a + w - 1", "intercept"),
        ("log(y) ~ a", "one sum of terms"),
        ("a + log(w)", r"log\(w\) is infinite or undefined"),
        ("a + wobble(w)", r"wobble\(w\)"),
        ("I(a - np.mean(a)) + w", "depends on the other rows"),
    ],
)
def test_a_faulty_formula_is_named(formula, message):
    with pytest.raises(tk.TmlekitError, match=message):
        with_formula(formula).fit(confounded(100), **ROLES)


def test_the_propensity_cannot_use_the_treatment():
    with pytest.raises(tk.DataError, match="'a', which this model does not see"):
        glms(propensity_learner={"name": "glm", "formula": "a + w"}).fit(confounded(100), **ROLES)


def test_too_many_interactions_are_refused():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 120))).join(confounded(50))
    with pytest.raises(tk.OptionError, match="7,381 terms"):
        glms(outcome_learner={"name": "glm", "interactions": "all"}).fit(wide, **ROLES | {"covariates": range(120)})
