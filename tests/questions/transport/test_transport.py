"""Transport, against standardisation by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import tmlekit as tk

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")
GLM = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1, variance="influence")
SATURATED = GLM.replace(outcome_learner={"name": "glm", "formula": "a * group"})


def people(size, shift, seed):
    rng = np.random.default_rng(seed)
    group = np.where(rng.random(size) < expit(shift), "old", "young")
    w = rng.normal(shift, 1, size)
    return pd.DataFrame({"group": group, "w": w, "v": w + rng.normal(size=size), "weight": rng.uniform(1, 3, size)})


@pytest.fixture
def study():
    table, rng = people(800, 0, 1), np.random.default_rng(2)
    a = rng.binomial(1, np.where(table["group"] == "old", 0.6, 0.4))
    return table.assign(a=a, y=table["w"] + a * (1 + 2 * (table["group"] == "old")) + rng.normal(size=800))


@pytest.fixture
def target():
    return people(300, 0.7, 3)


def fit(study, design, estimator=GLM, **options):
    return estimator.fit(
        study, **{"outcome": "y", "covariates": ["group", "w"], **options}, treatment="a", design=design
    )


@pytest.mark.parametrize("weights", [None, "weight"])
def test_it_is_standardisation_with_the_error_of_both_tables(study, target, weights):
    found = fit(study, tk.Transport(target, weights=weights), SATURATED, covariates=["group"])["ate"]
    cells = study.groupby(["group", "a"])["y"]
    effects = cells.mean().xs(1, level="a") - cells.mean().xs(0, level="a")
    counts = target["weight"] if weights else pd.Series(1.0, target.index)
    shares = counts.groupby(target["group"]).sum() / counts.sum()
    of_study = shares**2 @ (cells.var(ddof=0) / cells.size()).groupby("group").sum()
    of_target = ((counts / counts.sum() * (target["group"].map(effects) - shares @ effects)) ** 2).sum()
    assert found.estimate == pytest.approx(shares @ effects, rel=1e-4)
    assert found.std_error == pytest.approx((of_study + of_target) ** 0.5, rel=0.005)


def test_right_weights_mend_a_wrong_outcome_model(study, target):
    right = fit(study, tk.Transport(target), SATURATED, covariates=["group"])["ate"].estimate
    for options in ({}, {"method": "aipw"}):
        wrong = GLM.replace(outcome_learner="mean", **options)
        assert fit(study, tk.Transport(target), wrong, covariates=["group"])["ate"].estimate == pytest.approx(
            right, 1e-4
        )


def test_resamples_count_the_target_too(study, target):
    result = fit(study, tk.Transport(target.head(15)), SATURATED, covariates=["group"])
    resampled = result.retarget(variance={"name": "targeted_bootstrap", "draws": 200})
    assert resampled["ate"].std_error == pytest.approx(result["ate"].std_error, rel=0.15)


def test_copies_of_the_targets_rows_add_nothing_once_they_are_clusters(study, target):
    copied = pd.concat([target.assign(id=target.index)] * 2)
    once, twice = fit(study, tk.Transport(target))["ate"], fit(study, tk.Transport(copied, cluster="id"))["ate"]
    assert twice.std_error == pytest.approx(once.std_error, rel=0.02)


def test_columns_may_be_typed_differently(study, target, tmp_path):
    expected = fit(study, tk.Transport(target))["ate"].estimate
    retyped = target.assign(group=target["group"].str.title().astype("category"), w=target["w"].astype(str))
    retyped.to_csv(tmp_path / "target.csv", index=False)
    for given in (retyped, tmp_path / "target.csv"):
        assert fit(study, tk.Transport(given))["ate"].estimate == pytest.approx(expected)


def test_the_targets_gaps_are_filled_from_the_target(study):
    far = people(2000, 1.0, 4)
    blank = far.assign(w=far["w"].mask((far["v"] > 1) & (far.index % 3 > 0)))
    whole, imputed = (fit(study, tk.Transport(own), covariates=["w", "v"], estimands="mean") for own in (far, blank))
    assert abs(blank["w"].mean() - far["w"].mean()) > 0.2
    assert imputed["mean[0]"].estimate == pytest.approx(whole["mean[0]"].estimate, abs=0.07)


def test_a_time_to_an_event_without_losses_is_a_binary_outcome(study, target):
    timed = study.assign(y=(study["y"] > 1).astype(int), time=np.where(study["y"] > 1, 1.0, 3.0))
    binary = fit(timed, tk.Transport(target))["ate"]
    result = fit(timed, tk.Transport(target), outcome=tk.TimeToEvent("time", "y", [2]))
    assert result["ate"].estimate == pytest.approx(binary.estimate, abs=binary.std_error / 2)
    assert f"{timed['y'].sum()} rows had the event" in repr(result)


def test_people_unlike_the_study_are_warned_of(study, target):
    assert not fit(study, tk.Transport(people(300, 0.3, 3))).warnings
    result = fit(study, tk.Transport(target.assign(w=target["w"] + 2)))
    assert any("unlike anybody in the study" in text and "range of w" in text for text in result.warnings)


def test_nothing_shared_holds_the_target(study, target, tmp_path):
    design = tk.Transport(target.assign(secret="Rumpelstiltskin"))
    result = fit(study, design)
    result.save(tmp_path / "saved.tmle")
    loaded = tk.load(tmp_path / "saved.tmle")
    assert loaded.retarget()["ate"].std_error == pytest.approx(result["ate"].std_error)
    loaded.report(tmp_path / "report.html")
    shared = f"{(tmp_path / 'report.html').read_text()}{result.settings}{tk.describe(design)}{design!r}"
    assert "for the target population (300 rows)" in shared
    assert "Rumpelstiltskin" not in shared


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.drop(columns="w"), {}, "In the target.*no column 'w'"),
        (lambda t: t.assign(group="child"), {}, "'child', which only the target has"),
        (lambda t: t.assign(w=t["group"]), {}, "numbers in the study, but text in the target"),
        (lambda t: t.assign(w=np.nan), {}, "blank in every row of the target"),
        (lambda t: t, {"estimands": "att"}, "no effect among the treated"),
        (lambda t: t, {"estimands": {"now": tk.Natural()}}, "how treatment is given in practice"),
        (lambda t: t, {"estimator": GLM.replace(method="ipw")}, "needs the method"),
        (lambda t: t, {"mediators": ["v"]}, "no mediators"),
    ],
)
def test_what_cannot_be_answered_is_refused(study, target, change, options, message):
    with pytest.raises(tk.TmlekitError, match=message):
        fit(study, tk.Transport(change(target)), **options)


@pytest.mark.parametrize("order", [1, -1])
def test_a_trial_is_transported(study, target, order):
    trial = study.assign(a=study.index % 2, centre=study.index // 200)
    trial["y"] += (trial["a"] - study["a"]) * (1 + 2 * (trial["group"] == "old"))
    found = fit(trial, [tk.Trial(), tk.Transport(target)][::order], tk.TMLE())["ate"]
    assert abs(found.estimate - (1 + 2 * expit(0.7))) < 2 * found.std_error < 0.3
    with pytest.raises(tk.OptionError, match="'centre', which is unknown in the target"):
        fit(trial, [tk.Trial(strata=["centre"]), tk.Transport(target)][::order], tk.TMLE())
