"""Forty rows whose effects and standard errors can be worked out by hand."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tmlekit as tk
from tables import MEANS, ROLES, CellMeans, glms, saturated, t40

LINKS_AND_FORMS = [(link, form) for link in ("logistic", "identity") for form in ("weighted", "covariate", "single")]


class Half:
    def fit(self, task):
        return tk.Constant(0.5)


def assert_ate(result, estimate, std_error):
    assert (result["ate"].estimate, result["ate"].std_error) == pytest.approx((estimate, std_error), rel=5e-6)


def test_every_estimand():
    result = saturated().fit(t40(), **ROLES, estimands=["mean", "ate", "att", "atc", "rr", "or"])
    expected = {"mean[1]": 0.6, "mean[0]": 0.3, "ate": 0.3, "att": 0.35, "atc": 0.25, "rr": 2, "or": 3.5}
    assert {label: result[label].estimate for label in result} == pytest.approx(expected)
    errors = [result[label].std_error for label in ("ate", "rr", "or")]
    assert errors == pytest.approx([0.174189, 0.457085, 0.778161], abs=1e-6)
    assert result["rr"].ci == pytest.approx(2 * np.exp(np.array([-1, 1]) * 1.959964 * 0.457085), rel=1e-5)
    assert result["ate"].p_value == pytest.approx(0.08502, abs=1e-5)


def test_confidence_level():
    ate = saturated(confidence_level=0.8).fit(t40(), **ROLES)["ate"]
    assert ate.ci[1] - ate.estimate == pytest.approx(1.281552 * 0.174189, rel=1e-5)


@pytest.mark.parametrize(("link", "form"), LINKS_AND_FORMS)
def test_right_propensity_repairs_a_flat_outcome_model(link, form):
    estimator = saturated(outcome_learner=Half(), link=link, fluctuation=form)
    result = estimator.fit(t40(), **ROLES)
    assert result.untargeted["ate"] == 0
    assert result["ate"].estimate == pytest.approx(0.3)


@pytest.mark.parametrize("estimand", ["mean", "rr", "or", MEANS["always"]])
def test_single_epsilon_refuses_all_but_differences(estimand):
    with pytest.raises(tk.OptionError, match="only the score of a difference"):
        saturated(fluctuation="single").fit(t40(), **ROLES, estimands={"it": estimand})
    with pytest.raises(tk.OptionError, match="only the score of a difference"):
        saturated().fit(t40(), **ROLES, estimands={"it": estimand}).retarget(fluctuation="single")


def test_single_epsilon_reports_no_means():
    assert saturated(fluctuation="single").fit(t40(), **ROLES).means == {}


@pytest.mark.parametrize("kind", [None, "continuous"])
def test_outcome_in_other_units(kind):
    result = saturated().fit(t40().assign(y=lambda d: 100 + 50 * d.y), **ROLES, outcome_kind=kind)
    assert_ate(result, 15, 8.70946)
    plain = saturated().fit(t40(), **ROLES)
    np.testing.assert_allclose(result.diagnostics.influence["ate"], 50 * plain.diagnostics.influence["ate"])


@pytest.mark.parametrize("ids", [np.arange(40), [f"p{i}" for i in range(40)], 2**60 + np.arange(40)])
def test_copies_in_a_cluster_add_no_information(ids):
    data = pd.concat([t40().assign(id=ids)] * 5)
    result = saturated().fit(data, **ROLES, cluster="id")
    assert_ate(result, 0.3, 0.174189)
    assert result["ate"].degrees_of_freedom == 39
    assert_ate(saturated().fit(data, **ROLES), 0.3, 0.0771131)


@pytest.mark.parametrize("scale", [1, 1000, 1e-9])
def test_weights(scale):
    data = t40().assign(k=lambda d: scale * (1 + 2 * d.w))
    assert_ate(saturated().fit(data, **ROLES, weights="k"), 0.35, 0.194296)


@pytest.mark.parametrize("dtype", [float, "Int64", "boolean", object, "int64[pyarrow]"])
def test_missing_outcomes_are_kept(dtype):
    data = pd.concat([t40(), pd.DataFrame({"w": [1] * 10, "a": 1, "y": np.nan})]).astype({"y": dtype})
    result = saturated().fit(data, **ROLES)
    assert_ate(result, 0.32, 0.176989)
    assert "10 rows have a missing outcome" in str(result)


def recoded(column, no, yes, dtype=None):
    return lambda d: d.assign(**{column: d[column].map({0: no, 1: yes}).astype(dtype or object)})


FORMS = {
    **{
        f"{column} {name}": recoded(column, *coding)
        for column in "ay"
        for name, coding in {
            "bool": (False, True, bool),
            "object bool": (False, True),
            "nullable bool": (False, True, "boolean"),
            "yes/no": ("no", "yes"),
            "Yes/NO": ("NO", "Yes", "string"),
            "padded": (" No", "Yes ", "string[pyarrow]"),
            "categorical yes/no": ("no", "yes", pd.CategoricalDtype(["yes", "no"])),
            "categorical numbers": (0, 1, pd.CategoricalDtype([1, 0, 7])),
            "ordered": ("low", "high", pd.CategoricalDtype(["low", "high"], ordered=True)),
            "unsigned": (0, 1, np.uint8),
        }.items()
    },
    "mixed case": lambda d: d.assign(a=np.where(d.a, ["yes", "YES"] * 20, ["no", "No"] * 20)),
    "nullable": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "single precision": lambda d: d.astype("float32"),
    "shuffled": lambda d: d.sample(frac=1, random_state=0),
    "repeated index": lambda d: d.set_axis([3] * 40),
    "polars": pl.from_pandas,
    "polars text": lambda d: pl.from_pandas(d).with_columns(pl.col("w").cast(pl.String), pl.col("a").cast(pl.Boolean)),
    "lists": lambda d: d.to_dict("list"),
}


@pytest.mark.parametrize("form", FORMS)
def test_ways_to_store_the_table(form):
    assert_ate(saturated().fit(FORMS[form](t40()), **ROLES), 0.3, 0.174189)


def test_integer_column_names():
    for names in ([0, 1, 2], [1, 0, 2], [2, 1, 0]):
        data = t40().set_axis(names, axis=1)
        assert_ate(saturated().fit(data, covariates=names[:1], treatment=names[1], outcome=names[2]), 0.3, 0.174189)


def test_defaults_give_the_same_for_any_storage():
    stored = FORMS["y yes/no"](FORMS["a ordered"](t40()))
    assert (
        tk.TMLE().fit(pl.from_pandas(stored), **ROLES, reference="low")["ate"] == tk.TMLE().fit(t40(), **ROLES)["ate"]
    )


@pytest.mark.parametrize(("control", "treated"), [("placebo", "drug"), (1, 2), (2, 1), (-1, 1)])
def test_other_levels_need_a_reference(control, treated):
    data = recoded("a", control, treated)(t40())
    assert_ate(saturated().fit(data, **ROLES, reference=control), 0.3, 0.174189)
    with pytest.raises(tk.DataError, match="reference=") as error:
        saturated().fit(data, **ROLES)
    assert repr(control) in str(error.value)
    assert repr(treated) in str(error.value)


def test_a_text_outcome_needs_its_event():
    data = recoded("y", "alive", "dead")(t40())
    assert_ate(saturated().fit(data, **ROLES, event="dead"), 0.3, 0.174189)
    with pytest.raises(tk.DataError, match="event="):
        saturated().fit(data, **ROLES)


def test_an_outcome_coded_one_and_two_has_no_risk_ratio_without_its_event():
    data = t40().assign(y=lambda d: d.y + 1)
    assert saturated().fit(data, **ROLES, estimands=["rr"], event=2)["rr"].estimate == pytest.approx(2)
    with pytest.raises(tk.DataError, match="not a risk ratio"):
        saturated().fit(data, **ROLES, estimands=["rr"])


def test_three_arms():
    third = t40().query("a == 1").assign(a=2, y=lambda d: 1 - d.y)
    data = pd.concat([t40(), third])
    result = glms(outcome_learner=CellMeans()).fit(data, **ROLES, estimands=["ate", "att"])
    share = data.w.mean()
    assert result["ate[1 vs 0]"].estimate == pytest.approx(0.2 * (1 - share) + 0.4 * share)
    assert result["ate[2 vs 0]"].estimate == pytest.approx(0.4 * (1 - share) - 0.2 * share)
    assert result["att[2 vs 0]"].estimate == pytest.approx(0.4 * 0.25 - 0.2 * 0.75)
