"""The promises of a variance estimator."""

from dataclasses import dataclass, field
from typing import Any
from unittest import SkipTest

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit._base.errors import TmlekitError
from tmlekit.estimator import TMLE
from tmlekit.inference.variance import Uncertainty, VarianceEstimator, VarianceTask
from tmlekit.testing.case import Subject, can_be_sent_to_a_worker, require

ROWS = 400
KNOWN_STD_ERROR = 2 / ROWS**0.5  # of the effect in a trial with equal arms and noise of variance 1


@dataclass
class Witness:
    """Stands between the core and an estimator, to see what that gives before anything is made of it."""

    estimator: VarianceEstimator
    refused: bool = False
    changed_its_input: bool = False
    covariance: Floats = field(default_factory=lambda: np.empty(0))
    std_error: float = np.nan
    width: float = np.nan

    def estimate(self, task: VarianceTask) -> Uncertainty:
        before = task.influence.copy(), task.estimates.copy()
        try:
            given = self.estimator.estimate(task)
        except TmlekitError:
            self.refused = True
            raise
        self.changed_its_input = not all(map(np.array_equal, before, (task.influence, task.estimates)))
        self.covariance = np.array(given.covariance, dtype=float)
        return given


def _trial(subject: Subject, scale: float = 1.0, copies: int = 1, run: int = 0) -> Witness:
    """An estimate from a randomised trial, whose rows may be repeated as clusters."""
    if (key := f"{scale} {copies} {run}") not in subject.fits:
        rng = np.random.default_rng(0)
        w, noise = rng.normal(size=(2, ROWS))
        a = np.arange(ROWS) % 2
        table = {"w": w, "a": a, "y": scale * (3 + a + w + noise / noise.std()), "id": np.arange(ROWS)}
        roles: dict[str, Any] = {"outcome": "y", "treatment": "a", "covariates": ["w"]}
        witness = Witness(subject.component)
        estimator = TMLE(outcome_learner="glm", propensity_learner="glm", folds=1, variance=witness, progress=False)
        try:
            data = {name: np.tile(column, copies) for name, column in table.items()}
            effect = estimator.fit(data, **roles, cluster="id" if copies > 1 else None)["ate"]
            witness.std_error, witness.width = effect.std_error, effect.ci[1] - effect.ci[0]
        except TmlekitError:
            if not (witness.refused and copies > 1):
                raise
        subject.fits[key] = witness
    seen: Witness = subject.fits[key]
    return seen


def is_a_covariance(subject: Subject) -> None:
    """The covariance has a row and a column for each estimate, and is symmetric and positive semi-definite.

    Build it as a cross-product, such as deviations.T @ deviations, and correct it only by scaling.
    """
    covariance = _trial(subject).covariance
    rounding = 1e-9 * np.abs(covariance).max()
    require(np.abs(covariance - covariance.T).max() <= rounding, f"it is not symmetric: {covariance.tolist()}")
    smallest = np.linalg.eigvalsh(covariance)[0]
    require(smallest >= -rounding, f"an eigenvalue of {smallest:.3g}")


def matches_a_known_variance(subject: Subject) -> None:
    """In a randomised trial of 400 rows, the standard error and the interval's width are within 20% of the truth.

    Give the variance of the estimates, not of the influence values: divide theirs by the number of rows.
    """
    trial = _trial(subject)
    require(abs(trial.std_error / KNOWN_STD_ERROR - 1) < 0.2, f"a standard error of {trial.std_error:.3g}, not 0.1")
    require(abs(trial.width / (3.92 * KNOWN_STD_ERROR) - 1) < 0.2, f"an interval {trial.width:.3g} wide, not 0.392")


def follows_the_scale(subject: Subject) -> None:
    """An outcome in other units gives the same standard error in those units.

    The influence values are in the outcome's units already. Remove any fixed floor, cap or tolerance.
    """
    for scale in (1e-3, 1e3):
        ratio = _trial(subject, scale).std_error / _trial(subject).std_error
        require(abs(ratio / scale - 1) < 0.01, f"an outcome times {scale:g} gave a standard error times {ratio:.4g}")


def honours_clusters(subject: Subject) -> None:
    """Five copies of each row, marked as a cluster, give about the standard error of the rows alone.

    Sum, or resample, by task.clusters when it is not None; or raise a tk.OptionError that refuses clusters.
    """
    clustered = _trial(subject, copies=5)
    if clustered.refused:
        raise SkipTest("it refuses clusters")
    ratio = clustered.std_error / _trial(subject).std_error
    require(abs(ratio - 1) < 0.25, f"the standard error changed by a factor of {ratio:.2f}")


def honours_strata(subject: Subject) -> None:
    """If it declares `honours_strata`, strata that explain the outcome's level do not add to a mean's variance.

    Centre, or resample, within task.strata: `task.units` does the first.
    """
    if not getattr(subject.component, "honours_strata", False):
        raise SkipTest("it does not declare that it honours strata")
    stratum = np.arange(ROWS) // (ROWS // 10)
    data = {"s": stratum, "a": np.arange(ROWS) % 2, "y": 3.0 * stratum + np.random.default_rng(0).normal(size=ROWS)}
    estimator = TMLE(
        outcome_learner="glm", propensity_learner="glm", folds=1, variance=subject.component, progress=False
    )
    mean = estimator.fit(data, outcome="y", treatment="a", covariates=["s"], strata="s")["mean[1]"]
    require(abs(mean.std_error / (2 / ROWS) ** 0.5 - 1) < 0.25, f"a standard error of {mean.std_error:.3g}, not 0.071")


def repeats_under_one_seed(subject: Subject) -> None:
    """The same task gives the same covariance.

    Draw only from np.random.default_rng(task.seed), and keep no state between calls.
    """
    first, second = _trial(subject).covariance, _trial(subject, run=1).covariance
    require(np.allclose(first, second, rtol=1e-10, atol=1e-15), "two runs differ")


def leaves_its_inputs_alone(subject: Subject) -> None:
    """It writes to neither the estimates nor the influence values, which the result keeps.

    Work on a copy: `x = x - centre`, not `x -= centre`.
    """
    require(not _trial(subject).changed_its_input, "they changed")


CHECKS = (
    is_a_covariance,
    matches_a_known_variance,
    follows_the_scale,
    honours_clusters,
    honours_strata,
    repeats_under_one_seed,
    leaves_its_inputs_alone,
    can_be_sent_to_a_worker,
)
