"""What the models see of a site in place of its name: who was treated there, and who was lost."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

import tmlekit as tk

FEWEST_ROWS = 20  # of a site, to show its own rate of loss
AMPLE_ROWS = 40  # of a site, so that one row's outcome hardly moves its rate of loss
CLEAR_EVIDENCE = 2.5  # standard errors

Summaries = Iterator[tuple[str, tk.Floats]]


@dataclass(frozen=True, eq=False)
class AtRisk:
    """The rows at risk at one step. Each method gives every row the value of its site."""

    site: tk.Name
    codes: tk.Indices
    weights: tk.Floats
    covariates: tk.Floats  # (rows, encoded baseline columns)

    def total(self, values: tk.Floats | tk.Mask) -> tk.Floats:
        return np.asarray(np.bincount(self.codes, values)[self.codes], dtype=float)

    def mean(self, values: tk.Floats | tk.Mask) -> tk.Floats:
        totals = self.total(self.weights)
        return self.total(self.weights * values) / np.where(totals > 0, totals, 1)

    def mean_among(self, values: tk.Floats | tk.Mask, among: tk.Mask) -> tk.Floats:
        """A site without any such row gets the mean of all sites."""
        weights = self.weights * among
        totals, overall = self.total(weights), weights @ values / (weights.sum() or 1)
        means = np.full(len(totals), overall)
        np.divide(self.total(weights * values), totals, out=means, where=totals > 0)
        return means

    def log_odds(self, share: tk.Floats, among: tk.Mask) -> tk.Floats:
        """Of a share of some rows, with half a row added to each side."""
        sizes = self.total(among)
        return np.asarray(logit((share * sizes + 0.5) / (sizes + 1)))

    def case_mix(self, values: tk.Floats | tk.Mask) -> tk.Floats:
        """One number for the site's means of all covariates: the values that they predict within sites."""
        covariates = self.covariates
        within = np.array([column - self.mean(column) for column in covariates.T]).reshape(-1, len(self.codes))
        # Columns that are constant within sites leave only rounding errors, which must not be scaled up.
        scale = np.abs(covariates - covariates.mean(axis=0)).max(axis=0, initial=0)[:, None] + 1e-300
        gram = (within / scale * self.weights) @ (within / scale).T
        slopes = np.linalg.solve(gram + 1e-6 * np.eye(len(gram)), within / scale @ (self.weights * values))
        return self.mean(covariates @ (slopes / scale[:, 0]))


def summaries(
    sample: tk.Sample, step: int, site: tk.Name, codes: tk.Indices, covariates: tk.Floats, encoded: Sequence[tk.Encoded]
) -> Summaries:
    """One step's summaries of each row's site, with their labels, for the rows at risk."""
    rows, observed = sample.steps[step].rows, sample.steps[step].observed
    weights = np.ones(len(rows)) if sample.weights is None else sample.weights[rows]
    at_risk = AtRisk(site, codes[rows], weights, covariates[rows])
    # A step without a treatment of its own is under the latest one.
    treatment, given, given_at = [item for item in encoded if item.variable.is_treatment and item.step <= step][-1]
    received = given[np.searchsorted(sample.steps[given_at].rows, rows)]
    if not observed.all():
        yield from _of_observation(at_risk, treatment, received, observed)
    if sample.times is not None:
        yield from _of_loss(at_risk, treatment, received, sample.times, sample.endpoints[-1].horizon)
    if given_at == step:
        yield from _of_treatment(at_risk, treatment, received)


def _of_treatment(at_risk: AtRisk, treatment: tk.Variable, received: tk.Floats) -> Summaries:
    everybody = np.ones(len(received), dtype=bool)
    yield "log size", np.log(at_risk.total(everybody))
    for label, values in zip(treatment.column_names, _columns(treatment, received), strict=True):
        mean = at_risk.mean(values)
        yield f"mean of {label}", mean
        if treatment.levels is not None:
            yield f"log odds of {label}", at_risk.log_odds(mean, everybody)
        yield f"case mix for {label}", at_risk.case_mix(values)


def _of_observation(at_risk: AtRisk, treatment: tk.Variable, received: tk.Floats, observed: tk.Mask) -> Summaries:
    for arm, among in _arms(treatment, received):
        share = at_risk.mean_among(observed, among)
        yield f"share observed{arm}", share
        yield f"log odds of being observed{arm}", at_risk.log_odds(share, among)
    yield "case mix for being observed", at_risk.case_mix(observed)
    # The outcome is regressed on the observed rows alone, so theirs is the share that makes it compare within sites.
    treatment = replace(treatment, name="treatment")
    for label, values in zip(treatment.column_names, _columns(treatment, received), strict=True):
        yield f"observed rows' mean of {label}", at_risk.mean_among(values, observed)


def _of_loss(
    at_risk: AtRisk, treatment: tk.Variable, received: tk.Floats, times: tk.EventTimes, horizon: float
) -> Summaries:
    """Each arm's losses before the last horizon, over those that its time at risk would bring at a typical site.

    An event ends the time at risk, so in a small site this rate gives away some of a row's own outcome. There it is
    shown only if it is needed: if the sites that lose more rows also differ in their events.
    """
    arms = dict(_arms(treatment, received))
    is_lost, has_event = times.ended_by(horizon, tk.Ending.LOST), times.ended_by(horizon, tk.Ending.EVENT)
    if not is_lost.any():
        return
    losses, events = (_expected(times, ended, horizon, arms.values()) for ended in (is_lost, has_event))
    size = np.median(at_risk.total(np.ones(len(is_lost))))
    if size < AMPLE_ROWS:
        evidence = [_covariation(at_risk.codes, (is_lost - losses) * arm, has_event - events) for arm in arms.values()]
        if np.abs(evidence).max() < CLEAR_EVIDENCE:
            return
        if size < FEWEST_ROWS:
            raise tk.DataError(
                f"The levels of {at_risk.site!r} that lose more rows to follow-up also differ in their events, and "
                f"most rows are in levels of under {FEWEST_ROWS}, too few to show a rate of loss. Give the outcome in "
                "a few steps, as a list of columns, or merge the small sites into larger units."
            )
    for label, arm in arms.items():
        yield f"log rate of loss{label}", np.log((at_risk.total(is_lost & arm) + 1) / (at_risk.total(losses * arm) + 1))


def _expected(times: tk.EventTimes, ended: tk.Mask, horizon: float, arms: Iterable[tk.Mask]) -> tk.Floats:
    """How many such endings each row's time at risk before the horizon would bring, at its arm's hazard."""
    exit, ending, expected = (
        np.minimum(times.exit, horizon),
        np.where(ended, tk.Ending.EVENT, tk.Ending.LOST),
        np.zeros(len(ended)),
    )
    for arm in arms:
        entry = None if times.entry is None else np.minimum(times.entry, horizon)[arm]
        expected[arm] = replace(times, exit=exit[arm], ending=ending[arm], entry=entry).expected(tk.Ending.EVENT)
    return expected


def _covariation(codes: tk.Indices, one: tk.Floats, other: tk.Floats) -> float:
    """The sum of products of two residuals, over pairs of different rows of a site, in standard errors."""
    by_site = np.bincount(codes, one) * np.bincount(codes, other) - np.bincount(codes, one * other)
    return float(by_site.sum() / (np.linalg.norm(by_site) or 1))


def _arms(treatment: tk.Variable, received: tk.Floats) -> Iterator[tuple[str, tk.Mask]]:
    """Each level's rows, with words to end a label. A dose has one arm."""
    if treatment.levels is None:
        yield "", np.ones(len(received), dtype=bool)
    for position, level in enumerate(treatment.levels or ()):
        yield f" under {level}", received == position


def _columns(treatment: tk.Variable, received: tk.Floats) -> tk.Floats:
    """Shape (encoded columns, rows)."""
    columns = np.empty((len(received), treatment.width))
    treatment.encode(received, columns)
    return columns.T
