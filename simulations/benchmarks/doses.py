"""How the time and memory of dose-response curves, shifts and balancing weights grow with the rows."""

from typing import Any

import numpy as np
from measure import Call, Figures, print_growth

JOBS = ("dose-response curve", "shift", "ATE with balancing weights")


def workload(job: str, rows: int) -> Call:
    import tmlekit as tk
    import tmlekit_simulations as sim

    scenario = sim.get_scenario("dose_curve")
    data, roles = scenario.draw(rows), dict(scenario.roles)
    options: dict[str, Any] = {}
    if job == "dose-response curve":
        roles["estimands"] = {"curve": tk.DoseResponse()}
    elif job == "shift":
        roles["estimands"] = {"shift": tk.Difference(tk.Shift(add=0.5), tk.Natural())}
    else:
        data["a"], roles["estimands"] = np.where(data["a"] > 0, 1, 0), ["ate"]
        options["propensity_learner"] = "balancing"

    def call() -> Figures:
        tk.TMLE(n_jobs=1, progress=False, **options).fit(data, **roles)
        return {}

    return call


if __name__ == "__main__":
    print_growth("doses.workload", JOBS, __doc__)
