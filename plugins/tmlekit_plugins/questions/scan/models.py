"""Held-out predictions for a block of outcomes. Those by arm have the shape (2, outcomes, rows)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit

import tmlekit as tk

from .ground import Exposure, Ground
from .roots import chances_at, solve
from .terms import COMPONENTS, Curves, OwnShapes, with_terms

SMALLEST_PROBABILITY = 1e-12
LEAST_SHARE = 0.05  # of an outcome's mean risk, below which a linear model's prediction is not believed
PRIOR_PRECISION = 4.0  # of a standardised term's log odds ratio; it steadies the models of rare exposures
EXTREME_CHANCE = 0.005  # beyond which the propensity's logit is no longer a useful term


def fit_exposure(ground: Ground, learners: tk.Learners, curves: Curves | None, treated: tk.Floats) -> Exposure:
    """The propensity of one treatment among many: by its learner, or by ridge regression on the shared terms."""
    features, learner = ground.features.without_treatment(), learners.propensity
    if curves is not None and ground.exposure_terms is not None:
        shared = [terms for terms in (ground.exposure_terms, ground.outcome_terms) if terms is not None]
        features = with_terms(features, *shared, curves.predicting(treated, only_clear=True))
        learner = tk.resolve("propensity_learner", {"name": "ridge", "penalty": PRIOR_PRECISION / len(treated)})
    model = tk.cross_fit(learner, ground.folded(features, treated, "binary", tk.Treatment((0, 1), True, True)))
    chance = model.predict_by_fold(features, ground.folds)[0]
    if model.gives_weights:
        return Exposure(treated, chance, model.weights_by_fold(features, ground.folds).T)
    return Exposure(treated, chance, 1 / np.maximum([1 - chance, chance], SMALLEST_PROBABILITY))


@dataclass(frozen=True, eq=False)
class OutcomeModels:
    """The models of the outcomes and of their being observed, given one treatment."""

    ground: Ground
    learners: tk.Learners
    exposure: Exposure
    curves: Curves | None
    shares_observation: bool  # whether being observed is modelled on the shared terms too

    def outcomes(self, targets: tk.Floats, outcomes: list[tk.Outcome]) -> tk.Floats:
        """Q, for targets of one kind, with NaN in their gaps."""
        if self.ground.outcome_terms is None:
            return self._fit(self.learners.outcome, self._features, targets, outcomes[0].kind, outcomes)
        predictions = self._least_squares(targets)
        if self._own_shapes is not None:
            self._own_shapes.add_to(predictions, targets)
        if outcomes[0].kind == "binary":
            risks = np.nanmean(targets, axis=1, keepdims=True)
            predictions.clip(LEAST_SHARE * risks, 1 - LEAST_SHARE * (1 - risks), out=predictions)
        return predictions

    def observation(self, observed: tk.Mask) -> tk.Floats:
        """The chance of being observed. Without any gap its shape is (2, 1, rows)."""
        gappy = np.flatnonzero(~observed.all(axis=1))
        chances = np.ones((2, len(observed) if len(gappy) else 1, observed.shape[1]))
        if not len(gappy):
            return chances
        patterns = {line.tobytes(): line for line in observed[gappy]}
        targets = np.array(list(patterns.values()), dtype=float)
        if self.shares_observation and self.ground.outcome_terms is not None:
            predicted = self._discriminant(targets)
        else:
            models = ["observed"] * len(targets)
            predicted = self._fit(self.learners.observation, self._features, targets, "binary", models)
        positions = {pattern: position for position, pattern in enumerate(patterns)}
        chances[:, gappy] = predicted[:, [positions[line.tobytes()] for line in observed[gappy]]]
        return np.maximum(chances, SMALLEST_PROBABILITY, out=chances)

    @cached_property
    def _features(self) -> tk.Features:
        return self.ground.features.with_treatment(self.exposure.treated)

    @cached_property
    def _with_terms(self) -> tk.Features:
        if self.curves is None or self.ground.outcome_terms is None:
            return self._features
        propensity = logit(self.exposure.chance.clip(EXTREME_CHANCE, 1 - EXTREME_CHANCE))
        clear = self.curves.predicting(self.exposure.treated, only_clear=True)
        return with_terms(self._features, self.ground.outcome_terms, propensity[None], clear)

    @cached_property
    def _own_shapes(self) -> OwnShapes | None:
        """Not needed where the outcomes are so few that each is a shared term."""
        terms = self.ground.outcome_terms
        if self.curves is None or terms is None or len(terms) < COMPONENTS:
            return None
        return OwnShapes.of(self.ground, self._with_terms, self.curves.predicting(self.exposure.treated))

    def _least_squares(self, targets: tk.Floats) -> tk.Floats:
        glm = tk.resolve("outcome_learner", "glm")
        return self._fit(glm, self._with_terms, targets, "continuous", [None] * len(targets))

    def _discriminant(self, targets: tk.Floats) -> tk.Floats:
        """Logistic models from least squares: the log odds are its held-out index over its residual variance."""
        weights = self.ground.row_weights / len(self.ground.folds)
        shares, index = targets @ weights, self._least_squares(targets)
        own = np.where(self.exposure.treated, index[1], index[0]) - shares[:, None]
        covariance = np.vecdot(own * weights, targets - shares[:, None]).clip(0)
        slope = (covariance / (own**2 @ weights).clip(1e-300)).clip(0, 1)
        variance = shares * (1 - shares)
        unexplained = np.maximum(variance - slope * covariance, 0.05 * variance).clip(1e-300)
        odds = np.exp(((index - shares[:, None]) * (slope / unexplained)[:, None]).clip(-30, 30))
        odds *= (shares / (1 - shares).clip(1e-12))[:, None]
        level = solve(np.where(self.exposure.treated, odds[1], odds[0]), np.ones((1, 1)), weights[None], shares)
        return chances_at(odds, level[:, None])

    def _fit(
        self, learner: Any, features: tk.Features, targets: tk.Floats, kind: tk.TargetKind, models: list[Any]
    ) -> tk.Floats:
        """All targets at once if the learner can, and otherwise one by one."""
        ground, size = self.ground, len(features)
        predictions, arms = np.empty((2, *targets.shape)), np.arange(2.0)[:, None].repeat(size, axis=1)
        if hasattr(learner, "fit_many"):
            folded = ground.folded(features, np.zeros(size), kind)
            rows = folded.task.features.rows
            if predictors := learner.fit_many(folded, targets if len(rows) == size else targets[:, rows]):
                for fold, predictor in enumerate(predictors):
                    own = features.take(rows := np.flatnonzero(ground.folds == fold))
                    for arm, predicted in zip(arms, predictions, strict=True):
                        predicted[:, rows] = predictor.predict(own.with_treatment(arm[rows])).T
                return predictions
        for index, (target, modelled) in enumerate(zip(targets, models, strict=True)):
            model = tk.cross_fit(learner, ground.folded(features, target, kind, modelled))
            predictions[:, index] = model.predict_by_fold(features, ground.folds, arms)
        return predictions
