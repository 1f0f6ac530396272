"""Fits worlds to the real table.

Each model is a ridge regression, which all the worlds share, plus one generator's curve through its residuals.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import tmlekit as tk
from tmlekit_simulations.rehearsal.clusters import ClusterEffects, Residuals, steepening
from tmlekit_simulations.rehearsal.gaps import GapMaker, choose_donors
from tmlekit_simulations.rehearsal.generators import Family, fit_curve
from tmlekit_simulations.rehearsal.real import RealTable
from tmlekit_simulations.rehearsal.regressions import UNPENALISED, Scale, beyond_chance, standardised
from tmlekit_simulations.rehearsal.world import Noise, World

CHANCES = Scale(is_binary=True)
FEWEST_CLUSTERS = 2  # in each arm, if whole clusters are treated
WITHIN_SHARE = 0.2  # of the treatment's variance
CURVED_RANGE = 3.0  # in standard deviations; beyond it, only the linear part goes on changing
MOST_STRETCH = 1.5  # a curve is scaled to suit its held-out predictions, which undoes some of its shrinkage
FREE = (-np.inf, np.inf)


@dataclass(frozen=True, eq=False)
class Modeller:
    """What the worlds of one table have in common."""

    real: RealTable
    seed: int

    def world(self, family: Family) -> World:
        real, rng = self.real, np.random.default_rng([self.seed, 1])
        predictors, curve, residuals = self._outcome_model(family, rng)
        log_odds = self._treatment_model(family, curve, rng)
        effects, noise = ClusterEffects(), None
        if real.clusters is not None:
            slopes = real.observed * self._scale.slope(self._as_received(predictors))
            of_outcome = Residuals(real.clusters, np.nan_to_num(residuals), slopes)
            of_treatment = None
            if self._treated_clusters is None and real.randomiser is None:
                of_treatment = Residuals(real.clusters, real.treated - expit(log_odds), CHANCES.slope(log_odds))
            effects = ClusterEffects.estimate(of_treatment, of_outcome, real.treated, real.is_binary)
        if real.is_binary:
            predictors = predictors * steepening(effects.outcome)
        else:
            own_share = 1 - (effects.outcome**2 + effects.effect**2 / 4) / (np.nanvar(residuals) or 1)
            noise = Noise.fit(predictors, real.treated, residuals * np.sqrt(max(own_share, 0.01)))

        roles = real.analysis.roles.steps[0]
        frame = real.frame.drop(
            columns=[name for name in (roles.treatment, roles.outcome, roles.observed) if name is not None]
        )
        for name, donors in self._donors.items():
            frame[name] = frame[name].take(donors).array
        return World(
            frame,
            real.frame[roles.treatment].take(_examples(real.treated)).reset_index(drop=True),
            real.frame[roles.outcome].take(_examples(real.outcome) if real.is_binary else []).reset_index(drop=True),
            real.scale,
            real.weights,
            log_odds * steepening(effects.treatment),
            predictors,
            noise,
            self._observation_model(curve),
            GapMaker.fit(real.covariates, list(self._donors), self._aids) if self._donors else None,
            np.zeros(len(frame), dtype=np.intp) if real.clusters is None else real.clusters,
            effects,
            self._treated_clusters,
            real.randomiser,
        )

    def _outcome_model(self, family: Family, rng: np.random.Generator) -> tuple[tk.Floats, tk.Floats, tk.Floats]:
        """The predictor under each treatment, shape (2, rows); the curve's part in it; and held-out residuals."""
        real, scale, observed = self.real, self._scale, self.real.observed
        linear = self._as_received(self._linear_outcome)
        target = self._working_residuals(scale, linear, real.outcome, observed)
        coded = (np.array([0.0, 1.0]) - real.treated.mean()) / max(real.treated.std(), 0.4)
        by_arm = [np.column_stack([self._clipped, np.full(len(linear), arm)]) for arm in coded]
        received = np.where(real.treated[:, None] == 1, by_arm[1], by_arm[0])
        fitted = fit_curve(family, received[observed], target[observed], rng)
        columns = np.column_stack([fitted.held_out, np.ones(observed.sum()), self._contrast[observed]])
        stretch, level, effect = scale.refit(
            linear[observed], columns, real.outcome[observed], [(0, MOST_STRETCH), FREE, FREE]
        )
        curves = stretch * np.array([fitted(features) for features in by_arm])
        plain = self._linear_outcome + level + effect * (np.array([[0], [1]]) - real.treated.mean())
        residuals = np.full(len(linear), np.nan)
        residuals[observed] = real.outcome[observed] - scale.mean(
            self._as_received(plain)[observed] + stretch * fitted.held_out
        )
        return plain + curves, curves.mean(axis=0), residuals

    def _treatment_model(self, family: Family, outcome_curve: tk.Floats, rng: np.random.Generator) -> tk.Floats:
        """Each row's log odds of treatment."""
        if self.real.randomiser is not None:
            return np.full(len(self.real.treated), logit(self.real.randomiser.chance))
        log_odds, treated = self._linear_treatment, self.real.treated
        if self._treated_clusters is not None or not self._features.shape[1]:
            return log_odds
        target = self._working_residuals(CHANCES, log_odds, treated, np.ones(len(treated), dtype=bool))
        fitted = fit_curve(family, self._clipped, target, rng)
        columns = np.column_stack([fitted.held_out, np.ones(len(treated))])
        stretch, level = CHANCES.refit(log_odds, columns, treated, [(0, MOST_STRETCH), FREE])
        return _with_confounding(log_odds + level + stretch * fitted(self._clipped), outcome_curve, treated)

    def _observation_model(self, outcome_curve: tk.Floats) -> tk.Floats | None:
        """Each row's log odds of having an outcome under each treatment, shape (2, rows)."""
        real = self.real
        if real.observed.all():
            return None
        features = np.column_stack([standardised(outcome_curve[:, None]), self._features, 2 * real.treated])
        level, slopes = CHANCES.ridge(features, real.observed.astype(float))
        return np.asarray(level + features[:, :-1] @ slopes[:-1] + slopes[-1] * np.array([[0], [2]]))

    def _working_residuals(self, scale: Scale, predictor: tk.Floats, target: tk.Floats, rows: tk.Mask) -> tk.Floats:
        """On the predictor's scale, and without the clusters' part, which is no function of the covariates."""
        residuals, slopes = np.where(rows, target - scale.mean(predictor), 0), rows * scale.slope(predictor)
        if self.real.clusters is not None:
            residuals = residuals - Residuals(self.real.clusters, residuals, slopes).shared()
        return np.asarray(residuals / slopes[rows].mean())

    def _as_received(self, by_arm: tk.Floats) -> tk.Floats:
        return np.asarray(np.where(self.real.treated == 1, by_arm[1], by_arm[0]))

    @cached_property
    def _scale(self) -> Scale:
        return Scale(self.real.is_binary)

    @cached_property
    def _linear_outcome(self) -> tk.Floats:
        """Shape (2, rows)."""
        real = self.real
        features = np.column_stack([self._features, UNPENALISED * self._contrast])
        level, slopes = self._scale.ridge(features[real.observed], real.outcome[real.observed])
        arms = np.array([[0], [1]]) - real.treated.mean()
        return np.asarray(level + self._features @ slopes[:-1] + UNPENALISED * slopes[-1] * arms)

    @cached_property
    def _linear_treatment(self) -> tk.Floats:
        features, treated = self._features, self.real.treated
        if self._treated_clusters is None:
            level, slopes = CHANCES.ridge(features, treated)
        else:
            assert self.real.clusters is not None
            features = self._cluster_means(features)
            firsts = np.unique(self.real.clusters, return_index=True)[1]
            level, slopes = CHANCES.ridge(features[firsts], treated[firsts])
        return level + features @ slopes

    @cached_property
    def _contrast(self) -> tk.Floats:
        """The treatment, centred within clusters if it varies enough there, so that they cannot confound its effect."""
        centred = self.real.treated - float(self.real.treated.mean())
        if self.real.clusters is None:
            return centred
        within = centred - self._cluster_means(centred[:, None])[:, 0]
        return within if within.var() > WITHIN_SHARE * centred.var() else centred

    @cached_property
    def _treated_clusters(self) -> int | None:
        """How many are treated, if each is treated as a whole."""
        clusters, treated = self.real.clusters, self.real.treated
        if clusters is None or np.bincount(clusters).max() == 1:
            return None
        shares = np.bincount(clusters, treated) / np.bincount(clusters)
        if not np.isin(shares, (0, 1)).all():
            return None
        if min(shares.sum(), (1 - shares).sum()) < FEWEST_CLUSTERS:
            raise tk.DataError(f"Whole clusters are treated, so a rehearsal needs {FEWEST_CLUSTERS} in each arm.")
        return int(shares.sum())

    def _cluster_means(self, matrix: tk.Floats) -> tk.Floats:
        return np.asarray(pd.DataFrame(matrix).groupby(self.real.clusters).transform("mean"))

    @cached_property
    def _aids(self) -> tk.Floats:
        """The treatment, and the outcome less its arm's mean, so that no choice made from them shows the effect."""
        real = self.real
        means = [np.nanmean(real.outcome[real.treated == arm]) for arm in (0, 1)]
        return np.column_stack([real.treated, real.outcome - self._as_received(np.array(means))])

    @cached_property
    def _donors(self) -> dict[tk.Name, tk.Indices]:
        return choose_donors(self.real.covariates, np.nan_to_num(self._aids), np.random.default_rng([self.seed, 0]))

    @cached_property
    def _features(self) -> tk.Floats:
        blocks = [each.matrix[self._donors.get(each.name, slice(None))] for each in self.real.covariates]
        return standardised(np.hstack([np.empty((len(self.real.treated), 0)), *blocks]))

    @cached_property
    def _clipped(self) -> tk.Floats:
        return np.clip(self._features, -CURVED_RANGE, CURVED_RANGE)


def _with_confounding(log_odds: tk.Floats, outcome_curve: tk.Floats, treated: tk.Floats) -> tk.Floats:
    """Let treatment go with the outcome's curve as much as it does in the table.

    A flexible fit of a 0/1 target is shrunk, which would weaken just the confounding that a simple model misses.
    """
    slopes = CHANCES.slope(log_odds)
    curve = outcome_curve - np.average(outcome_curve, weights=slopes)
    if not (information := slopes @ curve**2):
        return log_odds
    keep = beyond_chance(float((treated - expit(log_odds)) @ curve / np.sqrt(information)))
    columns = np.column_stack([curve, np.ones(len(curve))])
    return np.asarray(log_odds + keep * columns @ CHANCES.refit(log_odds, columns, treated, [FREE, FREE]))


def _examples(values: tk.Floats) -> list[int]:
    """A row with 0, and one with 1."""
    return [int(np.argmax(values == value)) for value in (0, 1)]
