"""How the units were allocated to the arms, and whether chance can explain it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

import tmlekit as tk

from . import NAME

FALSE_ALARMS = 1e-4


@dataclass(frozen=True, eq=False)
class Allocation:
    """Arrays have a line for each randomised unit: a row, or a cluster."""

    arms: tk.Indices
    chances: tk.Floats  # (units, arms)
    factors: list[tk.Indices]  # each has levels within which the design balances the arms
    is_minimised: bool

    @staticmethod
    def of(fit: tk.Fit) -> Allocation | None:
        """None unless each unit had one arm, with a known chance."""
        sample = fit.sample
        if sample.treatment.levels is None or len(sample.roles.treatments) > 1 or sample.roles.post_treatment:
            return None
        arms, first = np.asarray(sample.received[0], dtype=np.intp), first_rows(sample)
        if not sample.is_studied.all() or not is_shared_in_clusters(arms, sample):
            return None
        shares = np.bincount(arms[first], minlength=len(sample.treatment.levels)) / len(first)
        chances = fit.predictions.propensities.get(0, np.repeat(shares[:, None], sample.size, axis=1))[:, first].T
        details = sample.details.get(NAME, {})
        factors = [np.asarray(codes)[first] for codes in details.get("factors", ())]
        return Allocation(arms[first], chances, factors, details.get("is_minimised", False))

    @property
    def assigned(self) -> tk.Floats:
        """Shape (units, arms): 1 for the arm that was drawn."""
        return np.eye(self.chances.shape[1])[self.arms]

    @property
    def surprises(self) -> tk.Floats:
        """Shape (units, arms): the arm drawn less its chance, with the chances scaled to the arms' actual sizes."""
        chances = self.chances * (self.assigned.sum(axis=0) / self.chances.sum(axis=0))
        return np.asarray(self.assigned - chances / chances.sum(axis=1, keepdims=True))


def first_rows(sample: tk.Sample) -> tk.Indices:
    """One row of each unit."""
    return np.arange(sample.size) if sample.clusters is None else np.unique(sample.clusters, return_index=True)[1]


def is_shared_in_clusters(values: tk.Indices, sample: tk.Sample) -> bool:
    """Whether all rows of a cluster have the same value."""
    return sample.clusters is None or bool((values[first_rows(sample)][sample.clusters] == values).all())


def unlikely_allocation(fit: tk.Fit) -> Iterator[tk.Finding]:
    """A warning if the arms are far from their stated chances, or have other shares in some strata than in others."""
    if (allocation := Allocation.of(fit)) is None:
        return
    details, report = fit.sample.details[NAME], fit.predictions.reports.get("treatment")
    everybody = np.zeros(len(allocation.arms), dtype=np.intp)
    is_told = report is not None and bool(report.warnings)
    if details["has_chances"] and not is_told and _is_unlikely(allocation.assigned, allocation.chances, everybody):
        stated, seen = (
            tk.in_words([f"{share:.0%}" for share in shares.mean(axis=0)])
            for shares in (allocation.chances, allocation.assigned)
        )
        yield tk.Finding(
            "design",
            f"The arms {tk.in_words(fit.sample.treatment.levels or ())} have stated chances of {stated}, but shares of "
            f"{seen}. Check `chances`, and that the table holds everybody who was randomised.",
        )
    expected = allocation.assigned - allocation.surprises
    if any(_is_unlikely(allocation.assigned, expected, factor) for factor in allocation.factors):
        yield tk.Finding(
            "design",
            f"The arms' shares differ between the strata of {tk.in_words(details['strata'])} by more than chance "
            "allows. If the strata had different chances, the estimate may be biased: give them as a column in "
            "`chances`. Otherwise check that the table holds everybody who was randomised.",
        )


def _is_unlikely(assigned: tk.Floats, chances: tk.Floats, levels: tk.Indices) -> bool:
    """Pearson's test of the counts in each arm at each level."""
    seen, expected = (np.array([np.bincount(levels, arm) for arm in table.T]) for table in (assigned, chances))
    statistic = np.sum((seen - expected) ** 2 / np.maximum(expected, 0.5))
    return bool(chdtrc((len(seen) - 1) * seen.shape[1], statistic) < FALSE_ALARMS)
