"""The distribution of a dose given the history, for the chance of a dose within any window."""

from dataclasses import dataclass

import numpy as np

import tmlekit as tk

LEAST_SPREAD = 0.2  # as a share of the mean one
SMALLEST_CHANCE = 1e-12  # keeps every ratio finite
POOLED_FOLLOWERS = 5
QUANTILES = 512  # at which the residuals' distribution is kept


@dataclass(frozen=True, eq=False)
class DoseModel:
    """dose = mean(history) + spread(history) x a residual of any distribution. Arrays have shape (rows at risk,)."""

    received: tk.Floats
    mean: tk.Floats
    spread: tk.Floats
    weights: tk.Floats
    residuals: tk.Floats  # evenly spaced quantiles

    @staticmethod
    def fit(models: tk.Models, step: int) -> "DoseModel":
        received = np.asarray(models.sample.received[step])
        mean = _held_out_mean(models, "dose", step, received)
        distances = np.abs(received - mean)
        spread = _held_out_mean(models, "spread of the dose", step, distances)
        spread = np.maximum(spread, LEAST_SPREAD * distances.mean() or 1.0)
        weights = np.ones(len(received)) if models.weights is None else models.weights[models.sample.steps[step].rows]
        shares = np.linspace(0, 1, QUANTILES)
        residuals = np.quantile((received - mean) / spread, shares, weights=weights, method="inverted_cdf")
        return DoseModel(received, mean, spread, weights, residuals)

    def chance_of(self, window: tk.Mask) -> tk.Floats:
        """Each row's chance of a dose like those of the rows in the window, which are neighbours in dose."""
        if window.all():
            return np.ones(len(window))
        inside = self.received[window]
        lowest, highest = inside.min(), inside.max()
        # The window ends halfway to the next doses, which gives a heap on one dose some width.
        low = (lowest + self.received.max(where=self.received < lowest, initial=-np.inf)) / 2
        high = (highest + self.received.min(where=self.received > highest, initial=np.inf)) / 2
        return _calibrated(self._chance_below(high) - self._chance_below(low), window, self.weights)

    def _chance_below(self, dose: float) -> tk.Floats:
        return np.asarray(np.interp((dose - self.mean) / self.spread, self.residuals, np.linspace(0, 1, QUANTILES)))


def window_ratio(window: tk.Mask, models: tk.Models, step: int) -> tk.Floats:
    """1 over each row's chance of a dose in the window, for the dose received and for the one given."""
    if DoseModel not in models.shared:
        models.workers.expect(2)
        models.shared[DoseModel] = DoseModel.fit(models, step)
    chances = np.maximum(models.shared[DoseModel].chance_of(window), SMALLEST_CHANCE)
    return np.asarray(np.array([window, np.ones_like(window)]) / chances)


def _held_out_mean(models: tk.Models, name: str, step: int, values: tk.Floats) -> tk.Floats:
    """The propensity learner's regression of these values on the history. A classifier gets them scaled to [0, 1]."""
    features, low, width = models.design.features(step, with_treatment=False), values.min(), np.ptp(values) or 1.0
    if "continuous" in tk.Supports.of(models.learners.propensity).kinds:
        model, low, width = models.fit(name, step, models.sample.treatment, features, values[None], "continuous"), 0, 1
    else:
        model = models.fit(name, step, models.sample.treatment, features, (values[None] - low) / width, "fractional")
    mean: tk.Floats = low + width * model.predict_by_fold(features, models.folds_of(features))[0]
    return mean


def _calibrated(chances: tk.Floats, window: tk.Mask, weights: tk.Floats) -> tk.Floats:
    """The rising function of the chances that best matches who is in the window.

    It mends what mean and spread miss, such as a heap at zero, and makes the window's weights sum to the whole table's.
    """
    from scipy.optimize import isotonic_regression

    counted = weights > 0
    within = np.sort(chances[window & counted])
    # The least likely rows are pooled until a few lie in the window, so that no single row stands for them all.
    floor = within[:POOLED_FOLLOWERS].max(initial=0)
    points, ties = np.unique(np.maximum(chances, floor)[counted], return_inverse=True)
    sizes, hits = np.bincount(ties, weights[counted]), np.bincount(ties, (weights * window)[counted])
    calibrated = np.interp(chances, points, isotonic_regression(hits / sizes, weights=sizes).x)
    # Pooling must not hide a long run of rows with nobody in the window.
    unmatched = chances < within.min(initial=1)
    return np.where(unmatched, np.minimum(calibrated, 1 / (1 + np.count_nonzero(unmatched))), calibrated)
