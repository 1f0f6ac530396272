"""How the time and memory of mediation and of a marginal structural model grow with the rows."""

import argparse

from measure import Call, Figures, duration, measure, megabytes, print_header, print_row

JOBS = {"mediation": "two mediators", "months_of_treatment": "a model of four policies at three horizons"}


def workload(name: str, rows: int) -> Call:
    import tmlekit as tk
    import tmlekit_simulations as sim

    scenario = sim.get_scenario(name)
    data = scenario.draw(rows)

    def call() -> Figures:
        tk.TMLE(n_jobs=1, progress=False).fit(data, **scenario.roles)
        return {}

    return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Two tiny tables.")
    sizes = (300, 3000) if parser.parse_args().quick else (50_000, 500_000)
    print_header("Default learners", *(f"{rows:,} rows" for rows in sizes), "Growth in time")
    for name, label in JOBS.items():
        small, large = (measure("paths.workload", name=name, rows=rows) for rows in sizes)
        cells = [f"{duration(figures['cpu'])}, {megabytes(figures['added'])}" for figures in (small, large)]
        print_row([label, *cells, f"{large['cpu'] / small['cpu']:.1f}x"])


if __name__ == "__main__":
    main()
