"""Treatment over many visits, with the default learners. CPU time on one thread, each side in a fresh process."""

import argparse
import os
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from measure import Figures, duration, measure, print_header, print_row
from scipy.special import expit

import tmlekit as tk

HORIZONS = 5


def long_follow_up(rows: int, visits: int) -> Figures:
    """Four baseline covariates and a marker. At each visit about 1% switch treatment, 1% have the event, 0.3% leave."""
    rng = np.random.default_rng(0)
    data = {f"w{index}": rng.standard_normal(rows) for index in range(4)}
    covariates, marker = list(data), sum(data.values()) / 2
    treated, seen, event = np.full(rows, 0.5), np.ones(rows, dtype=bool), np.zeros(rows, dtype=bool)
    for visit in range(1, visits + 1):
        marker = 0.8 * marker - 0.2 * (treated - 0.5) + 0.6 * rng.standard_normal(rows)
        treated = 1.0 * (rng.random(rows) < expit(0.4 * marker + 9 * (treated - 0.5)))
        seen = seen & (event | (rng.random(rows) < expit(5.8 - 0.3 * marker)))
        event = event | (rng.random(rows) < expit(0.5 * marker - 0.3 * treated + 0.2 * data["w0"] ** 2 - 4.8))
        data |= {f"l{visit}": marker, f"a{visit}": treated, f"c{visit}": seen, f"y{visit}": event}
    named = {letter: [f"{letter}{visit}" for visit in range(1, visits + 1)] for letter in "lacy"}

    start = time.process_time()
    result = tk.TMLE(n_jobs=1, progress=False).fit(
        data,
        outcome=named["y"],
        treatment=named["a"],
        covariates=covariates,
        time_varying=named["l"],
        observed=named["c"],
        horizons=[visits * part // HORIZONS for part in range(1, HORIZONS + 1)],
    )
    return {"cpu": time.process_time() - start, "estimate": result["ate"].estimate}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, help="a checkout of release 0.2.0, to compare with")
    parser.add_argument("--quick", action="store_true", help="small tables, only to see that it runs")
    arguments = parser.parse_args()
    print_header("Job", "tmlekit", "0.2.0", "Ratio", "Estimates")

    rows, visits = (300, 2) if arguments.quick else (2000, 10)
    own = measure("ours.fit", learner=None, rows=rows, visits=visits)
    cells = [
        f"{rows:,} people, {visits} visits, a binary outcome",
        duration(own["cpu"]),
        "",
        "",
        f"{own['estimate']:.3f}",
    ]
    if arguments.release is not None:
        folders = os.pathsep.join(str(arguments.release / folder) for folder in ("", "plugins", "simulations"))
        with patch.dict(os.environ, PYTHONPATH=folders):
            old = measure("ours.fit", learner=None, rows=rows, visits=visits)
        cells[2:] = duration(old["cpu"]), f"{old['cpu'] / own['cpu']:.1f}x", f"{cells[-1]} and {old['estimate']:.3f}"
    print_row(cells)

    rows, visits = (1000, 5) if arguments.quick else (5000, 60)
    own = measure("many_visits.long_follow_up", once=True, rows=rows, visits=visits)
    print_row(
        [f"{rows:,} people, {visits} visits, five horizons", duration(own["cpu"]), "", "", f"{own['estimate']:.3f}"]
    )


if __name__ == "__main__":
    main()
