"""Agreement with R's tmle and ltmle."""

import json

import pandas as pd
import pytest

import tmlekit as tk
from tables import MEANS, REFERENCE, glms, needs_rhc, rhc_analytic, saturated

CASES = json.loads((REFERENCE / "expected.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_reference_case(name):
    case = CASES[name]
    estimator = (saturated if case.get("models") == "saturated" else glms)(**case["estimator"])
    estimands = {label: MEANS.get(label, label) for label in case["expected"]}
    result = estimator.fit(pd.read_csv(REFERENCE / case["file"]), **case["fit"], estimands=estimands)
    for label, expected in case["expected"].items():
        # ltmle sets every past treatment when it predicts, which matters only if the models are not saturated.
        close = {"abs": 0.01 * expected["std_error"]} if case.get("models") == "main terms" else {"rel": 1e-6}
        assert result[label].estimate == pytest.approx(expected["estimate"], **close)
        assert result[label].std_error == pytest.approx(expected["std_error"], **close)


@needs_rhc
def test_rhc_with_glms():
    data, roles = rhc_analytic()
    result = glms(fluctuation="covariate", prediction_clip=5e-4, propensity_bound=0.007629028).fit(data, **roles)
    assert result["ate"].estimate == pytest.approx(3.027233852, rel=1e-5)
    assert result["ate"].ci == pytest.approx((1.231740, 4.822728), rel=1e-5)
    assert result.retarget(fluctuation="weighted")["ate"].estimate == pytest.approx(2.9847, abs=5e-5)
    assert result.retarget(fluctuation="single")["ate"].estimate == pytest.approx(2.9865, abs=5e-5)


@needs_rhc
def test_rhc_with_defaults():
    data, roles = rhc_analytic()
    ate = tk.TMLE().fit(data, **roles)["ate"]
    assert 2.3 < ate.estimate < 3.4
    assert 0.7 < ate.std_error < 1.05
