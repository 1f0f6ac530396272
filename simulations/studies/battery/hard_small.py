"""Runs the scenarios in which events or clusters are few, and prints their table as Markdown."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from problem import Generator, coin, normal
from recorded import Recorded
from run_real import DEFAULT, measures, ours
from scipy.special import expit

import tmlekit as tk

DISTRICTS, MOST_SCHOOLS = 40, 5


def as_times(table: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    """The same events within a year, at the end of which everybody else is censored."""
    return table.assign(years=np.where(table["y"] == 1, rng.uniform(0.01, 1, len(table)), 1.0))


@dataclass(frozen=True)
class TwoStage(Recorded):
    """Districts of very unequal sizes are drawn alike, and then a few schools of each, so a few carry most weight."""

    def sample(self, n: int, rng: Generator) -> Any:
        schools = np.ceil(rng.lognormal(1.3, 1.1, DISTRICTS))
        drawn = np.minimum(schools, MOST_SCHOOLS).astype(int)
        district = np.repeat(np.arange(DISTRICTS), drawn)
        table = super().sample(len(district), rng)
        level, effect = rng.normal(0, [[0.5], [0.3]], (2, DISTRICTS))[:, district]
        outcome = table["y"] + level + table["a"] * effect
        return table.assign(y=outcome, district=district, weight=(schools / drawn)[district])


# The treated rows with the most weight have the most risk.
RARE = Recorded("rare_outcome", 1000, normal(1), lambda w: w[0] - 1.5, lambda a, w: expit(-4 - 0.6 * w[0]), coin)
SURVEY = {"weights": "weight", "cluster": "district"}
# Its size is about the mean number of schools drawn.
TWO_STAGE = TwoStage(
    "two_stage_survey",
    140,
    normal(3, 0.3),
    lambda w: 0.6 + 0.5 * w[0],
    lambda a, w: 0.5 * a + w[0] + 0.5 * w[1],
    arguments=SURVEY,
)
TRIAL = Recorded("rare_in_a_trial", 600, normal(1), lambda w: 0 * w[0] - 1, lambda a, w: expit(-3.3 + 0.5 * w[0]), coin)

PROBLEMS = [
    RARE,
    replace(RARE, name="nearly_certain_outcome", mean=lambda a, w: expit(4 + 0.6 * w[0])),
    replace(RARE, name="rare_event_in_time", record=as_times, arguments={"outcome": tk.TimeToEvent("years", "y", [1])}),
    TRIAL,
    TWO_STAGE,
    replace(
        TWO_STAGE, name="two_stage_unadjusted", log_odds=lambda w: 0 * w[0] + 0.6, arguments=SURVEY | {"covariates": []}
    ),
]
# With the estimator that each is for.
RUNS = [
    *((problem, DEFAULT) for problem in PROBLEMS),
    (replace(RARE, name="rare_outcome_with_glms"), DEFAULT.replace(outcome_learner="glm", propensity_learner="glm")),
    (replace(TRIAL, name="rare_in_a_trial_robust"), DEFAULT.replace(variance="robust")),
]


@click.command(help=__doc__)
@click.option("--replicates", default=300)
@click.option("--results", type=click.Path(path_type=Path), default="results/small")
@click.option("--jobs", default=-1)
def main(replicates: int, results: Path, jobs: int) -> None:
    warnings.simplefilter("ignore", tk.TmlekitWarning)
    table = [
        measures(problem, ours([problem], estimator, replicates, results / "store", jobs), 0, results)
        for problem, estimator in RUNS
    ]
    print(tk.format_table(pd.DataFrame(table), "markdown"))


if __name__ == "__main__":
    main()
