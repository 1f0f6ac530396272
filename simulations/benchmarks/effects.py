"""The time of conditional effects beside grf's causal forest; and how it, rules and projections grow with the rows."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import Call, Figures, duration, measure, megabytes, print_header, print_row

import tables

COVARIATES = 10
JOBS = ("conditional effects", "learned tree", "projection")


def table_of(rows: int) -> pd.DataFrame:
    table = pd.DataFrame(tables.draw(rows, np.random.default_rng(0), COVARIATES))
    noise = np.random.default_rng(1).standard_normal(rows)
    return table.assign(Y=table["w0"] + table["w1"] ** 2 + table["A"] * np.tanh(table["w2"]) + noise)


def workload(job: str, rows: int) -> Call:
    import tmlekit as tk

    data, roles, estimator = table_of(rows), tables.roles_of(COVARIATES), tk.TMLE(n_jobs=1, progress=False)

    def call() -> Figures:
        if job == "conditional effects":
            return {"mean": float(estimator.fit_effects(data, **roles).held_out.mean())}
        estimand = tk.Learned(depth=2) if job == "learned tree" else tk.Projection("bs(w2, df=4)")
        estimator.fit(data, **roles, estimands={"it": estimand})
        return {}

    return call


def forest_seconds(rows: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        table_of(rows).to_csv(path := Path(folder) / "table.csv", index=False)
        return float(subprocess.check_output(["Rscript", Path(__file__).with_suffix(".R"), path], text=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Tiny tables.")
    is_quick = parser.parse_args().quick
    print_header(f"Rows, with {COVARIATES} covariates", "fit_effects", "grf", "Times as fast")
    for rows in (200,) if is_quick else (1000, 10_000):
        ours, theirs = measure("effects.workload", job=JOBS[0], rows=rows)["cpu"], forest_seconds(rows)
        print_row([f"{rows:,}", duration(ours), duration(theirs), f"{theirs / ours:.1f}"])

    sizes = (200, 400) if is_quick else (50_000, 500_000)
    print_header("Default learners", *(f"{rows:,} rows" for rows in sizes), "Growth in time")
    for job in JOBS:
        small, large = (measure("effects.workload", job=job, rows=rows) for rows in sizes)
        cells = [f"{duration(figures['cpu'])}, {megabytes(figures['added'])}" for figures in (small, large)]
        print_row([job, *cells, f"{large['cpu'] / small['cpu']:.1f}x"])


if __name__ == "__main__":
    main()
