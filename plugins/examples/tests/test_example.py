import numpy as np
import pytest
from click.testing import CliRunner

import tmlekit as tk
import tmlekit_simulations as sim
from tmlekit import testing


@pytest.mark.parametrize("case", testing.cases_of("tmlekit-example"), ids=str)
def test_conformance(case):
    case()


def test_the_components_work_together_and_are_recorded():
    scenario = sim.get_scenario("threshold")
    estimator = tk.TMLE(
        outcome_learner="probit_glm", propensity_learner="probit_glm", link="probit", variance="grouped_jackknife"
    )
    result = estimator.fit(scenario.draw(2000), **scenario.roles)
    assert abs(result["ate"].estimate - scenario.truth["ate"]) < 3 * result["ate"].std_error
    own = {name: version for name, version in result.plugins.items() if not name.startswith("tmlekit:")}
    assert own == {f"tmlekit-example:{name}": "0.1.0" for name in ("probit_glm", "probit", "grouped_jackknife")}


def test_the_probit_link_solves_the_targeting_score():
    y, initial, clever = np.array([0.0, 1, 1, 0, 1]), np.array([0.1, 0.3, 0.9, 0.5, 0.2]), np.array([1.0, 4, 2, 1, 3])
    step = tk.fluctuate(y, initial, clever, link="probit")
    assert clever @ (y - step.predictions) == pytest.approx(0, abs=1e-9)


def test_sample_size():
    arguments = ["--effect", "0.5", "--std-error", "0.2", "--rows", "100"]
    # (1.960 + 0.842)^2 x 100 x (0.2 / 0.5)^2 = 125.6
    assert CliRunner().invoke(tk.resolve("command", "sample-size"), arguments).output == "126\n"
