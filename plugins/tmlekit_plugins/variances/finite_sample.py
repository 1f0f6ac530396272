"""The influence-curve variance, with corrections that matter in real samples and vanish in large ones."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.variances.no_events import rule_of_three, variances_without_events
from tmlekit_plugins.variances.robust import missed_covariance, missed_variances

MOST_LEVERAGE = 0.5
MANY_CELLS = 5_000_000
FEWEST_FREEDOM = 6
LEVERAGE_POWERS = 4  # of the series for 1 / (1 - h), which then cannot exceed 5
MOST_MODEL_ERROR = 3.0
TINY = 1e-300


class FiniteSample(tk.Options):
    """Corrects the residuals for the shrinking that targeting causes, and uses a t interval.

    Each step's weights are scaled to the total that they should have, and the residuals of a row or cluster with a
    share h of that total are divided by 1 - h, as a jackknife would. The degrees of freedom are Satterthwaite's,
    and so are few when a few rows or clusters carry the weight; but at least 6, or one less than an arm has of those.
    """

    remainder: pydantic.NonNegativeFloat = 2.0
    """The variance is multiplied by 1 + remainder x m / sqrt(rows), for the models' errors that influence values omit.

    If each mean in an estimand is under one level of one treatment, m is 2 (B / s)^2, up to 3. B is the confounding
    that the models found beyond straight lines, and s is the standard error from the mean's residuals. Otherwise m is
    the root of the number of treatments. It is 0 if the models give all rows the same prediction and the same weight.
    """

    honours_strata: ClassVar[bool] = True
    is_quick: ClassVar[bool] = True

    @property
    def description(self) -> str:
        factor = " and an allowance for the models' errors" if self.remainder else ""
        return (
            f"the variance of the estimated influence curve, with a finite-sample correction for leverage{factor}, "
            "and Satterthwaite's degrees of freedom"
        )

    def estimate(self, task: tk.VarianceTask) -> tk.Uncertainty:
        units = task.units
        influence = np.array([mean.influence for mean in task.means])  # (means, rows)
        # Each unit's expected part in each mean's variance. It sets only the degrees of freedom, so may be coarse.
        expected = np.zeros((len(influence), units.count), np.float32 if influence.size > MANY_CELLS else float)
        model_errors = np.full(len(influence), np.nan)  # unless they were measured
        measured = {} if task.fit is None else task.fit.predictions.curved_confounding
        for index, (track, mean) in enumerate(zip(task.tracks, task.means, strict=True)):
            curved = measured.get((track.key.policy, track.key.endpoint)) if track.basis is None else None
            for step in (_steps if track.basis is None else _projection_steps)(track, mean, units):
                expected[index, units.of_row[step.rows]] += step.expected_squares
                if mean.roots:  # only targeting rescales the weights and shrinks the residuals
                    influence[index, step.rows] += step.correction
                if curved is not None:
                    model_errors[index] = _model_error(curved, step.variance)
        covariance = units.covariance_of_mean(influence.T)
        covariance += np.diag(variances_without_events(task))
        is_adjusted = not all(map(_is_unadjusted, task.tracks))
        if is_adjusted:
            # With few events, the heaviest rows most likely have none, and so show none of their variance.
            covariance += missed_covariance(task, [at for at in task.with_few_events if task.means[at].predictions])
        remainder = self.remainder if is_adjusted else 0.0
        # Means that are compared get the same kind of allowance, so that what they share still cancels.
        is_measured = ~((task.gradient != 0) & np.isnan(model_errors)).any(axis=1, keepdims=True)
        assumed = np.sqrt([_count_treatments(track) for track in task.tracks])
        model_errors = np.where(is_measured, np.nan_to_num(model_errors), assumed)
        gradient = task.gradient * np.sqrt(1 + remainder * model_errors / np.sqrt(task.study_size or units.size))
        covariance = gradient @ covariance @ gradient.T
        freedom = _satterthwaite(expected, task.gradient, units)
        if freedom.min() < FEWEST_FREEDOM:
            freedom = np.maximum(freedom, _least_freedom(task))
        return tk.Uncertainty(_symmetric(covariance), freedom)

    def estimate_many(self, means: tk.ManyMeans, gradient: tk.Floats) -> tk.Uncertainty:
        """The same for one step and two arms, which share no row, with the outcomes side by side.

        Parameters
        ----------
        means, gradient
            As in ``tk.VarianceEstimator``.
        """
        units, size = means.units, means.units.size
        shares = means.follower_weights / means.follower_weights.sum(axis=2, keepdims=True)
        of_units = units.totals(shares)
        leverage = shares if units.clusters is None else of_units[..., units.clusters]
        covariances = means.covariances(shares * _scale(size, leverage, units))
        is_adjusted = _vary(means.clever) | _vary(means.predictions)
        if means.are_binary:
            added = means.are_constant * rule_of_three(means.effective_sizes)
            added += (is_adjusted & means.have_few_events) * missed_variances(means)
            covariances += added.T[:, :, None] * np.eye(len(added))
        variances, curved = np.vecdot(shares**2, means.errors**2), means.curved_confounding
        model_errors = np.ones(variances.shape) if curved is None else _model_error(curved, variances)
        widening = np.sqrt(1 + is_adjusted * self.remainder * model_errors / np.sqrt(size)).T
        covariances *= widening[:, :, None] * widening[:, None]

        spread = variances / np.vecdot(shares, shares)
        parts = spread * gradient.T**2
        expected = np.einsum("ak,aku->ku", parts / parts.max(axis=0).clip(TINY), of_units**2)
        freedom = _freedom(expected.sum(axis=1), np.vecdot(expected, expected), units)
        least = np.minimum(np.count_nonzero(of_units, axis=2).min(axis=0) - 1, FEWEST_FREEDOM)
        return tk.Uncertainty(covariances, np.maximum(freedom, np.minimum(least, units.degrees_of_freedom)))


def _model_error(curved_confounding: float | tk.Floats, residual_variance: float | tk.Floats) -> tk.Floats:
    """m = 2 (B / s)^2, up to its limit."""
    doubled = 2 * np.square(curved_confounding)
    return np.asarray(doubled / (np.maximum(residual_variance, doubled / MOST_MODEL_ERROR) + TINY))


def _scale(at_risk: float, leverage: tk.Floats, units: tk.Units) -> tk.Floats:
    return np.asarray(at_risk * (1 - 1 / units.count) / (1 - np.minimum(leverage, MOST_LEVERAGE)))


def _vary(values: tk.Floats) -> tk.Mask:
    """For each outcome, whether either arm's values differ between rows."""
    largest = values.max(axis=2)
    return np.asarray((largest - values.min(axis=2) > 1e-9 * np.abs(largest)).any(axis=0))


class Step(NamedTuple):
    """The followers of one step."""

    rows: tk.Indices
    correction: tk.Floats  # what to add to their influence values
    expected_squares: tk.Floats  # of their unit's residual, if all residuals had one variance
    variance: float  # what their residuals add to the estimate's, if rows are independent


def _steps(track: tk.Track, mean: tk.MeanEstimate, units: tk.Units) -> Iterator[Step]:
    # If the models were right, the followers' weights would add up to that of everybody still at risk.
    at_risk = float(np.abs(track.weights) @ track.population)
    for stage, predicted, target in zip(track.stages, mean.predictions, mean.targets, strict=False):
        rows = stage.follow_up.rows[stage.followers]
        weights = track.weights[rows] * stage.of_followers(stage.clever)
        if (total := np.abs(weights).sum()) == 0:
            return
        shares = np.abs(weights) / total
        residuals = weights / total * (target[stage.followers] - stage.of_followers(predicted))
        leverage = units.total_beside(rows, shares)
        scale = _scale(at_risk, leverage, units)
        spread = at_risk**2 * (residuals @ residuals) / (shares @ shares)
        # Rows of one cluster all carry the same expected square, which is added once.
        yield Step(rows, residuals * (scale - total), spread * leverage**2, float(residuals @ residuals))
        at_risk *= float(shares @ stage.follow_up.continues[stage.followers])


def _projection_steps(track: tk.Track, mean: tk.MeanEstimate, units: tk.Units) -> Iterator[Step]:
    """The same for a coefficient. Targeting is then a weighted regression of the followers' residuals on the terms V.

    So a residual counts by the followers' own G = sum(H V V'), which is far from the population's where an arm has
    few rows. And the leverage of a row or cluster is a matrix, G^-1 times its part of G.
    """
    assert track.basis is not None
    terms, triangle = np.linalg.qr(track.basis)  # orthogonal terms keep G well scaled
    wanted = np.linalg.inv(triangle)[track.term] * len(terms)
    for stage, predicted, target in zip(track.stages, mean.predictions, mean.targets, strict=False):
        rows, clever = stage.follow_up.rows[stage.followers], stage.of_followers(stage.clever)
        own, weights = terms[rows], track.weights[rows] * clever
        if not weights.any():
            return
        solved = own @ np.linalg.pinv((own.T * weights) @ own, hermitian=True)
        loadings = first = solved @ wanted
        for _ in range(LEVERAGE_POWERS):
            totals = np.array([units.total_beside(rows, column) for column in own.T * (weights * loadings)])
            loadings = first + np.vecdot(solved, totals.T)
        errors = target[stage.followers] - stage.of_followers(predicted)
        correction = (weights * loadings * (1 - 1 / units.count) - track.loadings[rows] * clever) * errors
        sizes = np.abs(weights * first)
        squares = float(np.sum((sizes * errors) ** 2))
        spread = squares / (sizes @ sizes + TINY)
        yield Step(rows, correction, spread * units.total_beside(rows, sizes) ** 2, squares / len(terms) ** 2)
        wanted = own.T @ (weights * first * stage.follow_up.continues[stage.followers])


def _count_treatments(track: tk.Track) -> int:
    """At how many steps the policy sets a treatment, and at least 1."""
    assignments = [stage.assignment for stage in track.stages]
    return max(sum(given.kind != "natural" and not given.admits_everybody for given in assignments), 1)


def _is_unadjusted(track: tk.Track) -> bool:
    """Whether the estimate is a plain mean of one arm, or its Kaplan-Meier estimate."""
    if len(track.stages) > 1:
        return False
    return all(
        values.max() - values.min() <= 1e-9 * abs(values.max()) for values in (track.initial[0], track.stages[0].clever)
    )


def _satterthwaite(expected: tk.Floats, gradient: tk.Floats, units: tk.Units) -> tk.Floats:
    """With v each unit's expected part in a quantity's variance, the count is sum(v)^2 / sum(v^2), less one."""
    expected /= expected.max() or 1
    slopes = (gradient / np.abs(gradient).max(axis=1, keepdims=True, initial=TINY)) ** 2
    squares = np.vecdot(slopes @ (expected @ expected.T), slopes)
    return _freedom(slopes @ expected.sum(axis=1), squares, units)


def _freedom(totals: tk.Floats, squares: tk.Floats, units: tk.Units) -> tk.Floats:
    effective = np.where(squares > 0, totals**2 / (squares + TINY), units.count)
    # Each further stratum takes its share of them.
    return np.asarray(np.maximum((effective - 1) * units.degrees_of_freedom / (units.count - 1), 1))


def _least_freedom(task: tk.VarianceTask) -> tk.Floats:
    """One heavy row or cluster cannot make the t statistic large: it swells the standard error as much as the error."""
    units, counts = task.units, []
    for track in task.tracks:
        rows, weights = track.last_followers
        counts.append(np.count_nonzero(np.bincount(units.of_row[rows[weights != 0]])))
    in_smallest_arm = np.where(task.gradient != 0, counts, units.count).min(axis=1)
    return np.asarray(np.minimum(in_smallest_arm - 1, min(FEWEST_FREEDOM, units.degrees_of_freedom)), dtype=float)


def _symmetric(covariance: tk.Floats) -> tk.Floats:
    """Without the rounding errors that could make a variance of zero negative."""
    mended = (covariance + covariance.T) / 2
    np.fill_diagonal(mended, mended.diagonal().clip(0))
    return mended
