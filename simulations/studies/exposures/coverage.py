"""Coverage with default learners under curved confounding, for several exposures and for transport.

Usage: python coverage.py [--replicates 300] [--store results/exposures.jsonl]. It resumes where it stopped.
"""

import json
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd

import tmlekit as tk
from tmlekit_simulations.scenarios import exposures

ROWS = 600
Design = tuple[Callable[[np.random.Generator], tk.Result], dict[str, float]]
fit = partial(tk.TMLE(n_jobs=1, progress=False).fit, checks=False)


def joint(synergy: float, overlap: float, event: bool) -> Design:
    scenario = exposures.joint_exposures(synergy, overlap, curved=True, event=event)
    return lambda rng: fit(scenario.sample(ROWS, rng), **scenario.roles), scenario.truth


def transport(shift: float, target_rows: int, event: bool) -> Design:
    """Each replicate draws both tables."""

    def replicate(rng: np.random.Generator) -> tk.Result:
        design = tk.Transport(exposures.target_covariates(target_rows, rng, shift, curved=True))
        study = exposures.study(curved=True, event=event)(ROWS, rng)
        return fit(study, outcome="y", treatment="a", covariates=exposures.NAMES, design=design)

    return replicate, exposures.effects_in_target(shift, curved=True, event=event)


@click.command()
@click.option("--replicates", default=300)
@click.option("--store", default="results/exposures.jsonl", type=click.Path(path_type=Path))
@click.option("--only", default="", help="Run only the designs whose names start with this.")
def main(replicates: int, store: Path, only: str) -> None:
    warnings.simplefilter("ignore", tk.TmlekitWarning)
    designs = {
        "joint: event": joint(0.5, 1.0, event=True),
        "joint: amount": joint(0.5, 1.0, event=False),
        "joint: event, thinner overlap": joint(0.0, 0.6, event=True),
        "transport: event": transport(0.7, 600, event=True),
        "transport: small target": transport(0.7, 100, event=False),
        "transport: far target": transport(2.0, 600, event=False),
    }
    store.parent.mkdir(parents=True, exist_ok=True)
    store.touch()
    done = {(row["design"], row["replicate"]) for row in map(json.loads, store.read_text().splitlines())}
    for replicate in range(replicates):
        for number, (name, (run, truth)) in enumerate(designs.items()):
            if (name, replicate) in done or not name.startswith(only):
                continue
            result = run(np.random.default_rng([number, replicate]))
            rows = [
                {"design": name, "replicate": replicate, "label": label, "error": result[label].estimate - value}
                | {"covered": bool(result[label].ci[0] <= value <= result[label].ci[1])}
                for label, value in truth.items()
            ]
            with store.open("a") as file:
                file.write("".join(json.dumps(row) + "\n" for row in rows))
    groups = pd.read_json(store, lines=True).groupby(["design", "label"])
    table = groups.agg(
        tables=("error", "size"), covered=("covered", "mean"), bias=("error", "mean"), sd=("error", "std")
    )
    click.echo(table.round(4).to_string())


if __name__ == "__main__":
    main()
