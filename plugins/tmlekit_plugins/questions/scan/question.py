"""A scan's question with its data, from which any pair can be fitted in full."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import tmlekit as tk

from .columns import Columns
from .ground import Exposure, Ground, policies_by_arm
from .options import ScanOptions
from .rows import NUMBERS, infer, numbers_of
from .targeting import Predicted

FALSE_DISCOVERY_RATE = 0.05


def q_values(p_values: pd.Series[float]) -> pd.Series[float]:
    """Benjamini and Hochberg's, over the rows that have a p-value."""
    from scipy.stats import false_discovery_control

    tested = p_values.dropna()
    return pd.Series(false_discovery_control(tested.to_numpy()), tested.index).reindex(p_values.index)


@dataclass(frozen=True, eq=False)
class Question:
    estimator: tk.TMLE
    options: ScanOptions
    table: Mapping[tk.Name, Any]  # the columns that every pair uses
    outcomes: Columns
    treatments: Columns

    def fit(self, outcome: tk.Name, treatment: tk.Name, *, warn: bool) -> tk.Result:
        data = {**self.table, **self.outcomes.source.raw([outcome]), **self.treatments.source.raw([treatment])}
        nuisance = self.estimator.fit_nuisance(data, self.options.analysis(outcome, treatment))
        return self.estimator.target(nuisance, warn=warn)

    def refit_leading(self, frame: pd.DataFrame) -> list[tk.Finding]:
        """Put full fits in the rows of the leading discoveries, and give what those fits found amiss."""
        discoveries = frame["p_value"][q_values(frame["p_value"]) <= FALSE_DISCOVERY_RATE]
        findings = []
        for row in discoveries.nsmallest(self.options.refit).index:
            outcome, treatment = frame["outcome"][row], frame["treatment"][row]
            try:
                result = self.fit(outcome, treatment, warn=False)
            except tk.TmlekitError as error:
                text = f"The full fit of {outcome!r} on {treatment!r} failed, so its row is the scan's."
                findings.append(tk.Finding.of("refit", text, tk.Private(f" {error}")))
                continue
            found = result[self.options.estimands]
            # The row was chosen for its small p-value, so a second try may raise that but not lower it.
            p_value = np.fmax(discoveries[row], self._p_value(result))
            shown = ["estimate", "std_error", "ci_lower", "ci_upper", "p_value", "refitted"]
            frame.loc[row, shown] = [found.estimate, found.std_error, *found.ci, p_value, True]
            if topics := {finding.topic: None for finding in result.findings if finding.severity == "warning"}:
                text = f"The full fit of {outcome!r} on {treatment!r} warns of: {', '.join(topics)}. See its `fit`."
                findings.append(tk.Finding("refit", text))
        return findings

    def _p_value(self, result: tk.Result) -> float:
        """The scan's test, with a full fit's models."""
        estimator, estimand, outcome = self.estimator, self.options.estimands, result.nuisance.sample.outcome
        (low, high), bounds, is_binary = outcome.bounds, np.array([outcome.bounds]), outcome.kind == "binary"
        versions = []
        for fit in result.nuisance.fits:
            step, arms, ground = fit.sample.steps[0], policies_by_arm(fit), Ground.of(fit, estimator.seed)
            initial = np.array([fit.predictions.outcomes[policy, 0, 0] for policy in arms])
            staying = np.array([fit.predictions.observation.get((arm, 0), np.ones_like(initial[0])) for arm in arms])
            scaled = step.observed * (step.outcome - low) / (high - low)
            predicted = Predicted(scaled[None], step.observed[None], (initial - low) / (high - low), staying, is_binary)
            versions.append(infer(estimator, estimand, ground, Exposure.of(fit), predicted, bounds))
        return float(numbers_of(versions, estimator, estimand, ground, bounds, is_binary)[0, NUMBERS.index("p_value")])
