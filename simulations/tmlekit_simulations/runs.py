"""What ``Study.run`` returns."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tmlekit_simulations.measures import KEYS, performance

if TYPE_CHECKING:
    from tmlekit_simulations.study import Study


class Runs:
    """A study's rows, and the tables and figures made from them."""

    def __init__(self, study: Study, rows: pd.DataFrame) -> None:
        self.study = study
        # Times are kept apart, as the one thing that differs between two runs of a study.
        self._seconds = rows.pop("seconds")
        self.replicates = rows
        """A row per scenario, size, estimator, estimand and replicate, failures included."""

    def performance(self) -> pd.DataFrame:
        """Each measure beside its Monte Carlo error. That of the bias includes the truth's own."""
        table = performance(self.replicates)
        by_name = {scenario.name: scenario for scenario in self.study.scenarios}
        scenarios = [by_name[name] for name in table["scenario"]]
        errors = [s.truth_mcse.get(label, 0.0) for s, label in zip(scenarios, table["estimand"], strict=True)]
        table["bias_mcse"] = np.hypot(table["bias_mcse"], errors / table["truth"].where(table["log_scale"], 1.0))
        return table.join(pd.DataFrame([scenario.parameters for scenario in scenarios]), rsuffix="_parameter")

    def timings(self) -> pd.DataFrame:
        """Mean CPU seconds per replicate. Shared fits count in full for each estimator that uses them."""
        rows = self.replicates[KEYS[:3]].assign(seconds=self._seconds)
        return rows.groupby(KEYS[:3], sort=False, as_index=False).mean()
