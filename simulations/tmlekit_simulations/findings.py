"""A study's rows and the tables made from them. Figures and reports read this record."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from tmlekit_simulations.columns import KEYS, RESERVED
from tmlekit_simulations.comparisons import compare
from tmlekit_simulations.gathering import Gathered, frame, missing_shards, shortfall
from tmlekit_simulations.measures import performance, with_error_of_truth

NAMES = ["scenario", "size", "estimator"]
DESCRIBED = ("seed", "confidence_level", "outcome_model", "propensity_model", "method", "options")


class Findings:
    """The rows of a study, and what is known about how they were made."""

    def __init__(self, parts: Sequence[Gathered]) -> None:
        self._configurations = [part.shelf.configuration for part in parts]
        self._planned = [part.replicates for part in parts]
        rows = frame(parts)
        # Times are kept apart, as the one thing that differs between two runs of a study.
        self._seconds = rows.pop("seconds")
        self.replicates = rows
        """A row per scenario, size, estimator, estimand and replicate, failures included."""
        self.shortfall = shortfall(parts)
        """What was planned but is missing, in words; empty if the study is complete."""
        self.missing_shards = missing_shards(parts) if self.shortfall else []
        """Each shard ``(i, n)`` that has not finished."""
        self.parameters = list(dict.fromkeys(name for each in self._configurations for name in each.parameters))
        """The columns that hold the scenarios' parameters."""

    def configurations(self) -> pd.DataFrame:
        """Say how the rows were made.

        Returns
        -------
        pandas.DataFrame
            A row per scenario, size and estimator: its id in a store, the replicates planned, the seed, the
            estimator's options and the software's versions.
        """
        columns = [*NAMES, "id", *DESCRIBED, "tmlekit_version", "software"]
        table = pd.DataFrame([vars(each) for each in self._configurations], columns=columns)
        table.insert(4, "replicates", self._planned)
        return table.rename(columns={"id": "configuration"})

    def performance(self) -> pd.DataFrame:
        """Measure each estimator against the truth.

        Returns
        -------
        pandas.DataFrame
            A row per scenario, size, estimator and estimand: each measure beside its Monte Carlo error, the
            scenario's parameters, and the mean of each extra output. The error of the bias includes the truth's own.
        """
        return self._performance.copy()

    def compare(self, reference: str | None = None) -> pd.DataFrame:
        """Compare estimators in pairs, on the tables where neither failed.

        Parameters
        ----------
        reference
            The label of the estimator that the others are compared with; by default the first.

        Returns
        -------
        pandas.DataFrame
            A row per scenario, size, other estimator and estimand: its differences from the reference in bias, mean
            squared error, coverage, width and power, and its ratios of RMSE and of empirical standard error, each
            beside its Monte Carlo error.
        """
        return compare(self.replicates, self._configurations[0].estimator if reference is None else reference)

    def problems(self) -> pd.DataFrame:
        """Count the errors and warnings.

        Returns
        -------
        pandas.DataFrame
            A row per estimator and kind of message, with its count and the first replicate that had it.
        """
        rows = self.replicates[self.replicates[["error", "warning"]].notna().any(axis=1)]
        found = rows[[*NAMES, "replicate", "error", "warning"]].melt([*NAMES, "replicate"], None, "kind", "message")
        found = found.dropna().drop_duplicates()
        found["message"] = found["message"].astype(str).str.split(r"\n(?=\w+Warning: )", regex=True)
        found = found.explode("message").astype({"message": str})
        found["pattern"] = without_numbers(found["message"])
        groups = found.groupby([*NAMES, "kind", "pattern"], sort=False, as_index=False)
        table = groups.agg(count=("replicate", "nunique"), first=("replicate", "first"), message=("message", "first"))
        return table.drop(columns="pattern")

    def timings(self) -> pd.DataFrame:
        """Say how long the estimators took.

        Returns
        -------
        pandas.DataFrame
            Mean CPU seconds per replicate. Shared fits count in full for each estimator that uses them.
        """
        return self.replicates[NAMES].assign(seconds=self._seconds).groupby(NAMES, sort=False, as_index=False).mean()

    @property
    def design(self) -> str:
        """The number of replicates and the seed, in words."""
        counts, rows = self._performance["replicates"], self.replicates
        text = f"{counts.min():,} to {counts.max():,}" if counts.nunique() > 1 else f"{counts.max():,}"
        seeds = sorted({each.seed for each in self._configurations if each.seed is not None})
        text += f" replicates with seed {' or '.join(map(str, seeds))}." if seeds else " replicates."
        if again := len(rows[rows["attempt"] > 1].drop_duplicates([*NAMES, "replicate"])):
            text += f" {again:,} fits that had failed were run again on the same tables."
        return text

    @cached_property
    def _performance(self) -> pd.DataFrame:
        rows = self.replicates
        table = performance(rows)
        by_names = {(each.scenario, each.size, each.estimator): each for each in self._configurations}
        own = [by_names[names] for names in table[NAMES].itertuples(index=False, name=None)]
        errors = [each.truth_mcse.get(label, 0.0) for each, label in zip(own, table["estimand"], strict=True)]
        table = with_error_of_truth(table, pd.Series(errors))
        if any(each.outcome_model for each in own):
            table["outcome_model"] = [each.outcome_model for each in own]
            table["propensity_model"] = [each.propensity_model for each in own]
        table = table.join(pd.DataFrame([each.parameters for each in own]))
        for name in rows.select_dtypes("float").columns:
            if name not in RESERVED and name not in self.parameters:
                found = rows[rows["error"].isna()].groupby(KEYS)[name].agg(["mean", "sem"])
                table = table.join(found.set_axis([f"mean_{name}", f"mean_{name}_mcse"], axis=1), on=KEYS)
        return table


def without_numbers(messages: pd.Series[str]) -> pd.Series[str]:
    """Messages that differ only in their numbers are of one kind."""
    return messages.str.replace(r"-?\d[\d.,e-]*", "", regex=True)
