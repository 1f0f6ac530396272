"""How often the checks of a table raise an alarm where there is no fault. No model is fitted."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
import confirming
import hard
import numpy as np
import pandas as pd
import real
import real_confirming
import tuning
from problem import Generator
from scipy.special import expit

import tmlekit as tk
import tmlekit_simulations as sim
from tmlekit.data.reading import prepared_table, read_sample
from tmlekit.estimands.planning import make_plan
from tmlekit.inference.checking import check_table

Draw = Callable[[Generator], Any]
Source = tuple[str, Draw, dict[str, Any]]  # a name, a way to draw a table, and the arguments of fit

SHAPES: dict[str, Callable[[Generator, Any], Any]] = {
    "lognormal, sigma 2": lambda rng, shape: rng.lognormal(0, 2, shape),
    "Pareto": lambda rng, shape: rng.pareto(1.5, shape),
    "t, 2 degrees of freedom": lambda rng, shape: rng.standard_t(2, shape),
    "zero-inflated costs": lambda rng, shape: (rng.random(shape) < 0.15) * rng.lognormal(7, 1.5, shape).round(),
    "overdispersed counts": lambda rng, shape: rng.negative_binomial(0.2, 0.2, shape),
    "rare yes or no": lambda rng, shape: rng.random(shape) < 0.03,
    "five-point scales": lambda rng, shape: rng.binomial(4, 0.3, shape),
    "rounded ages": lambda rng, shape: rng.normal(60, 10, shape).round(),
}


def shaped(shape: str, size: int, rng: Generator) -> dict[str, Any]:
    """Three covariates of one shape, an outcome whose noise has it too, and lognormal survey weights."""
    *w, noise = SHAPES[shape](rng, (4, size)).astype(float)
    score = pd.Series(w[0]).rank(pct=True).to_numpy() - 0.5
    a = rng.random(size) < expit(3 * score - 0.5)
    columns = {"w1": w[0], "w2": w[1], "w3": w[2], "weight": rng.lognormal(0, 1, size)}
    return columns | {"a": a, "y": a + w[0] + noise, "event": rng.random(size) < expit(2 * score + a - 2)}


def sites(count: int, size: int, rng: Generator) -> dict[str, Any]:
    site = np.repeat(np.arange(count), size)
    u, x = rng.normal(size=count)[site], rng.normal(size=len(site))
    a = rng.random(len(site)) < expit(u + 0.3 * x)
    return {"site": pd.Categorical(site), "x": x, "a": a, "y": rng.random(len(site)) < expit(u + x)}


def battery(rhc: Path | None) -> Iterator[Source]:
    for problem in (
        *tuning.PROBLEMS,
        *confirming.PROBLEMS,
        *hard.PROBLEMS,
        *([tuning.rhc_plasmode(rhc)] if rhc else []),
    ):
        yield problem.name, partial(problem.sample, problem.size), problem.roles
    statins = sim.get_scenario("statins")
    yield "statins", partial(statins.sample, 3000), dict(statins.roles)


def second_battery() -> Iterator[Source]:
    for problem in (*real.PROBLEMS, *real_confirming.PROBLEMS):
        yield problem.name, partial(problem.sample, problem.size), problem.roles


def other_designs() -> Iterator[Source]:
    for name in ("three_arms", "dose_shift", "feedback", "survival", "competing_risks"):
        scenario = sim.get_scenario(name)
        yield name, partial(scenario.sample, 1000), {**scenario.roles, "estimands": scenario.analysis.estimands}


def awkward() -> Iterator[Source]:
    roles = {"treatment": "a", "covariates": ["w1", "w2", "w3"]}
    for shape in SHAPES:
        for size in (200, 2000):
            yield f"{shape}, {size}", partial(shaped, shape, size), roles | {"outcome": "y", "weights": "weight"}
            yield f"{shape}, {size}, binary", partial(shaped, shape, size), roles | {"outcome": "event"}
    for count, size in ((200, 5), (40, 25), (10, 100)):
        roles = {"outcome": "y", "treatment": "a", "covariates": ["x", "site"]}
        yield f"{count} sites of {size}", partial(sites, count, size), roles


def alarms(data: Any, analysis: tk.Analysis) -> list[str]:
    table = prepared_table(data, analysis)
    sample, _ = read_sample(table, analysis, ())
    found = check_table(table, sample, make_plan(analysis.labelled_estimands, sample, table))
    return [finding.shown(include_rows=True) for finding in found]


@click.command(help=__doc__)
@click.option("--replicates", default=300)
@click.option("--seed", default=2027)
@click.option("--rhc", type=click.Path(exists=True, path_type=Path), help="The RHC table, for its plasmode problem.")
def main(replicates: int, seed: int, rhc: Path | None) -> None:
    groups = {
        "The first battery": battery(rhc),
        "The second battery": second_battery(),
        "Several arms, doses and visits": other_designs(),
        "Awkward columns": awkward(),
    }
    for title, sources in groups.items():
        counts: Counter[str] = Counter()
        for name, draw, roles in sources:
            analysis, rng = tk.Analysis(**roles), np.random.default_rng([seed, *name.encode()])
            found = [messages for _ in range(replicates) if (messages := alarms(draw(rng), analysis))]
            counts[name] = len(found)
            if found:
                print(f"{name}: {len(found) / replicates:.1%}, such as: {found[0][0][:160]}", flush=True)
        tables = replicates * len(counts)
        print(f"{title}: {counts.total()} of {tables:,} tables, or {counts.total() / tables:.2%}\n", flush=True)


if __name__ == "__main__":
    main()
