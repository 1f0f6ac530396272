"""The plain regressions under a rehearsal's worlds. A binary target is modelled on the log odds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, StratifiedKFold

import tmlekit as tk

PENALTIES = np.logspace(-0.5, 3.5, 7)  # for standardised columns
UNPENALISED = 1e3  # scales a column until the penalty cannot reach it


@dataclass(frozen=True)
class Scale:
    """The scale on which effects add up."""

    is_binary: bool

    def mean(self, predictor: tk.Floats) -> tk.Floats:
        return expit(predictor) if self.is_binary else predictor

    def slope(self, predictor: tk.Floats) -> tk.Floats:
        """The derivative of the mean."""
        return expit(predictor) * expit(-predictor) if self.is_binary else np.ones_like(predictor)

    def ridge(self, features: tk.Floats, target: tk.Floats) -> tuple[float, tk.Floats]:
        """The intercept and coefficients of a ridge regression, with its penalty chosen by cross-validation."""
        folds = int(min(4, target.sum(), (1 - target).sum())) if self.is_binary else 2
        if not features.shape[1] or folds < 2:
            return float(logit(target.mean()) if self.is_binary else target.mean()), np.zeros(features.shape[1])
        if not self.is_binary:
            model = RidgeCV(PENALTIES).fit(features, target)
            return float(model.intercept_), model.coef_
        splits = StratifiedKFold(folds, shuffle=True, random_state=0)
        learner = LogisticRegression(solver="newton-cholesky")
        search = GridSearchCV(learner, {"C": 1 / PENALTIES}, scoring="neg_log_loss", cv=splits).fit(features, target)
        return float(search.best_estimator_.intercept_[0]), search.best_estimator_.coef_[0]

    def refit(self, offset: tk.Floats, columns: tk.Floats, target: tk.Floats, bounds: list[tk.Bounds]) -> tk.Floats:
        """Maximum likelihood coefficients of a few columns, shape (rows, count), on top of an offset."""
        units = np.sqrt(np.mean(columns**2, axis=0))
        units[units == 0] = 1
        spread = 1.0 if self.is_binary else float(np.std(target - offset)) or 1.0
        units, scaled = units / spread, spread * columns / units

        def loss(coefficients: tk.Floats) -> tuple[float, tk.Floats]:
            predictor = offset + scaled @ coefficients
            errors = self.mean(predictor) - target
            losses = np.logaddexp(0, predictor) - target * predictor if self.is_binary else errors**2 / 2
            return float(losses.mean()) / spread**2, errors @ scaled / len(target) / spread**2

        limits = [(low * unit, high * unit) for (low, high), unit in zip(bounds, units, strict=True)]
        return np.asarray(minimize(loss, np.zeros(len(units)), jac=True, method="L-BFGS-B", bounds=limits).x / units)


def standardised(matrix: tk.Floats) -> tk.Floats:
    """Each column that varies, with mean 0 and variance 1."""
    varying = matrix[:, np.ptp(matrix, axis=0) > 0]
    return np.asarray((varying - varying.mean(axis=0)) / varying.std(axis=0))


def beyond_chance(z_score: float) -> float:
    """The share of an estimate to keep: none within one standard error of zero, and nearly all far beyond."""
    return 1 - 1 / z_score**2 if abs(z_score) > 1 else 0.0
