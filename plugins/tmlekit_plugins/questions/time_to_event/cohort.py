"""Fits the hazards of a cohort, and gives the engine an outcome and an outcome regression for each endpoint."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

import tmlekit as tk

from . import NAME
from .cells import Cells
from .curves import Arm, Block, Curves, Hazards
from .model import FEWEST_ENDINGS, Hazard, count_fits, fit_hazard
from .risk_sets import RiskSets

BLOCK_ROWS = 1 << 13  # worked on at once, so that arrays of cells x rows stay small
ROUNDING = 1e-11


def fit_time_to_event(models: tk.Models, plan: tk.Plan) -> tk.Models:
    """Fill in every prediction but the propensity, and give the models with the weights to fit that under."""
    if models.sample.times is not None:
        models.workers.expect(_count_hazards(models.sample.times))
    cohort = _Cohort(models, [by_step[0] for by_step in plan.assignments], plan.endpoints)
    hazards, survival = cohort.fit_hazards()
    endpoints = sorted({key.endpoint for key in plan.means if plan.endpoints[key.endpoint].is_modelled})
    found = cohort.integrate(hazards, endpoints)
    selection = None if survival is None else cohort.selection(survival, found)

    predictions = replace(models.predictions, selection=selection)
    for endpoint, predicted, correction in zip(endpoints, found.predicted, found.corrections, strict=True):
        if selection is not None:
            correction /= selection.weights  # which the engine multiplies the whole row by
        correction[:] = _tidy(correction + predicted[cohort.own, cohort.rows])
        predictions.endpoint_values[endpoint] = correction
        for policy in {key.policy for key in plan.means if key.endpoint == endpoint}:
            predictions.outcomes[policy, endpoint, 0] = cohort.at_branches(predicted, policy)
    predictions.details[NAME] = {
        "under_observation": [
            cohort.at_branches(found.censoring_survival, policy) for policy in range(len(plan.policies))
        ],
        "share_bounded": 0.0 if survival is None else float(np.mean(survival <= cohort.floor)),
    }
    weights = models.weights if selection is None else cohort.weights * selection.weights
    return replace(models, weights=weights, predictions=predictions)


def _count_hazards(times: tk.EventTimes) -> int:
    """About how many learners the hazards need, for showing progress."""
    counts = [*np.bincount(times.ending).tolist(), 0 if times.entry is None else len(times.entry)]
    return sum(count_fits(count) for count in counts if count >= FEWEST_ENDINGS)


class _Integrals(NamedTuple):
    """What the curves give for every row."""

    predicted: tk.Floats  # (endpoints, treatments, rows)
    corrections: (
        tk.Floats
    )  # (endpoints, rows) what turns a row's prediction at its own treatment into an unbiased outcome
    censoring_survival: tk.Floats  # (treatments, rows) the chance of being under observation at the last horizon
    chances_of_entry: tk.Floats  # (rows,) these two only if some rows entered late
    entry_corrections: tk.Floats


class _Cohort:
    """The table in moments, and the treatments under which its rows are predicted."""

    def __init__(
        self, models: tk.Models, assignments: Sequence[tk.Assignment], endpoints: Sequence[tk.Endpoint]
    ) -> None:
        sample, self.endpoints = models.sample, endpoints
        assert sample.times is not None and sample.received[0] is not None
        self.models, self.assignments, self.ending = models, assignments, sample.times.ending
        self.weights = np.ones(sample.size) if models.weights is None else models.weights
        self.rows = sample.steps[0].rows
        self.floor = tk.auto_bound(sample.size)

        # Moment 0 comes before anything happens, so that an event at time 0 has a moment of its own.
        entry = np.zeros(sample.size) if sample.times.entry is None else sample.times.entry
        horizons = tk.without_rounding_errors([endpoint.horizon for endpoint in endpoints])
        is_late = entry > 0
        times, moments = np.unique(np.concatenate([sample.times.exit, horizons, entry[is_late]]), return_inverse=True)
        self.times, self.entry = np.append(0.0, times), np.zeros(sample.size, dtype=np.intp)
        self.exit, self.horizons, self.entry[is_late] = np.split(
            moments + 1, [sample.size, sample.size + len(horizons)]
        )
        self.reach = int(max(self.horizons.max(), self.entry.max()))

        # Each level has its own baselines. A dose has one, and is predicted as it was and as each policy changes it.
        self.is_dose = sample.treatment.levels is None
        if sample.treatment.levels is None:
            self.treatments = np.array([sample.received[0], *(own.values[-1] for own in assignments)])
            self.own, self.arms = np.zeros(sample.size, dtype=np.intp), 1
        else:
            self.own, self.arms = sample.received[0].astype(np.intp), len(sample.treatment.levels)
            self.treatments = np.broadcast_to(np.arange(float(self.arms))[:, None], (self.arms, sample.size))

    @cached_property
    def features(self) -> tk.Features:
        return self.models.design.features(0, with_treatment=True)

    def fit_hazards(self) -> tuple[Hazards, tk.Floats | None]:
        """The hazards; and if any row entered late, each row's chance of having been event-free at its entry."""
        ending, first, always = self.ending, self.entry + 1, range(len(self.times))
        event = self._fit("event", "event rate", self._sets(first, self.exit, ending == tk.Ending.EVENT), always)
        # Within a moment the event comes first, then competing events, then losses.
        at_risk = self._sets(first, self.exit - (ending == tk.Ending.EVENT), ending == tk.Ending.COMPETING)
        competing = self._fit("competing event", "event rate", at_risk, always)
        # Later losses are mostly the study's end, which would hide who is lost before it.
        at_risk = self._sets(first, self.exit - (ending != tk.Ending.LOST), ending == tk.Ending.LOST)
        loss = self._fit("loss", "observation rate", at_risk, range(self.reach))
        if not self.entry.any():
            return Hazards(event, competing, loss, None), None

        survival = np.ones(len(ending))
        for arm in range(self.arms):
            rows = np.flatnonzero(self.own == arm)
            for hazard in (event, competing):
                survival[rows] *= np.exp(
                    -np.vecdot(hazard.accrued(arm, self.entry[rows]), hazard.rates(arm, arm, rows).T)
                )
        survival = np.maximum(survival, self.floor)
        # With these weights the rows stand also for those who had an event before they could enter.
        waiting = self._sets(np.zeros_like(self.entry), self.entry, np.ones(len(ending), dtype=bool))
        entry = self._fit("entry", "observation rate", replace(waiting, weights=self.weights / survival), always)
        return Hazards(event, competing, loss, entry), survival

    def integrate(self, hazards: Hazards, endpoints: Sequence[int]) -> _Integrals:
        """Work through the rows in blocks, under each treatment."""
        found = _Integrals(
            np.empty((len(endpoints), *self.treatments.shape)),
            np.empty((len(endpoints), len(self.rows))),
            np.empty(self.treatments.shape),
            *np.zeros((2, len(self.rows))),
        )
        arms = [self._arm(index, hazards) for index in range(self.arms)]

        def fill(job: tuple[int, tk.Indices]) -> None:
            treatment, rows = job
            block = Block(arms[0 if self.is_dose else treatment], treatment, rows)
            cells = block.arm.cells
            found.predicted[:, treatment, rows] = _tidy(self._at_endpoints(block.predicted, cells, endpoints)).clip(
                0, 1
            )
            found.censoring_survival[treatment, rows] = block.censoring_survival[cells.holding(self.horizons.max())]
            if self.own[rows[0]] != treatment:
                return
            weights = 1 / np.maximum(
                block.censoring_survival, np.maximum(self.floor * block.arm.typical_censoring_survival, 1e-12)
            )
            correction = block.correction(self.entry[rows], self.exit[rows], self.ending[rows], weights)
            found.corrections[:, rows] = self._at_endpoints(correction, cells, endpoints)
            if hazards.entry is not None:
                found.chances_of_entry[rows] = block.chance_of_entry(self.floor)
                found.entry_corrections[rows] = block.entry_correction(correction, self.floor)

        jobs = [
            (treatment, rows[start : start + BLOCK_ROWS])
            for treatment in range(len(self.treatments))
            for rows in (np.flatnonzero(self.own == treatment), np.flatnonzero(self.own != treatment))
            for start in range(0, len(rows), BLOCK_ROWS)
        ]
        self.models.workers.map(fill, jobs)
        return found

    def selection(self, survival: tk.Floats, found: _Integrals) -> tk.Selection:
        """A row counts in the population by 1 / S(its entry); its residual, by the mean of that among rows like it."""
        weights = 1 / found.chances_of_entry
        totals, expected = (np.bincount(self.own, self.weights * own) for own in (1 / survival, weights))
        weights *= np.divide(totals, expected, out=np.ones_like(totals), where=expected > 0)[self.own]
        members = (1 / survival + found.entry_corrections) / weights
        return tk.Selection(weights, members - 1)

    def at_branches(self, by_treatment: tk.Floats, policy: int) -> tk.Floats:
        """From values of shape (treatments, rows), those at a policy's branches."""
        values = self.assignments[policy].values
        if self.is_dose:
            return by_treatment[[0, policy + 1][-len(values) :]]
        if len(values) == 1 and values.min() == values.max():
            return by_treatment[int(values[0, 0]), None]
        return np.take_along_axis(by_treatment, values.astype(np.intp), axis=0)

    def _sets(self, first: tk.Indices, last: tk.Indices, ends: tk.Mask) -> RiskSets:
        return RiskSets(self.rows, self.own, first, last, ends, self.weights, self.arms, range(len(self.times)))

    def _fit(
        self, name: str, modelled: Literal["event rate", "observation rate"], sets: RiskSets, moments: range
    ) -> Hazard:
        def learn(period: int, rows: tk.Indices, target: tk.Floats, weights: tk.Floats) -> tk.Floats:
            if len(rows) == 0 or self.features.matrix.shape[1] == self.arms - 1:
                return np.full(self.treatments.shape, 0.5)  # too few endings, or no covariates: the baselines alone
            spread = np.zeros((2, len(self.own)))
            spread[:, rows] = target, weights
            label = f"{name}, period {period}" if period else name
            model = replace(self.models, weights=spread[1]).fit(
                label, 0, modelled, self.features, spread[:1], "fractional"
            )
            return np.array(model.predict_by_fold(self.features, self.models.predictions.folds, self.treatments))

        return fit_hazard(sets.within(moments), self.reach, self.own, learn)

    def _arm(self, index: int, hazards: Hazards) -> Arm:
        own = (self.own == index) & (self.weights > 0)
        changes = [period.moments.start - 1 for hazard in hazards[:2] for period in hazard.periods[1:]]
        baselines = hazards.event.baseline[index], hazards.competing.baseline[index]
        cells = Cells.cut(self.entry[own], self.exit[own], [*self.horizons, *changes], self.times, *baselines)
        return Arm(index, hazards, cells)

    def _at_endpoints(self, curves: Curves, cells: Cells, endpoints: Sequence[int]) -> tk.Floats:
        """Shape (endpoints, rows). Time lost is a share of its horizon, so that every endpoint lies in [0, 1]."""
        values = []
        for position in endpoints:
            endpoint, cell = self.endpoints[position], cells.holding(self.horizons[position])
            values.append(curves.time_lost[cell] / endpoint.horizon if endpoint.is_time_lost else curves.risk[cell])
        return np.array(values)


def _tidy(values: tk.Floats) -> tk.Floats:
    """Exactly 1 where that is meant, so that an arm in which everybody has had the event is seen as one."""
    return np.where(np.abs(values - 1) < ROUNDING, 1.0, values)
