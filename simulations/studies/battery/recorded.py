"""A problem as a real study would record it: with gaps, text, sites or a survey design."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from problem import TRUTH_BATCHES, TRUTH_ROWS, Covariates, Generator, Problem
from scipy.special import expit

import tmlekit as tk
import tmlekit_simulations as sim

Record = Callable[[pd.DataFrame, Generator], pd.DataFrame]


def blank(**log_odds: Callable[[pd.DataFrame], Any]) -> Record:
    """Blank each named column, with these log odds given the whole table."""

    def record(table: pd.DataFrame, rng: Generator) -> pd.DataFrame:
        gaps = {name: rng.random(len(table)) < expit(odds(table)) for name, odds in log_odds.items()}
        return table.assign(**{name: table[name].mask(blanked) for name, blanked in gaps.items()})

    return record


def as_text(name: str, then: Record | None = None) -> Record:
    """Write a column of codes as labels."""

    def record(table: pd.DataFrame, rng: Generator) -> pd.DataFrame:
        labelled = table.assign(**{name: [f"level {code:.0f}" for code in table[name]]})
        return labelled if then is None else then(labelled, rng)

    return record


def in_sites(covariates: Covariates, rows: int, spread: float | None = None) -> Covariates:
    """Two more rows of covariates: each site's code, then its standard normal effect, which is never recorded.

    Sites have ``rows`` rows each; or that many on average, with lognormal shares of this ``spread``.
    """

    def draw(n: int, rng: Generator) -> tk.Floats:
        count = max(n // rows, 1)
        shares = rng.lognormal(0, spread or 0, count)
        site = np.arange(n) % count if spread is None else rng.choice(count, n, p=shares / shares.sum())
        return np.vstack([covariates(n, rng), site, rng.standard_normal(count)[site]])

    return draw


@dataclass(frozen=True)
class Recorded(Problem):
    record: Record | None = None
    arguments: dict[str, Any] = field(default_factory=dict)  # of ``fit``, in place of the usual ones
    weight: Callable[[tk.Floats], Any] | None = None  # each row's sampling weight
    has_gaps: bool = False

    def sample(self, n: int, rng: Generator) -> Any:
        table = pd.DataFrame(super().sample(n, rng))
        if self.weight is not None:
            table["weight"] = self.weight(table.to_numpy().T)
        return table if self.record is None else self.record(table, rng)

    @property
    def roles(self) -> dict[str, Any]:
        return super().roles | self.arguments

    def truths(self) -> dict[str, float]:
        """By label. Subgroups are those of the first covariate."""
        rng = np.random.default_rng(0)
        w = np.hstack([self.covariates(TRUTH_ROWS, rng) for _ in range(TRUTH_BATCHES)])
        weights = np.ones(w.shape[1]) if self.weight is None else self.weight(w)
        treated, untreated = self.mean(1.0, w), self.mean(0.0, w)
        [label] = self.roles.get("estimands", ["ate"])
        if label == "rr":
            return {label: float(treated @ weights / (untreated @ weights))}
        populations = {label: expit(self.log_odds(w)) if label == "att" else 1}
        if label == "effect":
            populations = {f"effect[w1={level:.1f}]": w[0] == level for level in np.unique(w[0])}
        return {
            name: float(np.average(treated - untreated, weights=weights * share)) for name, share in populations.items()
        }

    def scenario(self) -> sim.Scenario:
        return sim.Scenario(
            name=self.name, sample=self.sample, truth=self.truths(), roles=self.roles, sizes=[self.size]
        )
