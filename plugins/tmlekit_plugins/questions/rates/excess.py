"""The default model of a count beside its time at risk.

With r the crude rate, the bias of a rate depends only on the error in predicting the excess, count - r x time. That is
less noisy than the count, and so is learned better. The count is then predicted as the excess plus r x time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import tmlekit as tk


def learner_of(counted: tk.FollowUp, timed: tk.FollowUp, is_count: bool, models: tk.Models) -> Any:
    """The learner of the count, or of the time. One that the user chose is given the count itself."""
    chosen, sample = models.learners.outcome, models.sample
    if chosen != tk.resolve("outcome_learner", "super_learner") or sample.treatment.levels is None:
        return chosen
    if (__name__, timed) not in models.shared:
        models.shared[__name__, timed] = _regression("time at risk", timed.outcome, timed.observed, models)
    times = models.shared[__name__, timed]
    if not is_count:
        return _Fitted(times)
    rate = float(counted.outcome.sum() / timed.outcome.sum())
    excesses = _regression("excess count", counted.outcome - rate * timed.outcome, timed.observed, models)
    return _Fitted([_Count(excess, time, rate) for excess, time in zip(excesses, times, strict=True)])


def _regression(name: str, values: tk.Floats, observed: tk.Mask, models: tk.Models) -> Sequence[tk.Predictor]:
    described = tk.Outcome("continuous", (values[observed].min(), values[observed].max()), False)
    features = models.design.features(0, with_treatment=True)
    return models.fit(f"outcome: {name}", 0, described, features, values[None], "continuous", observed).predictors


@dataclass(frozen=True, eq=False)
class _Count:
    excess: tk.Predictor
    time: tk.Predictor
    rate: float

    def predict(self, features: tk.Features) -> tk.Floats:
        return (self.excess.predict(features) + self.rate * self.time.predict(features)).clip(0)


@dataclass(frozen=True, eq=False)
class _Fitted:
    """A learner whose predictor for each fold is already there."""

    predictors: Sequence[tk.Predictor]
    supports: ClassVar[tk.Supports] = tk.Supports(weights=True)

    def fit(self, task: tk.Task) -> tk.Predictor:
        return self.predictors[0]

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        return self.predictors
