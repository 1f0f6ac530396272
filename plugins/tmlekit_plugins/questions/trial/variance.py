"""The variance of a trial's estimate: that of its influence values, less the part that the design balances.

An influence value has a part (arm drawn - its chance) x f(stratum). Blocks and minimisation hold the sum of that part
near 0, so it is regressed out, and only the imbalance that was left counts (Wang, Susukida, Mojtabai, Amin-Esmaeili and
Rosenblum, 2023). Each residual is corrected for its leverage. Without covariates this gives Welch's test under simple
randomisation, and the paired t test for pairs.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import numpy as np

import tmlekit as tk

from .allocation import Allocation
from .terms import totals_by

MOST_LEVERAGE = 0.5


class Randomisation(tk.Options):
    """For a randomised trial: it credits the strata of ``tk.Trial``, and makes no allowance for the models' errors.

    Where its formula does not apply, as with an arm without events, it is ``finite_sample`` with ``remainder=0``.
    """

    description: ClassVar[str] = (
        "the variance of the estimated influence curve over the randomised units, less any part that the design "
        "balances, with a correction for leverage and Satterthwaite's degrees of freedom"
    )
    honours_strata: ClassVar[bool] = True
    is_quick: ClassVar[bool] = True

    def estimate(self, task: tk.VarianceTask) -> tk.Uncertainty:
        allocation = None if task.fit is None or task.strata is not None else Allocation.of(task.fit)
        if allocation is None or not all(map(_is_plain, task.tracks)):
            general: tk.VarianceEstimator = tk.resolve("variance", {"name": "finite_sample", "remainder": 0})
            return general.estimate(task)
        means = [
            _corrected(track, mean, task.units, allocation) for track, mean in zip(task.tracks, task.means, strict=True)
        ]
        influence = np.column_stack([mean.influence for mean in means]) @ task.gradient.T
        residuals, imbalances, freedom = _without_balanced(_centred_totals(influence, task.clusters), allocation)
        covariance = residuals.T @ residuals + imbalances.T @ imbalances
        sizes = allocation.assigned.sum(axis=0)
        spare = max(sizes.sum() - len(sizes), 2)
        if task.clusters is not None and any(
            np.ptp(track.initial[0]) > 1e-9 * np.ptp(track.outcome.bounds) for track in task.tracks
        ):
            covariance *= spare / (spare - 1)  # with few clusters, choosing how to adjust costs a degree of freedom

        # Welch's formula, with each arm counted as in the smallest of the means that a quantity is made of.
        counts = np.where(task.gradient[..., None] != 0, [mean.counts for mean in means], np.inf).min(axis=1)
        by_arm = (residuals**2).T @ allocation.assigned + 1e-300
        shares = by_arm / by_arm.sum(axis=1, keepdims=True)
        welch = 1 / (shares**2 / np.maximum(np.minimum(counts, sizes) - 1, 1)).sum(axis=1)
        return tk.Uncertainty(covariance, np.maximum(welch * freedom / spare, 1))

    def covariance_of_mean(self, influence: tk.Floats, fit: tk.Fit) -> tk.Floats:
        """What the design balances is no part of the correlation between outcomes either.

        Parameters
        ----------
        influence
            Shape (rows, estimates).
        fit
            Of any one of the outcomes.
        """
        sample = fit.sample
        if sample.strata is not None or (allocation := Allocation.of(fit)) is None:
            return tk.Units(sample.size, sample.clusters, sample.strata).covariance_of_mean(influence)
        residuals, imbalances, _ = _without_balanced(_centred_totals(influence, sample.clusters), allocation)
        return np.asarray(residuals.T @ residuals + imbalances.T @ imbalances)


def _centred_totals(influence: tk.Floats, clusters: tk.Indices | None) -> tk.Floats:
    totals = influence if clusters is None else totals_by(clusters, influence)
    return np.asarray((totals - totals.mean(axis=0)) / len(influence))


def _is_plain(track: tk.Track) -> bool:
    """Whether it is a mean after one step, of outcomes that vary."""
    return len(track.stages) == 1 and track.basis is None and track.common_outcome is None


class _Mean(NamedTuple):
    influence: tk.Floats
    counts: tk.Floats  # (arms,) the effective number of units that it rests on; infinite for an arm that it lacks


def _corrected(track: tk.Track, mean: tk.MeanEstimate, units: tk.Units, allocation: Allocation) -> _Mean:
    """Targeting scales the weights to their expected total, and shrinks the residuals of heavy units the most."""
    stage = track.stages[0]
    rows, weights = stage.follow_up.rows[stage.followers], track.follower_weights(0)
    total = np.abs(weights).sum()
    shares = np.bincount(units.of_row[rows], np.abs(weights) / total, minlength=units.count)
    sums, squares = shares @ allocation.assigned, shares**2 @ allocation.assigned
    counts = np.divide(sums**2, squares, out=np.full(len(sums), np.inf), where=squares > 0)
    if not mean.roots:
        return _Mean(mean.influence, counts)
    # The regression on the design corrects for the leverage that a unit would have if all in its arm weighed alike.
    usual = (sums / np.maximum(allocation.assigned.sum(axis=0), 1))[allocation.arms]
    leverage = np.sqrt((1 - np.minimum(usual, MOST_LEVERAGE)) / (1 - np.minimum(shares, MOST_LEVERAGE)))
    scale = (np.abs(track.weights) @ track.population) / total * leverage[units.of_row[rows]]
    errors = mean.targets[0][stage.followers] - stage.of_followers(mean.predictions[0])
    influence = mean.influence.copy()
    influence[rows] += (scale - 1) * weights * errors
    return _Mean(influence, counts)


def _without_balanced(totals: tk.Floats, allocation: Allocation) -> tuple[tk.Floats, tk.Floats, float]:
    """What each residual and each stratum's imbalance add to the estimate, and the degrees of freedom that are left."""
    residuals, leverage, constant = totals.copy(), np.zeros(len(totals)), np.ones(len(totals))
    imbalances, freedom = [], len(totals) - 1.0
    for members, balanced in _balanced_terms(allocation):
        basis, singular, _ = np.linalg.svd(balanced, full_matrices=False)
        basis = basis[:, singular > 1e-8]
        explained = basis @ (basis.T @ totals[members])
        residuals[members] -= explained
        constant[members] -= basis @ basis.sum(axis=0)
        leverage[members] = np.vecdot(basis, basis)
        imbalances.append(explained.sum(axis=0))
        freedom -= basis.shape[1] - np.sum(basis.sum(axis=0) ** 2) / len(members)  # but an imbalance gives some back
    leverage += constant**2 / (constant @ constant + 1e-300)  # the estimate itself takes a degree of freedom
    return residuals * (constant / np.sqrt(np.maximum(1 - leverage, 1e-6)))[:, None], np.array(imbalances), freedom


def _balanced_terms(allocation: Allocation) -> Iterator[tuple[tk.Indices, tk.Floats]]:
    """Sets of units that are balanced apart from the others, each with the columns whose sums are held near 0."""
    surprises, everybody = allocation.surprises[:, 1:], np.arange(len(allocation.arms))
    if not allocation.factors:
        yield everybody, surprises
    elif allocation.is_minimised:
        levels = np.hstack([factor[:, None] == np.unique(factor) for factor in allocation.factors])
        yield everybody, np.hstack([levels * arm[:, None] for arm in surprises.T])
    else:
        (strata,) = allocation.factors
        for members in np.split(np.argsort(strata, kind="stable"), np.bincount(strata).cumsum()[:-1]):
            yield members, surprises[members]
