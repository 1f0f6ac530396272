"""A world: the real covariates, with known laws for treatment, outcome and gaps, and so with a known truth."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

import tmlekit as tk
from tmlekit_simulations.randomising import Randomiser
from tmlekit_simulations.rehearsal.clusters import ClusterEffects, steepening
from tmlekit_simulations.rehearsal.gaps import GapMaker
from tmlekit_simulations.rehearsal.regressions import Scale
from tmlekit_simulations.resampling import true_effects

NEIGHBOURS = 100


@dataclass(frozen=True, eq=False)
class Noise:
    """Residuals of real rows in the same arm with a similar prediction, so that skew and uneven spread carry over."""

    residuals: tk.Floats  # (observed rows,) by arm, and then by prediction
    first: tk.Indices  # (2, rows) where the neighbours of each row start, under each treatment
    centres: tk.Floats  # (2, rows) their mean
    count: int

    @classmethod
    def fit(cls, predictors: tk.Floats, treated: tk.Floats, residuals: tk.Floats) -> Noise:
        """``predictors`` has shape (2, rows), and ``residuals`` is NaN where the outcome is missing."""
        arms = [np.flatnonzero((treated == arm) & ~np.isnan(residuals)) for arm in (0, 1)]
        arms = [rows[np.argsort(predictors[arm, rows], kind="stable")] for arm, rows in enumerate(arms)]
        count, firsts = min(NEIGHBOURS, *map(len, arms)), []
        for arm, rows in enumerate(arms):
            middle = np.searchsorted(predictors[arm, rows], predictors[arm])
            firsts.append(arm * len(arms[0]) + np.clip(middle - count // 2, 0, len(rows) - count))
        ordered, first = residuals[np.concatenate(arms)], np.array(firsts)
        totals = np.cumsum([0, *ordered])
        return cls(ordered, first, (totals[first + count] - totals[first]) / count, count)

    def of(self, neighbour: tk.Indices | int) -> tk.Floats:
        """One neighbour's residual for each treatment and row. Over the neighbours, their mean is exactly 0."""
        return np.asarray(self.residuals[self.first + neighbour] - self.centres)


@dataclass(frozen=True, eq=False)
class World:
    frame: pd.DataFrame  # the real columns with their gaps filled, but without treatment or outcome
    treatments: pd.Series[Any]  # a cell of the real table for each arm
    outcomes: pd.Series[Any]  # likewise for a binary outcome's two values; otherwise empty
    scale: tk.Outcome
    weights: tk.Floats  # (rows,)
    log_odds: tk.Floats  # (rows,) of treatment
    predictors: tk.Floats  # (2, rows) the outcome's mean, or log odds, under each treatment
    noise: Noise | None  # None for a binary outcome
    log_odds_observed: tk.Floats | None  # (2, rows)
    gaps: GapMaker | None
    clusters: tk.Indices  # (rows,)
    cluster_effects: ClusterEffects
    treated_clusters: int | None  # set if whole clusters are treated alike
    randomiser: Randomiser | None = None  # draws the arms of a trial

    def __call__(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        """One table, with the real one's rows; for a trial, in the order in which they arrived."""
        rows = np.arange(len(self.frame))
        effects = self.cluster_effects.from_normals(rng.standard_normal((3, self.clusters.max() + 1)))[:, self.clusters]
        effects[2] += self._spread_of_effect * rng.standard_normal()
        if self.randomiser is None:
            treated, places = self._treat(self.log_odds + effects[0], rng), None
        else:
            treated, places = self.randomiser(rng)
        predictors = self._predictors(effects)
        if self.noise is None:
            values = (rng.random(len(rows)) < expit(predictors[treated, rows])).astype(int)
            outcome = self.outcomes.take(values).reset_index(drop=True)
        else:
            values = self._bounded(predictors + self.noise.of(rng.integers(self.noise.count, size=len(rows))))
            outcome = pd.Series(values := values[treated, rows])
        if self.log_odds_observed is not None:
            lost = rng.random(len(rows)) > expit(self.log_odds_observed[treated, rows])
            outcome, values = outcome.mask(lost), np.where(lost, np.nan, values)
        table = self.frame.copy()
        table[self.treatments.name] = self.treatments.take(treated).array
        table[self.outcomes.name] = outcome
        if self.gaps is not None:
            for name, gaps in self.gaps.draw(np.column_stack([treated, values]), rng).items():
                table[name] = table[name].mask(gaps)
        return table if places is None else table.take(places.argsort(kind="stable")).reset_index(drop=True)

    def truth(self) -> dict[str, float]:
        """Each effect among the table's own rows, averaged over the effects that their clusters might have."""
        chances, means = np.zeros((2, len(self.frame))), np.zeros((2, 2, len(self.frame)))
        for share, effects in self.cluster_effects.quadrature():
            received = share * expit([-(self.log_odds + effects[0]), self.log_odds + effects[0]])
            chances += received
            means += received * self._means(self._predictors(effects))[:, None]
        # Each row counts twice, as untreated and as treated, weighted by the chance of each.
        received = np.repeat([0.0, 1.0], len(self.frame))
        return true_effects(received, (means / chances).reshape(2, -1), (chances * self.weights).ravel())

    def with_effect(self, estimand: str, effect: float, mean: float) -> World:
        """The same world with one effect for all rows, on the predictor's scale, so that the estimand has this value.

        The overall mean stays at ``mean``, on the outcome's own scale or as a risk, so that the control arm's gives
        nothing away.
        """
        shares = expit([-self.log_odds, self.log_odds]) * self.weights / self.weights.sum()

        def shifted(shift: float) -> World:
            predictors = self.predictors[0] + np.array([[0], [shift]])
            if self.noise is None:
                steeper = steepening(self.cluster_effects.outcome)
                predictors += brentq(lambda by: np.sum(shares * expit((predictors + by) / steeper)) - mean, -99, 99)
            else:
                predictors += mean - np.sum(shares * predictors)
            return replace(self, predictors=predictors)

        def excess(shift: float) -> float:
            # A ratio has no value once a mean has left its range, which is then past any ratio that can be asked for.
            return shifted(shift).truth().get(estimand, np.inf if shift > 0 else 0.0) - effect

        reach = 20.0 if self.noise is None else 100 * (np.abs(self.predictors).max() + self.noise.residuals.std())
        if not excess(-reach) < 0 < excess(reach):
            raise tk.OptionError(f"No effect of treatment gives {estimand} a value of {effect:g} for this outcome.")
        world = shifted(brentq(lambda shift: min(excess(shift), 1e300), -reach, reach, xtol=reach * 1e-14))
        if not np.isclose(world.truth().get(estimand, np.nan), effect, rtol=1e-6, atol=reach * 1e-9):
            raise tk.OptionError(f"No effect of treatment gives {estimand} a value of {effect:g} for this outcome.")
        return world

    @property
    def _spread_of_effect(self) -> float:
        """How far the mean effect would vary between samples of other people, on the predictor's scale.

        Intervals allow for that variation, so tables that keep the same people must be given it, or they would cover
        too often. It is the standard error of the mean of the rows' own effects.
        """
        scale = Scale(is_binary=self.noise is None)
        effects, shares = np.diff(scale.mean(self.predictors), axis=0)[0], self.weights / self.weights.sum()
        terms = shares * (effects - shares @ effects)
        error = np.linalg.norm(np.bincount(self.clusters, terms) if self.clusters.any() else terms)
        return float(error / (shares @ scale.slope(self.predictors).mean(axis=0)))

    def _treat(self, log_odds: tk.Floats, rng: np.random.Generator) -> tk.Indices:
        if self.treated_clusters is None:
            return (rng.logistic(size=len(log_odds)) < log_odds).astype(np.intp)
        # As many clusters as were really treated: those whose log odds beat their luck by most.
        by_cluster = np.bincount(self.clusters, log_odds) / np.bincount(self.clusters)
        ranks = np.argsort(np.argsort(rng.logistic(size=len(by_cluster)) - by_cluster))
        return (ranks < self.treated_clusters).astype(np.intp)[self.clusters]

    def _predictors(self, effects: tk.Floats) -> tk.Floats:
        return np.asarray(self.predictors + effects[1] + effects[2] * np.array([[-0.5], [0.5]]))

    def _means(self, predictors: tk.Floats) -> tk.Floats:
        """In the outcome's own units, shape (2, rows)."""
        if self.noise is None:
            return self.scale.from_learner(expit(predictors))
        if not self.scale.bounds_are_known:
            return predictors
        noise = self.noise
        return np.asarray(sum(self._bounded(predictors + noise.of(each)) for each in range(noise.count)) / noise.count)

    def _bounded(self, values: tk.Floats) -> tk.Floats:
        return np.clip(values, *self.scale.bounds) if self.scale.bounds_are_known else values
