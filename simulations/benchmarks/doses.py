"""How the time and memory of dose-response curves, shifts and balancing weights grow with the rows."""

import argparse
from typing import Any

import numpy as np
from measure import Call, Figures, duration, measure, megabytes, print_header, print_row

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Two tiny tables.")
    sizes = (300, 3000) if parser.parse_args().quick else (50_000, 500_000)
    print_header("Default learners", *(f"{rows:,} rows" for rows in sizes), "Growth in time")
    for job in JOBS:
        small, large = (measure("doses.workload", job=job, rows=rows) for rows in sizes)
        cells = [f"{duration(figures['cpu'])}, {megabytes(figures['added'])}" for figures in (small, large)]
        print_row([job, *cells, f"{large['cpu'] / small['cpu']:.1f}x"])


if __name__ == "__main__":
    main()
