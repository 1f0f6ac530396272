"""The effect among compliers."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import tmlekit as tk
from tables import REFERENCE, glms
from tests.cli.conftest import Program

ROLES = {"outcome": "y", "treatment": "z", "covariates": ["w"], "estimands": {"effect": tk.Compliers("took")}}
SHARE = "took: complier share[1]"


def draw(rows=400, strength=2.0):
    """The effect of taking the treatment is 1 for everybody."""
    rng = np.random.default_rng(0)
    w, hidden = rng.normal(size=(2, rows))
    z = (rng.random(rows) < expit(0.8 * w)).astype(int)
    took = (hidden + w + strength * z > 1).astype(int)
    return pd.DataFrame({"w": w, "z": z, "took": took, "y": w + hidden + took + rng.normal(size=rows)})


def test_it_matches_ivreg():
    expected = json.loads((REFERENCE / "designs.json").read_text())["compliers"]
    trial = pd.read_csv(REFERENCE / "trial.csv").query("arm in ['high', 'control']")
    roles = ROLES | {"outcome": "score", "treatment": "arm", "covariates": [], "reference": "control"}
    for estimator in (glms(), tk.TMLE()):
        found = estimator.fit(trial, **roles)["effect"]
        assert found.estimate == pytest.approx(expected["estimate"], abs=1e-6)
        assert found.std_error == pytest.approx(expected["std_error"], rel=0.02)


def test_each_end_is_an_effect_whose_removal_leaves_the_instrument_just_significant():
    data, roles = draw(), ROLES | {"covariates": []}
    for end in glms().fit(data, **roles)["effect"].ci:
        without = glms().fit(data.assign(y=data.y - end * data.took), **roles | {"estimands": "ate"})
        assert without["ate"].p_value == pytest.approx(0.05)


@pytest.mark.parametrize("estimator", [tk.TMLE(), glms()])
@pytest.mark.parametrize("constant_arm", [0, 1])
def test_one_sided_non_adherence_raises_no_warning(estimator, constant_arm):
    data = draw()
    result = estimator.fit(data.assign(took=data.took.mask(data.z == constant_arm, constant_arm)), **ROLES)
    assert not result.warnings
    assert 0.5 < result[SHARE].estimate < 0.9


def test_with_full_adherence_it_is_the_average_effect():
    data = draw()
    result = glms().fit(data.assign(took=data.z), **ROLES | {"estimands": {"ate": "ate", **ROLES["estimands"]}})
    assert result["effect"].ci == pytest.approx(result["ate"].ci)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_every_view_shows_an_unbounded_interval(tmp_path, monkeypatch):
    data = draw(strength=0)
    data["w"] = data.w.mask(data.index % 20 == 0)
    with pytest.warns(tk.TmlekitWarning, match="instrument is weak"):
        result = glms(folds=2, repeats=2, imputations=2).fit(data, **ROLES)
    assert result["effect"].ci == (-np.inf, np.inf)
    assert result.to_frame(means=True, simultaneous=True).loc["effect", "ci_upper"] == np.inf
    assert "-inf to inf" in str(result)
    (arrow,) = result.plot_forest().texts
    assert (arrow.xy[0], arrow.xyann[0]) == (1, 0)  # from edge to edge
    result.save(tmp_path / "saved.tmle")
    assert str(tk.load(tmp_path / "saved.tmle")) == str(result)
    result.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "monotonicity" in page
    assert "hold all confounders" not in page
    monkeypatch.chdir(tmp_path)
    printed = Program(tmp_path).json(data, "--outcome y --treatment z --covariates w --took took")
    assert printed["estimates"]["compliers"]["ci"] == [None, None]


def test_gaps_in_take_up_that_depend_on_the_covariates_do_no_harm():
    data = draw(4000)
    gaps = np.random.default_rng(1).random(len(data)) < expit(data.w - 1)
    whole, found = glms().fit(data, **ROLES), glms().fit(data.assign(took=data.took.mask(gaps)), **ROLES)
    assert not found.warnings
    assert abs(found[SHARE].estimate - whole[SHARE].estimate) < 2 * found[SHARE].std_error


def test_outcomes_that_non_adherers_lack_are_noticed_and_can_be_allowed_for():
    data = draw(4000)
    data["y"] = data.y.mask((np.random.default_rng(1).random(len(data)) < 0.7) & (data.took != data.z))
    with pytest.warns(tk.TmlekitWarning, match="Who lacks 'y' depends on 'took'"):
        assert glms().fit(data, **ROLES)["effect"].ci[0] > 1
    low, high = glms().fit(data, **ROLES, mediators=["took"])["effect"].ci
    assert low < 1 < high


@pytest.mark.parametrize("effect", [tk.Compliers("took"), {"name": "compliers", "took": "took"}])
def test_the_imputer_is_told_who_took_the_treatment(effect):
    data = draw(4000)
    data["y"] = np.random.default_rng(2).normal(size=len(data))  # so only take-up tells of the confounder
    roles = ROLES | {"estimands": {"effect": effect}}
    whole = glms().fit(data, **roles)[SHARE]
    found = glms(imputations=3, compare_assumptions=False).fit(data.assign(w=data.w.mask(data.index % 2 == 0)), **roles)
    assert abs(found[SHARE].estimate - whole.estimate) < 2 * found[SHARE].std_error


@pytest.mark.parametrize(
    ("change", "roles", "message"),
    [
        (lambda rows: rows.took * 2, {}, "other than 0 or 1"),
        (lambda rows: rows.took.map({0: "a", 1: "b"}), {}, "Code it as 1"),
        (lambda rows: 0, {}, "no compliers"),
        (lambda rows: rows.took.mask(rows.z == 0), {}, "blank in every row of the arm 0"),
        (lambda rows: rows.took, {"covariates": ["w", "took"]}, "cannot also be a covariate"),
        (lambda rows: rows.took, {"estimands": "late"}, r"use tk\.Compliers"),
        (lambda rows: rows.took, {"estimands": "CACE"}, r"use tk\.Compliers"),
    ],
)
def test_refusals(change, roles, message):
    with pytest.raises(tk.TmlekitError, match=message):
        glms().fit(draw().assign(took=change), **ROLES | roles)
