"""Methods, sensitivity analyses and diagnostics under sampling weights, against formulas and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from tables import ROLES, confounded, glms, saturated, t40

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")

WEIGHTED = ROLES | {"weights": "weight"}


@pytest.fixture
def data():
    table = pd.concat([t40()] * 3, ignore_index=True)
    weight = np.random.default_rng(0).uniform(1, 2, len(table)) + 2 * table.y + table.w * table.a
    return table.assign(weight=weight / weight.mean())


def cell_mean(data, values, *cells):
    keys, weight = [data[name] for name in cells], data.weight * values.notna()
    return (weight * values).groupby(keys).transform("sum") / weight.groupby(keys).transform("sum")


def test_ipw_and_aipw_with_a_wrong_outcome_model_and_a_bound(data):
    # The bound leaves the weights' mean short of 1, and the constant outcome model leaves AIPW much to correct.
    clever = data.a / cell_mean(data, data.a, "w").clip(lower=0.5)
    result = saturated(outcome_learner="mean", propensity_bound=0.5).fit(data, **WEIGHTED, estimands=["mean"])

    value = np.average(data.y, weights=data.weight * clever)
    influence = data.weight * clever * (data.y - value) / (data.weight * clever).mean()
    ipw = result.retarget(method="ipw")["mean[1]"]
    assert (ipw.estimate, ipw.std_error) == pytest.approx((value, influence.sem()))

    constant = np.average(data.y, weights=data.weight)
    terms = constant + clever * (data.y - constant)
    value = np.average(terms, weights=data.weight)
    aipw = result.retarget(method="aipw")["mean[1]"]
    assert (aipw.estimate, aipw.std_error) == pytest.approx((value, (data.weight * (terms - value)).sem()))


def test_the_rule_of_three_counts_the_effective_size(data):
    result = glms(variance="finite_sample").fit(data.assign(y=data.y * (1 - data.a)), **WEIGHTED | {"covariates": []})
    treated = data.weight[data.a == 1]
    assert 1.96 * result["mean[1]"].std_error == pytest.approx(3 * (treated**2).sum() / treated.sum() ** 2)


def test_an_e_value_is_standardised_by_the_weighted_spread(data):
    result = saturated().fit(data, **WEIGHTED, outcome_kind="continuous")
    share = np.average(data.y, weights=data.weight)
    variance = share * (1 - share) / (1 - (data.weight**2).sum() / len(data) ** 2)
    assert result.sensitivity.e_value().risk_ratio == pytest.approx(
        np.exp(0.91 * result["ate"].estimate / variance**0.5)
    )


def test_omitted_variable_bounds_with_missing_outcomes(data):
    data["y"] = data.y.mask(data.index % 7 == 0)
    observed = 1.0 * data.y.notna()
    treated = cell_mean(data, data.a, "w")
    alpha = observed / treated.where(data.a == 1, 1 - treated) / cell_mean(data, observed, "w", "a")
    residuals = (data.y - cell_mean(data, data.y, "w", "a")).fillna(0)
    scale = np.sqrt(np.average(residuals**2, weights=data.weight) * np.average(alpha**2, weights=data.weight))
    result = saturated().fit(data, **WEIGHTED)
    bounds = result.sensitivity.bounds(cf_y=0.04, cf_d=0.5)
    assert bounds.upper - result["ate"].estimate == pytest.approx(0.2 * scale)


def test_diagnostics_of_the_weights_and_of_the_propensity_model(data):
    diagnostics, chance = saturated().fit(data, **WEIGHTED).diagnostics, cell_mean(data, data.a, "w")
    weights = data.weight * data.a / chance
    size = diagnostics.weights.set_index("mean").effective_size["mean[1]"]
    assert size == pytest.approx(weights.sum() ** 2 / (weights**2).sum())

    risks = diagnostics.risks.set_index("model").loc["treatment"]
    constant = np.full(len(data), np.average(data.a, weights=data.weight))
    assert risks.auc == pytest.approx(roc_auc_score(data.a, chance, sample_weight=data.weight))
    assert risks.risk_of_mean == pytest.approx(log_loss(data.a, constant, sample_weight=data.weight))

    squares = ((data.weight * (data.a - chance)) ** 2).groupby(data.w).sum()
    std_errors = diagnostics.calibration.query("model == 'treatment'").std_error
    assert std_errors.tolist() == pytest.approx((squares**0.5 / data.weight.groupby(data.w).sum()).tolist())


def test_the_bootstrap_of_two_clusters_in_each_stratum_agrees_with_linearisation():
    data = confounded(400).assign(stratum=lambda d: d.index % 20, cluster=lambda d: d.index // 200)
    result = glms().fit(data, **ROLES, strata="stratum", cluster="cluster")
    resampled = result.retarget(variance={"name": "targeted_bootstrap", "draws": 300})
    # Drawing two clusters from each stratum, in place of one, would give 0.71. The Monte Carlo error is 0.04.
    assert resampled["ate"].std_error / result["ate"].std_error == pytest.approx(1, abs=0.13)
