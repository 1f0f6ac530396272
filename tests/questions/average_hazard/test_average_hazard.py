"""The ratio of average hazards, against events over person-time."""

import numpy as np
import pandas as pd
import pytest

import tmlekit as tk
from tests.tables import glms

ASKED = {"treatment": "a", "estimands": "average_hazard_ratio"}


def cohort(size):
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=size)
    return pd.DataFrame({"a": a, "w": rng.normal(size=size), "time": rng.exponential(1 + a), "status": 1})


def test_without_losses_it_is_a_ratio_of_events_per_person_time():
    data = cohort(400)
    result = tk.TMLE().fit(data, outcome=tk.TimeToEvent("time", "status", [0.5, 2]), covariates=[], **ASKED)
    for horizon in (0.5, 2):
        rates = (data.time <= horizon).groupby(data.a).sum() / data.time.clip(upper=horizon).groupby(data.a).sum()
        assert result.curve("average_hazard_ratio")["estimate"][horizon] == pytest.approx(rates[1] / rates[0])
        assert result.curve("average_hazard[1]")["estimate"][horizon] == pytest.approx(rates[1])
    assert "the rate of events up to time 2" in " ".join(repr(result).split())


def test_constant_hazards_give_their_ratio_despite_losses():
    data = cohort(3000)
    loss = np.random.default_rng(1).exponential(3 * np.exp(0.3 * data.w))
    data = data.assign(time=np.minimum(data.time, loss), status=(data.time <= loss).astype(int))
    found = tk.TMLE().fit(data, outcome=tk.TimeToEvent("time", "status", [2]), covariates=["w"], **ASKED)
    ratio = found["average_hazard_ratio"]
    assert np.log(ratio.estimate) == pytest.approx(np.log(0.5), abs=3 * ratio.std_error)


def test_in_steps_it_is_events_per_step_at_risk():
    data = cohort(400).assign(step=lambda own: np.ceil(own.time))
    data = data.assign(**{f"y{step}": data.step <= step for step in (1, 2, 3)})
    result = glms().fit(data, outcome=["y1", "y2", "y3"], covariates=[], **ASKED)
    rates = data.y3.groupby(data.a).sum() / data.step.clip(upper=3).groupby(data.a).sum()
    assert result["average_hazard_ratio"].estimate == pytest.approx(rates[1] / rates[0])


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ("time", "needs a list of outcomes"),
        (tk.TimeToEvent("time", "status", [1], competing=2), "With a competing event"),
    ],
)
def test_refusals(outcome, message):
    with pytest.raises(tk.OptionError, match=message):
        glms().fit(cohort(200).assign(status=[0, 1, 1, 2] * 50), outcome=outcome, covariates=[], **ASKED)
