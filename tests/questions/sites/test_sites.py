"""Covariates with many levels are adjusted for, however the folds fall."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import tmlekit as tk

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")

GLM = tk.TMLE(outcome_learner="glm", propensity_learner="glm")
ROLES = {"outcome": "y", "treatment": "a", "covariates": ["x", "site"]}


def multicentre(sizes, seed=0):
    """No effect, and each site's own level drives both treatment and outcome."""
    rng = np.random.default_rng(seed)
    code = np.repeat(np.arange(len(sizes)), sizes)
    u, (x, noise) = rng.standard_normal(len(sizes))[code], rng.standard_normal((2, len(code)))
    a = (rng.random(len(code)) < expit(u + 0.3 * x)).astype(int)
    event = rng.random(len(code)) < expit(1.5 * u + 0.3 * x - 1)
    site = [f"site {number}" for number in code]
    return pd.DataFrame({"code": code, "site": site, "x": x, "a": a, "y": u + x + noise, "event": event})


def within_sites(data):
    """The textbook estimate: least squares with an indicator for each site."""
    design = pd.get_dummies(data[["a", "x", "site"]], dtype=float)
    return np.linalg.lstsq(design, data["y"])[0][0]


@pytest.mark.parametrize(
    ("sizes", "arguments"),
    [
        ([25] * 40, {"cluster": "site"}),
        ([25] * 40, {"fold_column": "site"}),
        ([25] * 40, {"cluster": "hospital"}),
        ([25] * 40, {"cluster": "code", "covariates": ["x", "code"]}),
        ([25] * 40, {"sites": "code", "covariates": ["x", "code"]}),
        ([125] * 8, {"cluster": "code", "covariates": ["x", "code"]}),
        ([300, 200, *[10] * 50], {}),
        ([2] * 500, {}),
    ],
)
def test_sites_are_adjusted_for(sizes, arguments):
    data = multicentre(sizes).assign(hospital=lambda d: d["code"] // 2)
    found = tk.TMLE().fit(data, **ROLES | arguments)["ate"]
    assert found.estimate == pytest.approx(within_sites(data), abs=found.std_error)
    assert found.std_error < 0.13


def test_tiny_sites_with_a_binary_outcome():
    tables = [multicentre(np.random.default_rng(seed).poisson(4, 200) + 1, seed) for seed in range(10)]
    found = [tk.TMLE().fit(table, **ROLES | {"outcome": "event"})["ate"] for table in tables]
    assert abs(np.mean([one.estimate for one in found])) < 0.025
    assert sum(one.ci[0] < 0 < one.ci[1] for one in found) >= 8


def test_in_pairs_the_error_is_that_of_the_discordant_ones():
    data = multicentre([2] * 2500)
    discordant = (data.groupby("site")["a"].sum() == 1).sum()
    result = GLM.fit(data, **ROLES)
    assert result["ate"].std_error == pytest.approx(np.sqrt(2 / discordant), rel=0.1)
    assert f"For {2 * (2500 - discordant):,} rows" in " ".join(str(result).split())


def test_sites_are_adjusted_for_at_every_visit():
    rng, data = np.random.default_rng(0), multicentre([50] * 40)
    level = data.groupby("site")["y"].transform("mean")
    data["a2"] = (rng.random(len(data)) < expit(level)).astype(int)
    found = tk.TMLE().fit(data, **ROLES | {"treatment": ["a", "a2"]}, cluster="site")["ate"]
    assert abs(found.estimate) < 2.5 * found.std_error < 0.35


def test_sites_with_gaps_weights_and_a_saved_result(tmp_path):
    data = multicentre([10] * 100)
    gapped = data.assign(x=data["x"].mask(data.index % 7 == 0), y=data["y"].mask(data.index % 11 == 0))
    result = GLM.fit(gapped.assign(weight=1 + data["code"] % 3), **ROLES, weights="weight")
    assert result["ate"].estimate == pytest.approx(within_sites(data), abs=0.15)
    result.save(tmp_path / "result.tmle")
    assert tk.load(tmp_path / "result.tmle").retarget()["ate"] == result["ate"]


def test_indicators_are_kept_where_they_are_asked_for():
    data = multicentre([25] * 40)
    by_hand = pd.get_dummies(data[["y", "a", "x", "site"]], drop_first=True, dtype=float)
    for estimator, arguments in ((GLM, {"sites": []}), (GLM.replace(folds=1), {})):
        expected = estimator.fit(by_hand, **ROLES | {"covariates": list(by_hand)[2:]})["ate"].estimate
        assert estimator.fit(data, **ROLES, **arguments)["ate"].estimate == pytest.approx(expected)
    named = GLM.replace(outcome_learner={"name": "glm", "formula": "a + x + site"}).fit(data, **ROLES, cluster="site")
    assert named["ate"].estimate == pytest.approx(within_sites(data), abs=0.1)


def test_a_site_that_cannot_be_adjusted_for_is_refused():
    data = multicentre([25] * 40)
    with pytest.raises(tk.DataError, match="same 'site' have the same treatment"):
        GLM.fit(data.assign(a=data["code"] % 2), **ROLES, cluster="site")
    with pytest.raises(tk.DataError, match="lies in one fold"):
        GLM.fit(data, **ROLES, fold_column="site", sites=[])
    with pytest.raises(tk.DataError, match="Each of the 5 levels of 'site' lies in one fold"):
        GLM.fit(multicentre([200] * 5), **ROLES, fold_column="site")
    with pytest.raises(tk.DataError, match="Only a baseline covariate can be a site"):
        GLM.fit(data, **ROLES | {"covariates": ["x"]}, time_varying=[["site"]], cluster="code")
    with pytest.raises(tk.OptionError, match="`sites` lists 'code'"):
        GLM.fit(data, **ROLES, sites="code")
