"""Survey strata and Rubin's rules, against the values that reference/survey.R prints."""

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
from tables import REFERENCE, ROLES, confounded, glms

CRUDE = {"outcome": "y", "treatment": "a", "covariates": []}
DESIGN = {**CRUDE, "weights": "weight", "strata": "stratum"}


@pytest.fixture(scope="module")
def survey():
    return pd.read_csv(REFERENCE / "survey.csv")


def figures(result):
    mean, effect = result["mean[1]"], result["ate"]
    return mean.estimate, mean.std_error, effect.estimate, effect.std_error, effect.degrees_of_freedom


@pytest.mark.parametrize(
    ("cluster", "expected"),
    [
        ("psu", (6.52713994106, 0.258838133391, 2.77877521936, 0.326370844372, 10)),
        (None, (6.52713994106, 0.228396074551, 2.77877521936, 0.349359969989, 153)),
    ],
)
def test_strata_match_the_survey_package(survey, cluster, expected):
    assert figures(glms().fit(survey, **DESIGN, cluster=cluster)) == pytest.approx(expected, rel=1e-6)


def test_a_stratum_with_one_cluster_is_measured_from_the_overall_mean(survey):
    lone = survey[(survey.stratum != 1) | (survey.psu == 1)]
    with pytest.warns(tk.TmlekitWarning, match="In 1 of the strata of 'stratum' there is only one cluster"):
        result = glms().fit(lone, **DESIGN, cluster="psu")
    assert figures(result) == pytest.approx((6.58753434232, 0.286443078257, 2.77911171539, 0.331085417587, 9), rel=1e-6)
    with pytest.raises(tk.DataError, match="one cluster cannot be resampled"):
        result.retarget(variance="targeted_bootstrap")


def test_strata_that_all_have_one_cluster_are_refused(survey):
    with pytest.raises(tk.DataError, match="Every stratum of 'stratum' has one cluster"):
        glms().fit(survey.assign(psu=survey.stratum), **DESIGN, cluster="psu")


@pytest.mark.parametrize("variance", ["finite_sample", "robust", "targeted_bootstrap", "bootstrap"])
def test_every_variance_honours_strata(variance):
    # Strata explain nearly all of the outcome, so the mean of 400 treated rows has a standard error of 1 / 20.
    rows = np.arange(800)
    data = {"s": rows // 80, "psu": rows // 8 % 10, "a": rows % 2}
    data["y"] = 5 * data["s"] + np.random.default_rng(0).normal(size=800)
    result = glms(variance=variance).fit(data, **{**CRUDE, "covariates": ["s"]}, cluster="psu", strata="s")
    assert result["mean[1]"].std_error == pytest.approx(0.05, rel=0.25)
    assert result["mean[1]"].degrees_of_freedom == pytest.approx(90, abs=2)


class FromColumn:
    supports = tk.Supports(extra_columns=("known",))

    def estimate(self, task):
        return tk.Uncertainty(np.eye(len(task.estimates)) * task.extra("known").mean())


def test_a_variance_that_does_not_declare_strata_refuses_them(survey):
    with pytest.raises(tk.OptionError, match="FromColumn does not honour strata"):
        glms(variance=FromColumn()).fit(survey.assign(known=1), **DESIGN)


def test_a_variance_can_ask_for_columns():
    data = confounded(100).assign(known=9.0)
    assert glms(variance=FromColumn()).fit(data, **ROLES)["ate"].std_error == 3
    with pytest.raises(tk.DataError, match="needs the column 'known'"):
        glms().fit(data, **ROLES).retarget(variance=FromColumn())


def imputed(survey, **roles):
    position = np.arange(1, len(survey) + 1)
    return [glms().fit(survey.assign(y=survey.y + 2 * (position % 5 == k)), **CRUDE, **roles) for k in range(5)]


@pytest.mark.filterwarnings("ignore:There are only 6 clusters")
@pytest.mark.parametrize(
    ("cluster", "expected"),
    [
        (None, (2.54391159605, 0.380924754558, 322.916266504, 0.116750967864)),
        ("stratum", (2.54391159605, 0.413048052348, 3.3694036269, 0.378937159568)),
    ],
)
def test_pooling_matches_mice(survey, cluster, expected):
    pooled = tk.pool(imputed(survey, cluster=cluster))
    effect, missing = pooled["ate"], pooled.to_frame().loc["ate", "missing_information"]
    assert (effect.estimate, effect.std_error, effect.degrees_of_freedom, missing) == pytest.approx(expected, rel=1e-6)


def test_a_pooled_result_can_be_retargeted_saved_and_reported(survey, tmp_path):
    each = imputed(survey)
    pooled = tk.pool(each)
    pooled.save(tmp_path / "pooled.tmle")
    again = tk.load(tmp_path / "pooled.tmle").retarget(method="aipw", confidence_level=0.9)
    apart = tk.pool([one.retarget(method="aipw", confidence_level=0.9) for one in each])
    pd.testing.assert_frame_equal(again.to_frame(means=True), apart.to_frame(means=True))
    assert again.diagnostics.for_repeat(4).influence.equals(apart.diagnostics.for_repeat(4).influence)
    pooled.report(tmp_path / "report.html")
    assert "5 imputations" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_only_the_same_analysis_is_pooled(survey):
    first, second = imputed(survey)[:2]
    with pytest.raises(tk.OptionError, match="at least two"):
        tk.pool([first])
    with pytest.raises(tk.OptionError, match="result 2 differs from the first in its settings"):
        tk.pool([first, second.retarget(link="identity")])
    with pytest.raises(tk.OptionError, match="already pooled"):
        tk.pool([tk.pool([first, second]), first])
