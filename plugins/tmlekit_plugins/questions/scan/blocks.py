"""The work of one batch: some treatments against some outcomes. It runs wherever the batch is sent."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

import tmlekit as tk

from .columns import Block
from .ground import Exposure, Ground
from .models import OutcomeModels, fit_exposure
from .options import is_default
from .rows import NUMBERS, Found, infer, numbers_of
from .targeting import Predicted
from .terms import Curves

FEWEST_UNITS = 5  # in each arm, and with another value of the outcome than its commonest
UNSUITED = "A ratio needs the lower of two values to be 0, and an odds ratio needs values from 0 to 1."
CACHED_CELLS = 1 << 15  # outcomes are targeted a few at a time, so that their arrays stay in the processor's cache


class Rows(NamedTuple):
    """Some rows of the result."""

    numbers: tk.Floats  # (pairs, NUMBERS)
    reasons: list[str]

    @staticmethod
    def blank(reasons: Sequence[str]) -> Rows:
        return Rows(np.full((len(reasons), len(NUMBERS)), np.nan), list(reasons))


@dataclass(frozen=True, eq=False)
class Job:
    """All that a batch needs but its columns."""

    estimator: tk.TMLE
    estimand: str
    grounds: Sequence[Ground]  # by imputation

    def run(self, outcomes: Block, treatments: Block | None) -> list[Rows]:
        """For each treatment, the outcomes' rows. Without ``treatments``, the grounds have the only one."""
        if treatments is None:
            return [self._rows(outcomes, self._of_lone_treatment)]
        found = []
        for treated, fault in zip(treatments.values, treatments.reasons, strict=True):
            exposures = fault or self._exposures(treated)
            if isinstance(exposures, str):
                found.append(Rows.blank([exposures] * len(outcomes.values)))
            else:
                found.append(self._rows(outcomes, self._models(exposures)))
        return found

    @cached_property
    def _curves(self) -> list[Curves | None]:
        first = self.grounds[0]
        shares_terms = first.outcome_terms is not None or first.exposure_terms is not None
        has_covariates = bool(first.features.without_treatment().matrix.size)
        return [Curves(ground) if shares_terms and has_covariates else None for ground in self.grounds]

    @cached_property
    def _of_lone_treatment(self) -> list[OutcomeModels]:
        """Kept between batches, since their terms take as long to prepare as dozens of outcomes take to fit."""
        return self._models([ground.exposure for ground in self.grounds if ground.exposure])

    def _models(self, exposures: Sequence[Exposure]) -> list[OutcomeModels]:
        learner = self.estimator.observation_learner or self.estimator.propensity_learner
        return [
            OutcomeModels(ground, self.estimator.learners, exposure, curves, is_default(learner))
            for ground, exposure, curves in zip(self.grounds, exposures, self._curves, strict=True)
        ]

    def _exposures(self, treated: tk.Floats) -> list[Exposure] | str:
        """The propensity in each imputation, or why there is none."""
        first = self.grounds[0]
        treated = np.where(np.isnan(treated) & (first.row_weights == 0), 0, treated)
        if np.isnan(treated).any():
            return "The treatment has gaps."
        if not ((treated == 0) | (treated == 1)).all():
            return "The treatment has other values than 0 and 1."
        if _fewest_units(first, treated, np.ones((1, len(treated)), dtype=bool))[0] < FEWEST_UNITS:
            return f"An arm has fewer than {FEWEST_UNITS} {_units(first)}."
        try:
            by_version = zip(self.grounds, self._curves, strict=True)
            return [fit_exposure(ground, self.estimator.learners, own, treated) for ground, own in by_version]
        except tk.TmlekitError:
            return "The treatment's model failed. A full fit of this pair says why."

    def _rows(self, outcomes: Block, models: Sequence[OutcomeModels]) -> Rows:
        first, rows, usable = self.grounds[0], Rows.blank(outcomes.reasons), outcomes.usable
        values = _with_stand_ins(outcomes.values[usable], first)
        are_enough = _fewest_units(first, models[0].exposure.treated, ~np.isnan(values)) >= FEWEST_UNITS
        for position in usable[~are_enough]:
            rows.reasons[position] = f"An arm has fewer than {FEWEST_UNITS} {_units(first)} with the outcome observed."
        bounds = np.column_stack([np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)])
        are_binary = np.count_nonzero((values > bounds[:, :1]) & (values < bounds[:, 1:]), axis=1) == 0

        are_suited = self._suit_the_contrast(bounds, are_binary)
        for position in usable[are_enough & ~are_suited]:
            rows.reasons[position] = UNSUITED

        groups = [np.flatnonzero(are_enough & are_suited & (are_binary == kind)) for kind in (False, True)]
        while groups:
            if not len(group := groups.pop()):
                continue
            try:
                rows.numbers[usable[group]] = self._numbers(models, values[group], bounds[group], are_binary[group[0]])
            except (tk.TmlekitError, np.linalg.LinAlgError):
                if len(group) > 1:
                    groups += np.array_split(group, 2)
                else:
                    rows.reasons[usable[group[0]]] = "The outcome's model failed. A full fit of this pair says why."
        _withhold_p_values(rows, usable[_unusual_rows(values, first) < FEWEST_UNITS])
        return rows

    def _suit_the_contrast(self, bounds: tk.Floats, are_binary: tk.Mask) -> tk.Mask:
        low, high = bounds.T
        if self.estimand == "ate":
            return np.ones(len(bounds), dtype=bool)
        is_in_range = (low >= 0) & (high <= 1) if self.estimand == "or" else True
        return np.asarray(is_in_range & (~are_binary | (low == 0)))

    def _numbers(
        self, models: Sequence[OutcomeModels], values: tk.Floats, bounds: tk.Floats, is_binary: bool
    ) -> tk.Floats:
        low, width = bounds[:, :1], np.diff(bounds)
        scaled, observed = (values - low) / width, ~np.isnan(values)
        kinds = [tk.Outcome("binary" if is_binary else "continuous", (a, b), is_binary) for a, b in bounds.tolist()]
        filled, versions = np.where(observed, scaled, 0), []
        for own in models:
            initial = own.outcomes(scaled, kinds) if is_binary else (own.outcomes(values, kinds) - low) / width
            if not np.isfinite(initial.sum()):
                raise tk.PluginError("The outcome learner predicted NaN or infinite values.")
            staying, parts = own.observation(observed), []
            has_gaps = not observed.all()
            for cut in _cuts(values):
                whose = cut if has_gaps else slice(1)
                predicted = Predicted(filled[cut], observed[whose], initial[:, cut], staying[:, whose], is_binary)
                parts.append(infer(self.estimator, self.estimand, own.ground, own.exposure, predicted, bounds[cut]))
            versions.append(Found(*map(np.concatenate, zip(*parts, strict=True))))
        return numbers_of(versions, self.estimator, self.estimand, self.grounds[0], bounds, is_binary)


def run_batch(number: int, sent: Job | bytes, outcomes: Block, treatments: Block | None) -> tuple[int, Rows]:
    """A batch's rows, treatment by treatment."""
    job = _unpickled(sent) if isinstance(sent, bytes) else sent
    with tk.working(1, False, 0):
        parts = job.run(outcomes, treatments)
    reasons = [reason for part in parts for reason in part.reasons]
    return number, Rows(np.concatenate([part.numbers for part in parts]), reasons)


@lru_cache(maxsize=1)
def _unpickled(sent: bytes) -> Job:
    """A worker keeps the latest job, with what it has prepared."""
    job: Job = pickle.loads(sent)
    return job


def _cuts(values: tk.Floats) -> Iterator[slice]:
    step = max(1, CACHED_CELLS // values.shape[1])
    return (slice(start, start + step) for start in range(0, len(values), step))


def _units(ground: Ground) -> str:
    return "rows" if ground.units.clusters is None else "clusters"


def _with_stand_ins(values: tk.Floats, ground: Ground) -> tk.Floats:
    """A row without weight needs no outcome, so its gap is not one to model."""
    lacking = np.isnan(values) & (ground.row_weights == 0)
    return np.where(lacking, np.nanmin(values, axis=1, keepdims=True), values) if lacking.any() else values


def _fewest_units(ground: Ground, treated: tk.Floats, observed: tk.Mask) -> tk.Indices:
    """For each outcome, the rows or clusters of the arm that has fewer with it observed."""
    in_arms = (observed & ((treated == arm) & (ground.row_weights > 0)) for arm in (0, 1))
    return np.asarray(np.minimum(*(np.count_nonzero(ground.units.totals(rows), axis=1) for rows in in_arms)))


def _unusual_rows(values: tk.Floats, ground: Ground) -> tk.Indices:
    """For each outcome, how many rows differ from its commonest value; exact wherever they are very few."""
    values = values if ground.weights is None else values[:, ground.weights > 0]
    firsts = [line[~np.isnan(line)][: 2 * FEWEST_UNITS + 1].tolist() or [0.0] for line in values]
    commonest = np.array([max(first, key=first.count) for first in firsts]).reshape(-1, 1)
    return np.asarray(np.count_nonzero((values < commonest) | (values > commonest), axis=1))


def _withhold_p_values(rows: Rows, with_few_events: tk.Indices) -> None:
    """Give a reason to each row that has no p-value, and take it from those with too few events."""
    estimates, p_values = (rows.numbers[:, NUMBERS.index(name)] for name in ("estimate", "p_value"))
    for position in with_few_events:
        reason = f"Fewer than {FEWEST_UNITS} rows differ from the outcome's commonest value."
        rows.reasons[position] = rows.reasons[position] or reason
    for position in np.flatnonzero(np.isnan(estimates + p_values)):
        reason = "An arm's mean lies outside the range of this contrast, or the estimate has no variance."
        rows.reasons[position] = rows.reasons[position] or reason
    p_values[[bool(reason) for reason in rows.reasons]] = np.nan
