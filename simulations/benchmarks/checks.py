"""What the checks of a table cost, as a share of the default fit that they precede."""

import argparse
import time
from typing import Any

from measure import Call, Figures, duration, measure, print_header, print_row

import tables

JOBS: list[dict[str, int]] = [
    {"rows": 200, "covariates": 4},
    {"rows": 1000, "covariates": 10},
    {"rows": 1000, "covariates": 100},
    {"rows": 10_000, "covariates": 20},
    {"rows": 100_000, "covariates": 20},
    {"rows": 2000, "covariates": 4, "visits": 5},
]


def workload(**shape: Any) -> Call:
    import tmlekit as tk
    from tmlekit.data.table import Table
    from tmlekit.inference.checking import check_table

    data, roles = tables.load(**shape)

    def call() -> Figures:
        start = time.process_time()
        nuisance = tk.TMLE(n_jobs=1, progress=False).fit(data, **roles, checks=False).nuisance
        fitted = time.process_time()
        check_table(Table(data), nuisance.sample, nuisance.plan)
        return {"fit": fitted - start, "checks": time.process_time() - fitted}

    return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Only the two smallest tables.")
    print_header("Table", "Default fit", "Checks", "Share")
    for job in JOBS[:2] if parser.parse_args().quick else JOBS:
        figures = measure("checks.workload", **job)
        shape = ", ".join(f"{value:,} {name}" for name, value in job.items())
        times = figures["fit"], figures["checks"]
        print_row([shape, *map(duration, times), f"{times[1] / times[0]:.1%}"])


if __name__ == "__main__":
    main()
