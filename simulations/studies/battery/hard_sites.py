"""Sites that decide who is lost, questions that depend on a site's propensity, and rules learned from noise.

Usage: python hard_sites.py [--replicates 300] [--results results/hard_sites] [NAME ...]. It resumes where it stopped.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from problem import Generator, Problem, coin, normal
from run import SEED
from scipy.special import expit

import tmlekit as tk
import tmlekit_simulations as sim
from tables import coverage, rmse

HORIZON = 4
World = Callable[[tk.Floats, tk.Floats, Generator], dict[str, Any]]  # from each row's site effect u and covariate x


def mean_of(function: Callable[[tk.Floats, tk.Floats], Any]) -> float:
    """Over independent standard normal u and x, by Gauss-Hermite quadrature."""
    points, weights = np.polynomial.hermite_e.hermegauss(60)
    return float(weights @ function(points[:, None], points[None, :]) @ weights / (2 * np.pi))


def flip(log_odds: Any, rng: Generator) -> Any:
    return (rng.random(len(log_odds)) < expit(log_odds)).astype(int)


def missing_outcomes(u: tk.Floats, x: tk.Floats, rng: Generator, confounding: float = 0.0) -> dict[str, Any]:
    a = flip(confounding * u + 0.4 * x, rng)
    y = a + u + x + rng.normal(size=len(u))
    return {"a": a, "y": np.where(flip(-1 + 0.5 * u * (2 * a - 1), rng), np.nan, y)}


def event_rate(u: Any, x: Any, a: Any) -> Any:
    return 0.15 * np.exp(0.9 * u + 0.3 * x - 0.7 * a)


def risk(a: int) -> float:
    return mean_of(lambda u, x: 1 - np.exp(-HORIZON * event_rate(u, x, a)))


def losses(u: tk.Floats, x: tk.Floats, rng: Generator, slopes: tuple[float, float]) -> dict[str, Any]:
    """``slopes`` are those of each arm's log rate of loss on u."""
    a = flip(0.4 * x, rng)
    event, loss = rng.exponential(1 / event_rate(u, x, a)), rng.exponential(1 / (0.15 * np.exp(u * np.take(slopes, a))))
    return {"a": a, "time": np.minimum(event, loss), "status": (event <= loss).astype(int)}


def two_visits(u: tk.Floats, x: tk.Floats, rng: Generator) -> dict[str, Any]:
    first = flip(0.5 * u + 0.4 * x, rng)
    stays = flip(1.5 - 0.6 * u * (2 * first - 1), rng)
    second = flip(0.5 * u + 2 * first - 1, rng)
    y = 0.5 * (first + second) + u + x + rng.normal(size=len(u))
    is_seen = stays & flip(1.5 - 0.6 * u * (2 * second - 1), rng)
    later = {"a2": np.where(stays, second, np.nan), "seen": is_seen, "y": np.where(is_seen, y, np.nan)}
    return {"a": first, "stays": stays, **later}


def propensity(u: Any, x: Any) -> Any:
    return expit(u + 0.4 * x - 0.5)


def confounded(u: tk.Floats, x: tk.Floats, rng: Generator, modification: float = 0.0) -> dict[str, Any]:
    a = (rng.random(len(u)) < propensity(u, x)).astype(int)
    return {"a": a, "y": a * (2 + modification * x) + u + x + rng.normal(size=len(u))}


def doses(u: tk.Floats, x: tk.Floats, rng: Generator) -> dict[str, Any]:
    a = u + 0.4 * x + rng.normal(size=len(u))
    return {"a": a, "y": 2 * a + u + x + rng.normal(size=len(u))}


def effect_weighted_by(weight: Callable[[Any], Any]) -> float:
    """Of the effect 2 + x, with each row weighted by a function of its propensity."""
    return mean_of(lambda u, x: weight(propensity(u, x)) * (2 + x)) / mean_of(lambda u, x: weight(propensity(u, x)))


@dataclass(frozen=True)
class InSites:
    name: str
    rows_per_site: int
    world: World
    truth: dict[str, float]
    arguments: dict[str, Any]  # of ``fit``, in place of the usual ones
    spread: float = 0.0  # of the sites' log sizes
    size: int = 4000

    def sample(self, n: int, rng: Generator) -> pd.DataFrame:
        count = n // self.rows_per_site
        shares = rng.lognormal(0, self.spread, count)
        site = rng.choice(count, n, p=shares / shares.sum()) if self.spread else np.arange(n) % count
        u, x = rng.normal(size=count)[site], rng.normal(size=n)
        return pd.DataFrame({"site": pd.Categorical(site), "x": x, **self.world(u, x, rng)})

    @property
    def roles(self) -> dict[str, Any]:
        return {"outcome": "y", "treatment": "a", "covariates": ["x", "site"]} | self.arguments

    def scenario(self) -> sim.Scenario:
        return sim.Scenario(name=self.name, sample=self.sample, truth=self.truth, roles=self.roles, sizes=[self.size])


@dataclass(frozen=True)
class WithoutEffect(Problem):
    """Treatment does nothing, so whatever rule is learned gains exactly 0."""

    def scenario(self) -> sim.Scenario:
        gains = {
            "rule": tk.Difference(tk.Learned(), tk.Static(1)),
            "tree": tk.Difference(tk.Learned(depth=2), tk.Static(1)),
            "capped": tk.Difference(tk.Learned(max_share=0.3), tk.Static(0)),
        }
        roles, truth = self.roles | {"estimands": gains}, dict.fromkeys(gains, 0.0)
        return sim.Scenario(name=self.name, sample=self.sample, truth=truth, roles=roles, sizes=[self.size])


TIMED = {"outcome": tk.TimeToEvent("time", "status", horizons=[HORIZON])}
RISKS = {"ate": risk(1) - risk(0)}
TRIPLED = {"estimands": {"gain": tk.Difference(tk.Incremental(3), tk.Natural())}}
GAIN = {"gain": 2 * mean_of(lambda u, x: expit(np.log(3) + u + 0.4 * x - 0.5) - propensity(u, x))}
WEIGHTED = {"att": effect_weighted_by(lambda g: g), "ato": effect_weighted_by(lambda g: g * (1 - g))}
SHIFTED = {"estimands": {"gain": tk.Difference(tk.Shift(add=0.5), tk.Natural())}}
TREATED = {"estimands": {"risk": tk.Static(1)}}

PROBLEMS: list[InSites | WithoutEffect] = [
    InSites("missing_80", 80, missing_outcomes, {"ate": 1}, {}),
    InSites("missing_5", 5, partial(missing_outcomes, confounding=0.7), {"ate": 1}, {}),
    InSites("missing_unequal", 20, partial(missing_outcomes, confounding=0.7), {"ate": 1}, {}, spread=1),
    InSites("loss_by_arm_80", 80, partial(losses, slopes=(0, 1)), RISKS, TIMED),
    InSites("loss_by_arm_20", 20, partial(losses, slopes=(0, 1)), RISKS, TIMED),
    InSites("loss_in_both_arms_40", 40, partial(losses, slopes=(1, 1)), {"risk": risk(1)}, TIMED | TREATED),
    InSites("loss_at_random_20", 20, partial(losses, slopes=(0, 0)), RISKS, TIMED),
    InSites("two_visits_40", 40, two_visits, {"ate": 1}, {"treatment": ["a", "a2"], "observed": ["stays", "seen"]}),
    InSites("incremental_10", 10, confounded, GAIN, TRIPLED),
    InSites("incremental_40", 40, confounded, GAIN, TRIPLED),
    InSites("treated_and_overlap_5", 5, partial(confounded, modification=1), WEIGHTED, {}),
    InSites("shift_5", 5, doses, {"gain": 1}, SHIFTED),
    WithoutEffect(
        "learned_no_effect",
        500,
        normal(4),
        lambda w: 0.5 * w[0] + 0.4 * (np.abs(w[1]) - 0.8) + 0.5 * np.sin(2 * w[2]),
        lambda a, w: w[0] + 0.7 * w[1] ** 2 + np.sin(2 * w[2]),
    ),
    WithoutEffect(
        "learned_no_effect_binary", 500, normal(4), lambda w: 0.5 * w[0], lambda a, w: expit(w[0] - w[1]), noise=coin
    ),
]


def measures(rows: pd.DataFrame) -> dict[str, str]:
    return {
        "Scenario": rows["scenario"].iloc[0].replace("_", " "),
        "Estimand": rows["estimand"].iloc[0],
        "Coverage": f"{coverage(rows):.1%}",
        "Width": f"{(rows['ci_upper'] - rows['ci_lower']).mean() / 2 / 1.96 / rmse(rows):.2f}",
        "Bias / RMSE": f"{(rows['estimate'] - rows['truth']).mean() / rmse(rows):.2f}",
        "RMSE": f"{rmse(rows):.3g}",
    }


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([problem.name for problem in PROBLEMS]))
@click.option("--replicates", default=300)
@click.option("--results", type=click.Path(path_type=Path), default="results/hard_sites")
@click.option("--jobs", default=-1)
def main(names: tuple[str, ...], replicates: int, results: Path, jobs: int) -> None:
    warnings.simplefilter("ignore", tk.TmlekitWarning)
    scenarios = [problem.scenario() for problem in PROBLEMS if problem.name in names or not names]
    study = sim.Study(scenarios=scenarios, estimators={"tmlekit": tk.TMLE()}, replicates=replicates, seed=SEED)
    rows = study.run(n_jobs=jobs, store=results).replicates
    table = [measures(own) for _, own in rows.groupby(["scenario", "estimand"], sort=False, observed=True)]
    print(tk.format_table(pd.DataFrame(table), "markdown"))


if __name__ == "__main__":
    main()
