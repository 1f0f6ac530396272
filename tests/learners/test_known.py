import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
from tables import ROLES, CellMeans, glms, saturated, t40


def table():
    """With the true propensities and cell means."""
    data = t40()
    return data.assign(p=0.25 + 0.5 * data["w"], q0=0.2 + 0.2 * data["w"], q1=0.4 + 0.4 * data["w"]).eval("r = 1 - p")


def known(propensity, **options):
    learner = {"name": "known", "propensity": propensity, "otherwise": CellMeans(), **options}
    return glms(outcome_learner="mean", propensity_learner=learner, propensity_bound=0)


@pytest.mark.parametrize(
    ("labels", "reference", "propensity", "effect"),
    [
        ((0, 1), None, "p", 0.3),
        (("No", "Yes"), None, "p", 0.3),
        (("placebo", "drug"), "placebo", "p", 0.3),
        (("placebo", "drug"), "drug", "r", -0.3),
        (("placebo", "drug"), "drug", {"drug": "p"}, -0.3),
        ((0, 1), 1, {1: "p"}, -0.3),
        ((2, 5), 2, {"2": "r", "5": "p"}, 0.3),
    ],
)
def test_a_column_of_propensities_follows_the_reference(labels, reference, propensity, effect):
    data = table().assign(a=lambda rows: rows["a"].map(dict(enumerate(labels))))
    assert known(propensity).fit(data, **ROLES, reference=reference)["ate"].estimate == pytest.approx(effect)


@pytest.mark.filterwarnings("ignore:.*known chance")
def test_three_arms():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"w": 0, "a": rng.choice(list("bca"), 300, p=[0.2, 0.3, 0.5]), "y": rng.normal(size=300)})
    for propensity, expected in [({"b": 0.2, "a": 0.5}, [0.3, 0.5, 0.2]), (1 / 3, [1 / 3] * 3)]:
        result = known(propensity).replace(folds=5).fit(data, **ROLES, reference="c")
        by_level = dict(
            zip(
                result.nuisance.sample.treatment.levels,
                result.nuisance.fits[0].predictions.propensities[0].T[0],
                strict=True,
            )
        )
        assert [by_level[level] for level in "cab"] == pytest.approx(expected)
    with pytest.raises(tk.OptionError, match="unclear which of the arms"):
        known(0.5).fit(data, **ROLES, reference="c")


def test_staying_observed_is_fitted_unless_it_is_known_too():
    data = pd.concat([t40(), pd.DataFrame({"w": [1] * 10, "a": 1, "y": np.nan})])
    data = data.assign(p=np.where(data["w"], 25 / 30, 0.25), stays=np.where(data["w"], 0.6, 1.0))
    for estimator in (known("p"), known("p", observed={0: 1, 1: "stays"}, otherwise="mean")):
        for form in ("weighted", "covariate"):
            result = estimator.replace(fluctuation=form).fit(data, **ROLES)
            assert result["ate"].estimate == pytest.approx(0.32)


@pytest.mark.parametrize(
    ("propensity", "changes", "message"),
    [
        (1.5, {}, "less than or equal to 1"),
        ("pp", {}, "no column 'pp'"),
        ("p", {"p": 50}, r"must lie in \[0, 1\]"),
        ("p", {"p": [0.5, None] * 20}, "position 1"),
        ("p", {"p": "half"}, "must hold a number"),
        ("p", {"p": 1.0}, "known chance of 0"),
        ({0: 0.4, 1: 0.4}, {}, "sum to 1"),
        ({2: 0.4}, {}, "Nobody received the treatment 2"),
    ],
)
def test_impossible_propensities_are_refused(propensity, changes, message):
    with pytest.raises(tk.TmlekitError, match=message):
        known(propensity).fit(table().assign(**changes), **ROLES)


def test_a_lone_chance_is_refused_if_the_treated_arm_is_the_reference():
    with pytest.raises(tk.OptionError, match="unclear"):
        known("p").fit(table(), **ROLES, reference=1)


def test_the_other_arms_chance_is_noticed():
    data = pd.DataFrame({"w": 0, "a": np.resize([1, 1, 0], 300), "y": np.arange(300.0)})
    with pytest.warns(tk.TmlekitWarning, match="chance of 1 averages 33%, but its share of the rows is 67%"):
        known(1 / 3).fit(data, **ROLES)


@pytest.mark.parametrize(("reference", "sign"), [(0, 1), (1, -1)])
def test_predictions_are_in_the_outcomes_units(reference, sign):
    data = table()
    data[["y", "q0", "q1"]] = 100 + 50 * data[["y", "q0", "q1"]]
    estimator = saturated(outcome_learner={"name": "predictions", "columns": {"0": "q0", "1": "q1"}})
    result = estimator.fit(data, **ROLES, reference=reference)
    assert result.untargeted["ate"] == pytest.approx(15 * sign)
    assert result["ate"].std_error == pytest.approx(8.70946)


@pytest.mark.parametrize(
    ("columns", "message"), [({1: "q1"}, "nothing for the arm 0"), ({0: "q0", 1: "percent"}, "outcome's bounds")]
)
def test_faulty_predictions_are_refused(columns, message):
    with pytest.raises(tk.TmlekitError, match=message):
        glms(outcome_learner={"name": "predictions", "columns": columns}).fit(table().assign(percent=40), **ROLES)
