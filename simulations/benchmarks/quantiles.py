"""Five quantile effects against DoubleMLQTE in one run, and how their time and memory grow with the rows."""

import sys

from measure import Call, Figures, duration, measure, print_growth, print_header, print_row, verdict

PROBABILITIES = [0.1, 0.25, 0.5, 0.75, 0.9]
JOBS = {"five quantiles": "skewed_costs", "a median time": "halved_survival"}
LEAST_SPEEDUP = 20


def workload(job: str, rows: int) -> Call:
    import tmlekit as tk
    import tmlekit_simulations as sim

    scenario = sim.get_scenario(JOBS[job])
    data, wanted = scenario.draw(rows), tk.Quantiles(PROBABILITIES) if job == "five quantiles" else "median"

    def call() -> Figures:
        tk.TMLE(n_jobs=1, progress=False).fit(data, **scenario.roles | {"estimands": {"q": wanted}}).to_frame()
        return {}

    return call


def double_ml(data, covariates, probabilities, outcome="y", treatment="a"):  # type: ignore[no-untyped-def]
    """DoubleMLQTE with its five folds and LightGBM's defaults, fitted."""
    from doubleml import DoubleMLData, DoubleMLQTE
    from lightgbm import LGBMClassifier

    learners = (LGBMClassifier(n_jobs=1, verbose=-1) for _ in range(2))
    return DoubleMLQTE(DoubleMLData(data, outcome, treatment, covariates), *learners, quantiles=probabilities).fit()


def theirs(rows: int) -> Figures:
    import time

    import doubleml  # noqa: F401
    import lightgbm  # noqa: F401

    import tmlekit_simulations as sim

    scenario = sim.get_scenario("skewed_costs")
    data, start = scenario.draw(rows), time.process_time()
    double_ml(data, list(scenario.roles["covariates"]), PROBABILITIES)
    return {"cpu": time.process_time() - start}


if __name__ == "__main__":
    rows = 500 if "--quick" in sys.argv else 5000
    own = measure("quantiles.workload", job="five quantiles", rows=rows)["cpu"]
    peer = measure("quantiles.theirs", once=True, rows=rows)["cpu"]
    print_header("Five quantiles", "tmlekit", "DoubleMLQTE", "Ratio", f"At least {LEAST_SPEEDUP}x")
    print_row(
        [f"{rows:,} rows", duration(own), duration(peer), f"{peer / own:.0f}x", verdict(peer >= LEAST_SPEEDUP * own)]
    )
    print_growth("quantiles.workload", JOBS, __doc__)
