"""Times the harness: a GLM replicate against its peers, a large store, a sample size, and a rehearsal."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np
import pyarrow as pa
from measure import ONE_THREAD, Call, Figures, duration, measure, megabytes, print_header, print_row

import tmlekit as tk
import tmlekit_simulations as sim

GLM = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
ROWS = 500
ROWS_IN_A_FILE = 1000  # a second's worth, which is the fewest that a run of GLMs writes at once


def glm_study(replicates: int) -> Call:
    study = sim.Study(scenarios=["binary"], estimators={"tmle": GLM}, sizes=[ROWS], replicates=replicates)
    return lambda: {"estimate": study.run(n_jobs=1, progress=False).replicates["estimate"].mean()}


def fill_store(folder: Path, rows: int) -> None:
    """Twenty configurations, whose first replicate is repeated with noise under new indices."""
    from tmlekit_simulations.store import Store

    scenarios = sim.grid("binary", effect=[0, 0.25, 0.5, 1, 2], overlap=[1, 2])
    study = sim.Study(scenarios=scenarios, estimators={"tmle": GLM, "aipw": "aipw"}, sizes=[ROWS], replicates=1)
    study.run(n_jobs=1, store=folder)
    store, rng = Store(folder), np.random.default_rng(0)
    for shelf in store.shelves():
        for numbers in np.array_split(np.arange(1, rows // 20), max(rows // 20 // ROWS_IN_A_FILE, 1)):
            copies = shelf.rows().take(np.zeros_like(numbers)).to_pandas().assign(replicate=numbers)
            for name in ("estimate", "std_error", "ci_lower", "ci_upper", "p_value", "seconds"):
                copies[name] *= rng.lognormal(0, 0.1, len(numbers))
            store.add(shelf, pa.Table.from_pandas(copies, shelf.rows().schema))


def summarise_store(folder: str) -> Call:
    def call() -> Figures:
        runs = sim.load(folder)
        return {"rows": len(runs.replicates), "table": runs.table()}

    return call


def trial_size(replicates: int, variance: str) -> Figures:
    """Two arms of equal size, an effect of 0.4 standard deviations, and a covariate that does not matter."""
    from statsmodels.stats.power import TTestIndPower

    def sample(n: int, rng: np.random.Generator) -> dict[str, tk.Floats]:
        a = np.arange(n) % 2.0
        return {"w": rng.normal(size=n), "a": a, "y": 0.4 * a + rng.normal(size=n)}

    roles = {"outcome": "y", "treatment": "a", "covariates": ["w"]}
    scenario, start = sim.Scenario(name="trial", sample=sample, truth={"ate": 0.4}, roles=roles), time.perf_counter()
    found = sim.sample_size(GLM.replace(variance=variance), scenario, power=0.8, replicates=replicates, progress=False)
    wall = time.perf_counter() - start
    exact = 2 * TTestIndPower().solve_power(0.4, alpha=0.05, power=0.8)
    return {"wall": wall, "size": found.size, "interval": found.interval, "exact": exact}


def rehearsal(path: str, replicates: int) -> Figures:
    table, walls = tk.read_table(path), []
    roles = {"outcome": "Y", "treatment": "A", "covariates": [name for name in table if name not in ("Y", "A")]}
    with tempfile.TemporaryDirectory() as store:
        for _ in ("first", "resumed"):
            start = time.perf_counter()
            found = sim.rehearse(tk.TMLE(), table, **roles, replicates=replicates, store=store)
            walls.append(time.perf_counter() - start)
    return {"walls": walls, "coverage": found.performance()["coverage"].tolist()}


def replicates_against_peers(release: Path | None, count: int) -> None:
    found = {"tmlekit": (count, measure("studies.glm_study", replicates=count))}
    if release is not None:
        folders = os.pathsep.join(str(release.resolve() / name) for name in ("", "plugins", "simulations"))
        with patch.dict(os.environ, PYTHONPATH=folders):
            found["The earlier release"] = count, measure("studies.glm_study", replicates=count)
    command = ["Rscript", str(Path(__file__).with_suffix(".R")), str(count // 4), str(ROWS)]
    with tempfile.TemporaryDirectory() as folder:
        output = subprocess.check_output(command, text=True, cwd=folder, env=os.environ | ONE_THREAD)
    found["SimDesign with R's tmle"] = count // 4, json.loads(output.splitlines()[-1])
    print_header(f"A GLM replicate of {ROWS} rows", "CPU time", "Times ours", "Mean estimate")
    for name, (replicates, figures) in found.items():
        each, ours = figures["cpu"] / replicates, found["tmlekit"][1]["cpu"] / count
        print_row([name, duration(each), f"{each / ours:.2f}", f"{figures['estimate']:.3f}"])


@click.command(help=__doc__)
@click.option("--release", type=click.Path(exists=True, path_type=Path), help="A checkout of an earlier release.")
@click.option("--rhc", type=click.Path(exists=True), help="The RHC table. With it, only the rehearsal is timed.")
@click.option("--tiny", is_flag=True, help="Only check that it runs.")
def main(release: Path | None, rhc: str | None, tiny: bool) -> None:
    if rhc is None:
        replicates_against_peers(release, 20 if tiny else 1000)
    print_header("Job", "Wall time", "Result")
    if rhc is not None:
        count = 2 if tiny else 100
        found = measure("studies.rehearsal", once=True, path=rhc, replicates=count)
        coverage = " and ".join(f"{share:.0%}" for share in found["coverage"])
        print_row(
            [f"Rehearse RHC, {count} tables from each world", duration(found["walls"][0]), f"coverage {coverage}"]
        )
        print_row(["The same again, from its store", duration(found["walls"][1]), ""])
        return
    with tempfile.TemporaryDirectory() as folder:
        fill_store(Path(folder), 2000 if tiny else 1_000_000)
        found = measure("studies.summarise_store", folder=folder)
    print_row(
        [f"Load and summarise {found['rows']:,} rows", duration(found["wall"]), f"{megabytes(found['peak'])} at most"]
    )
    for variance in ("finite_sample", "influence"):
        found = measure("studies.trial_size", once=True, replicates=200 if tiny else 5000, variance=variance)
        result = "{size} rows ({interval[0]} to {interval[1]}); the t test needs {exact:.0f}".format(**found)
        print_row([f"Size a two-arm trial, with GLMs and `{variance}`", duration(found["wall"]), result])


if __name__ == "__main__":
    main()
