"""Non-inferiority and equivalence."""

import numpy as np
import pytest
from scipy import stats

import tmlekit as tk

ROLES = {"outcome": "y", "treatment": "a", "covariates": []}
SCORES = {"a": np.repeat([0, 1], 100), "y": np.random.default_rng(0).normal(size=200)}
EVENTS = {"a": np.repeat([0, 1], 200), "y": np.r_[np.arange(200) < 8, np.arange(200) < 6] * 1}


def test_the_p_values_are_welchs():
    test = tk.TMLE().fit(SCORES, **ROLES).margins(lower=-0.4, upper=0.3)
    control, treated = SCORES["y"].reshape(2, -1)
    above = stats.ttest_ind(treated + 0.4, control, equal_var=False, alternative="greater").pvalue
    below = stats.ttest_ind(treated - 0.3, control, equal_var=False, alternative="less").pvalue
    assert (test.p_lower, test.p_upper) == pytest.approx((above, below), rel=0.05)
    assert test.p_value == max(test.p_lower, test.p_upper) and str(test).startswith("Equivalence")


@pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")
@pytest.mark.parametrize("label", ["ate", "rr"])
def test_a_margin_at_the_end_of_the_interval_has_the_p_value_of_its_tail(label):
    result = tk.TMLE().fit(EVENTS, **ROLES, estimands=[label])
    test = result.margins(lower=result[label].ci[0], upper=result[label].ci[1])
    assert (test.p_lower, test.p_upper) == pytest.approx((0.025, 0.025))


def test_margins_of_the_design_are_in_the_summary_and_the_saved_file(tmp_path):
    result = tk.TMLE().fit(SCORES, **ROLES, design=tk.Margins(lower=-1))
    result.save(tmp_path / "result.tmle")
    assert "Non-inferiority is shown" in str(result)
    assert tk.load(tmp_path / "result.tmle").margins() == result.margins(lower=-1)


@pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")
@pytest.mark.parametrize(
    ("margins", "message"),
    [
        ({"lower": 0.1}, "bad side of no effect"),
        ({"upper": 10}, "ten percentage points"),
        ({"lower": -0.2, "estimand": "rr"}, "above 0"),
        ({"lower": -0.2, "estimand": "att"}, "no estimand"),
        ({}, "Give a `lower`"),
    ],
)
def test_refusals(margins, message):
    with pytest.raises(tk.TmlekitError, match=message):
        tk.TMLE().fit(EVENTS, **ROLES, estimands=["ate", "rr"], design=tk.Margins(**margins))


@pytest.mark.needs("several_outcomes")
def test_each_of_several_outcomes_has_its_own_margins():
    roles = {name: value for name, value in ROLES.items() if name != "outcome"}
    result = tk.TMLE().fit(SCORES | {"z": -SCORES["y"]}, outcomes=["y", "z"], **roles)
    assert result.results["z"].margins(upper=0.4).p_upper == pytest.approx(
        result.results["y"].margins(lower=-0.4).p_lower
    )
    with pytest.raises(AttributeError, match=r"result.results\[label\].margins"):
        result.margins(lower=-0.4)
