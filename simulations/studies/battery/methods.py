"""Runs the other methods and estimands, with the default learners, and prints their figures."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import confirming
import hard
import numpy as np
import pandas as pd
import tuning
from problem import TRUTH_BATCHES, TRUTH_ROWS, Problem, coin, normal
from scipy.special import expit

import tmlekit as tk
import tmlekit_simulations as sim

SEED = 2027
DEFAULT = tk.TMLE()
BY_NAME = {problem.name: problem for problem in tuning.PROBLEMS}
ESTIMANDS = {
    "ato": "ato",
    "odds x 2": tk.Difference(tk.Incremental(2), tk.Natural()),
    "odds x 0.5": tk.Incremental(0.5),
}

# In either model, a GLM on main terms misses one product; or a bend and a product.
PRODUCT = Problem(
    "one_product",
    2000,
    lambda n, rng: np.array([rng.uniform(-2, 2, n), rng.integers(2, size=n)]),
    lambda w: -w[0] + 2 * w[0] * w[1],
    lambda a, w: expit(0.2 * a - w[0] + 2 * w[0] * w[1]),
    coin,
)
CURVED = Problem(
    "both_curved",
    2000,
    normal(4),
    lambda w: 0.6 * np.abs(w[0]) - 0.5 + 0.5 * w[1] + 0.4 * w[1] * w[2].clip(-2, 2),
    lambda a, w: expit(-1 + 0.6 * a + 0.5 * w[0] ** 2 + 0.6 * w[1] + 0.6 * w[1] * w[2] + 0.3 * w[3]),
    coin,
)


def with_propensity_estimands(problem: Problem) -> sim.Scenario:
    """The truths, from the problem's own propensity and outcome model."""
    rng, sums = np.random.default_rng(0), np.zeros(5)
    for _ in range(TRUTH_BATCHES):
        w = problem.covariates(TRUTH_ROWS, rng)
        g, untreated = expit(problem.log_odds(w)), problem.mean(0.0, w)
        effect, doubled, halved = problem.mean(1.0, w) - untreated, 2 * g / (1 + g), g / (2 - g)
        terms = [
            g * (1 - g) * effect,
            g * (1 - g),
            (doubled - g) * effect,
            untreated + halved * effect,
            np.ones_like(g),
        ]
        sums += np.sum(terms, axis=1)
    truth = dict(zip(ESTIMANDS, [sums[0] / sums[1], *(sums[2:4] / sums[4])], strict=True))
    roles = problem.roles | {"estimands": ESTIMANDS}
    return sim.Scenario(name=problem.name, sample=problem.sample, truth=truth, roles=roles, sizes=[1000])


def estimands() -> dict[str, Any]:
    problems = [BY_NAME["heterogeneous"], BY_NAME["thin_overlap"]]
    return {"scenarios": list(map(with_propensity_estimands, problems)), "estimators": {"tmle": DEFAULT}}


def one_wrong() -> dict[str, Any]:
    estimators = {
        f"{method}, {model} a wrong GLM": DEFAULT.replace(method=method, **{f"{model}_learner": "glm"})
        for model in ("outcome", "propensity")
        for method in ("tmle", "dr_tmle")
    }
    return {"scenarios": [PRODUCT.scenario(), CURVED.scenario()], "estimators": estimators}


def on(scenarios: list[Any]) -> dict[str, Any]:
    methods = {method: DEFAULT.replace(method=method) for method in ("tmle", "collaborative", "dr_tmle")}
    return {"scenarios": scenarios, "estimators": methods, "estimands": ["ate"]}


PARTS: dict[str, Callable[[], dict[str, Any]]] = {
    "estimands": estimands,
    "one_wrong": one_wrong,
    "instruments": lambda: on([BY_NAME[name].scenario() for name in ("instruments", "thin_overlap")]),
    "kang_schafer": lambda: on([s for s in hard.scenarios() if getattr(s, "name", "") == "kang_schafer_distorted"]),
    "tuning": lambda: on([problem.scenario() for problem in tuning.PROBLEMS]),
    "confirming": lambda: on([problem.scenario() for problem in confirming.PROBLEMS]),
}


@click.command(help=__doc__)
@click.argument("part", type=click.Choice(list(PARTS)))
@click.option("--replicates", default=500)
@click.option("--results", type=click.Path(path_type=Path), default="results/battery")
@click.option("--jobs", default=-1)
def main(part: str, replicates: int, results: Path, jobs: int) -> None:
    warnings.simplefilter("ignore", tk.TmlekitWarning)
    study = sim.Study(**PARTS[part](), replicates=replicates, seed=SEED)
    rows = study.run(n_jobs=jobs, store=results / "store").replicates
    errors = rows["estimate"] - rows["truth"]
    covers = (rows["ci_lower"] <= rows["truth"]) & (rows["truth"] <= rows["ci_upper"])
    measures = {
        "bias": errors,
        "rmse": errors**2,
        "coverage": covers,
        "width": (rows["ci_upper"] - rows["ci_lower"]) / 2,
    }
    table = pd.DataFrame(measures).groupby([rows["scenario"], rows["estimand"], rows["estimator"]], sort=False).mean()
    table["rmse"] **= 0.5
    table["width"] /= 1.96 * table["rmse"]
    click.echo(table.round(4).to_string())
    click.echo(f"Failures: {rows['error'].notna().sum()}")


if __name__ == "__main__":
    main()
