"""The promises of a method."""

import warnings
from typing import Any
from unittest import SkipTest

import numpy as np

from tmlekit._base.errors import OptionError, TmlekitWarning
from tmlekit.analysis import Analysis
from tmlekit.estimator import TMLE
from tmlekit.result import Result
from tmlekit.testing.case import Subject, can_be_sent_to_a_worker, require
from tmlekit.testing.estimands import require_same_after_saving

ROWS = 1000
ROLES: dict[str, Any] = {"outcome": "y", "treatment": "a", "covariates": ["w"]}


def _table(scale: float = 1.0) -> dict[str, Any]:
    """Both GLMs are right. The effect is 1 + w: 1 on average, and 1.8 for those whom the weights count."""
    rng = np.random.default_rng(0)
    w, noise = rng.normal(size=(2, ROWS))
    a = rng.random(ROWS) < 1 / (1 + np.exp(-w / 2))
    return {"w": w, "a": a, "y": scale * (a * (1 + w) + 2 * w + noise), "weight": np.where(w > 0, 1, 0.01)}


def _glms(**options: Any) -> TMLE:
    outcome = {"name": "glm", "interactions": "treatment"}
    return TMLE(outcome_learner=outcome, propensity_learner="glm", folds=2, progress=False, **options)


def _fit(subject: Subject, scale: float = 1.0, **roles: Any) -> Result:
    if (key := f"{scale} {roles}") not in subject.fits:
        with warnings.catch_warnings(action="ignore", category=TmlekitWarning):
            subject.fits[key] = _glms(method=subject.component).fit(_table(scale), **ROLES, **roles)
    result: Result = subject.fits[key]
    return result


def finds_a_known_effect(subject: Subject) -> None:
    """With both models right, its estimate is within 0.3 of a true effect of 1, where the crude one is above 2.

    Give each track's mean in the outcome's units, and in the order of the tracks.
    """
    estimate = _fit(subject)["ate"].estimate
    require(abs(estimate - 1) < 0.3, f"an estimate of {estimate:.3g}")


def influence_has_the_right_size(subject: Subject) -> None:
    """Its influence values average about 0, and give between 0.8 and 3 times the efficient standard error.

    Give one value for each row, not divided by their number. If they give no valid interval, set `variance = None`.
    """
    result = _fit(subject)
    if np.isnan(std_error := result["ate"].std_error):
        raise SkipTest("its influence values give no interval")
    ratio = std_error / _glms().target(result.nuisance)["ate"].std_error
    require(0.8 < ratio < 3, f"{ratio:.3g} times TMLE's standard error")
    mean = result.inference.repeats[0].influence[:, 0].mean()
    require(abs(mean) < 0.3 * std_error, f"a mean of {mean / std_error:.2g} standard errors")


def follows_the_scale(subject: Subject) -> None:
    """An outcome in other units gives the same estimate in those units.

    Predictions and outcomes are in the outcome's units already. Remove any fixed floor, cap or tolerance.
    """
    ratio = _fit(subject, 1e3)["ate"].estimate / _fit(subject)["ate"].estimate
    require(abs(ratio / 1e3 - 1) < 0.01, f"an outcome times 1000 gave an estimate times {ratio:.4g}")


def honours_weights(subject: Subject) -> None:
    """Sampling weights move its estimate to the population that they stand for, unless it refuses them.

    Average with `track.average`, and weight each score by `track.weights`; or raise a tk.OptionError.
    """
    try:
        estimate = _fit(subject, weights="weight")["ate"].estimate
    except OptionError as refusal:
        raise SkipTest("it refuses sampling weights") from refusal
    require(abs(estimate - 1.8) < 0.4, f"an estimate of {estimate:.3g}, where the weighted effect is 1.8")


def leaves_its_inputs_alone(subject: Subject) -> None:
    """Run twice on the same fits it gives the same estimates, and so does TMLE before and after it.

    Draw only from np.random.default_rng(task.seed), and write to copies: `x = x + step`, not `x += step`.
    """
    usual, own = _glms(), _glms(method=subject.component)
    with warnings.catch_warnings(action="ignore", category=TmlekitWarning):
        nuisance = own.fit_nuisance(_table(), Analysis(**ROLES))
        before, first, second, after = (one.target(nuisance).inference.values for one in (usual, own, own, usual))
    require(np.array_equal(before, after), "it changed the fitted predictions")
    require(np.allclose(first, second, rtol=1e-10), "two runs differ")


def survives_saving(subject: Subject) -> None:
    """On a saved result it gives the same estimates again.

    A saved result holds no covariates. If it needs `task.features`, excuse this check and say why.
    """
    require_same_after_saving(_fit(subject), method=subject.component)


CHECKS = (
    finds_a_known_effect,
    influence_has_the_right_size,
    follows_the_scale,
    honours_weights,
    leaves_its_inputs_alone,
    survives_saving,
    can_be_sent_to_a_worker,
)
