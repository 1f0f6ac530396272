"""How the time and memory of mediation and of a marginal structural model grow with the rows."""

from measure import Call, Figures, print_growth

JOBS = {"two mediators": "mediation", "a model of four policies at three horizons": "months_of_treatment"}


def workload(job: str, rows: int) -> Call:
    import tmlekit as tk
    import tmlekit_simulations as sim

    scenario = sim.get_scenario(JOBS[job])
    data = scenario.draw(rows)

    def call() -> Figures:
        tk.TMLE(n_jobs=1, progress=False).fit(data, **scenario.roles)
        return {}

    return call


if __name__ == "__main__":
    print_growth("paths.workload", JOBS, __doc__)
