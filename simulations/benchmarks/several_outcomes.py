"""The CPU time of five outcomes in one call, over that of five fits. Both use the defaults, with their checks."""

import argparse

from measure import Call, Figures, measure, print_header, print_row, verdict

GOAL = 0.7


def workload(rows: int, together: bool) -> Call:
    import tmlekit as tk
    import tmlekit_simulations as sim

    scenario = sim.get_scenario({"name": "many_outcomes", "count": 5, "effect": 0.5})
    data, roles, estimator = scenario.draw(rows), dict(scenario.roles), tk.TMLE(n_jobs=1, progress=False)
    outcomes = roles.pop("outcomes")

    def call() -> Figures:
        if together:
            estimator.fit(data, outcomes=outcomes, **roles)
        else:
            for outcome in outcomes:
                estimator.fit(data, outcome=outcome, **roles)
        return {}

    return call


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="One tiny table.")
    print_header("Rows", "One call over five fits", f"At most {GOAL}")
    for rows in (300,) if parser.parse_args().quick else (500, 5000, 50_000):
        one, five = (measure("several_outcomes.workload", rows=rows, together=way)["cpu"] for way in (True, False))
        print_row([f"{rows:,}", f"{one / five:.2f}", verdict(one <= GOAL * five)])
