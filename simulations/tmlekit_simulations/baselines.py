"""The estimators that TMLE is compared with. Each replaces the targeting step and keeps the core's fits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

import tmlekit as tk

Solver = Callable[[Sequence[tk.Track]], Sequence[tk.MeanEstimate]]


def glm_estimator() -> tk.TMLE:
    return tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)


def plug_in(tracks: Sequence[tk.Track]) -> list[tk.MeanEstimate]:
    return [tk.recurse([track])[0] for track in tracks]


def one_step(tracks: Sequence[tk.Track]) -> list[tk.MeanEstimate]:
    """The plug-in, plus the mean of its influence values."""
    estimates = []
    for track, mean in zip(tracks, plug_in(tracks), strict=True):
        correction = float(mean.influence.mean())
        population = track.weights if track.population is None else track.weights * track.population
        centred = mean.influence - correction * population
        estimates.append(tk.MeanEstimate(mean.value + correction, centred, mean.predictions, mean.targets))
    return estimates


def weighted_mean(tracks: Sequence[tk.Track]) -> list[tk.MeanEstimate]:
    """Hajek's mean: each row's outcome, weighted by its density ratio at the step where the outcome is settled."""
    estimates = []
    for track in tracks:
        weights, outcomes = np.zeros((2, len(track.weights)))
        for stage in track.stages:
            follow_up = stage.follow_up
            # A row that goes on is written again at its next step.
            weights[follow_up.rows] = (stage.fitted * stage.clever).sum(axis=0)
            outcomes[follow_up.rows] = follow_up.outcome
        weights *= track.weights
        weights /= weights.mean()
        value = float(weights @ outcomes) / len(weights)
        estimates.append(tk.MeanEstimate(value, weights * (outcomes - value)))
    return estimates


@dataclass(frozen=True)
class OnSameFits:
    """Fit the models of ``estimator``, then let ``solver(tracks)`` give each mean and its influence values."""

    estimator: tk.TMLE = field(default_factory=glm_estimator)
    solver: Solver | None = None
    intervals: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.estimator, tk.TMLE):
            raise tk.OptionError(f"{type(self).__name__} takes the tk.TMLE whose fits it uses, not {self.estimator!r}.")
        # TMLE's default variance corrects for what targeting does to residuals, which another solver does not do.
        if self.solver is not None and "variance" not in self.estimator.model_fields_set:
            object.__setattr__(self, "estimator", self.estimator.replace(variance="influence"))


@dataclass(frozen=True)
class AIPW(OnSameFits):
    """Augmented inverse probability weighting."""

    solver: Solver = one_step


@dataclass(frozen=True)
class IPW(OnSameFits):
    """Normalised inverse probability weighting. Its influence values treat the propensities as known."""

    solver: Solver = weighted_mean


@dataclass(frozen=True)
class GComputation(OnSameFits):
    """The outcome model's plug-in. Only a variance that refits suits it: with one, pass ``intervals=True``."""

    solver: Solver = plug_in
    intervals: bool = False


def _without_covariates() -> tk.TMLE:
    blind = {"name": "subset", "learner": "glm", "covariates": []}
    models = glm_estimator().replace(outcome_learner=blind, propensity_learner=blind)
    return models.replace(link="identity", propensity_bound=0, variance="influence")


@dataclass(frozen=True)
class Unadjusted(OnSameFits):
    """The crude comparison, from models that see the treatment alone."""

    estimator: tk.TMLE = field(default_factory=_without_covariates, init=False)


BASELINES: dict[str, type[OnSameFits]] = {
    "unadjusted": Unadjusted,
    "g_computation": GComputation,
    "ipw": IPW,
    "aipw": AIPW,
}
