"""Performance measures and their Monte Carlo errors, after Morris, White and Crowther (2019)."""

from collections.abc import Iterator, Sequence
from math import nan
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

import tmlekit as tk
from tmlekit_simulations.columns import KEYS, MEASURES, OWN_TRUTH

Measure = tuple[float, float]  # a value and its Monte Carlo error


class Estimates(NamedTuple):
    """Columns of a study's rows, each of shape (rows,), on the scale on which they are judged."""

    truth: tk.Floats
    estimate: tk.Floats
    std_error: tk.Floats
    ci_lower: tk.Floats
    ci_upper: tk.Floats
    p_value: tk.Floats
    out_of_range: tk.Floats
    failed: tk.Mask
    warned: tk.Mask

    @classmethod
    def of(cls, replicates: pd.DataFrame) -> "Estimates":
        rows = on_working_scale(replicates)
        numbers = [rows[name].to_numpy(dtype=float) for name in cls._fields[:-2]]
        return cls._make([*numbers, rows["error"].notna().to_numpy(), rows["warning"].notna().to_numpy()])

    def take(self, rows: Any) -> "Estimates":
        return Estimates(*(cast(Any, column)[rows] for column in self))

    @property
    def errors(self) -> tk.Floats:
        return self.estimate - self.truth

    @property
    def has_interval(self) -> tk.Mask:
        return ~self.failed & (self.ci_lower <= self.ci_upper)

    @property
    def width(self) -> tk.Floats:
        return self.ci_upper - self.ci_lower

    @property
    def rejects(self) -> tk.Mask:
        return (self.ci_lower > 0) | (self.ci_upper < 0)

    @property
    def has_null(self) -> bool:
        """A mean has no null value, and so no p-value and no power."""
        return bool(not np.isnan(self.p_value).all() or np.isnan(self.std_error).all())

    def covers(self, bias: float = 0.0) -> tk.Mask:
        return (self.ci_lower <= self.truth + bias) & (self.truth + bias <= self.ci_upper)


def performance(replicates: pd.DataFrame) -> pd.DataFrame:
    """Summarise a study's rows. Ratios are judged on the log scale.

    Parameters
    ----------
    replicates
        ``runs.replicates``, or ``pandas.read_parquet(store)``, or some of their rows. A store's configurations are
        kept apart, and a replicate that it holds twice counts once.

    Returns
    -------
    pandas.DataFrame
        A row per scenario, size, estimator and estimand, with each measure beside its Monte Carlo error.
    """
    if "truth" not in replicates:
        raise tk.DataError(
            "The rows have no `truth`. If tmlekit 0.2.0 stored them, call `load` on the study that wrote them."
        )
    keys, replicates = KEYS, with_own_truths(replicates)
    if "configuration" in replicates:
        keys = [*KEYS, "configuration"]
        replicates = standing_rows(replicates, keys).sort_values([*keys, "replicate"])
        replicates = replicates.assign(log_scale=replicates["log_scale"].eq(True))
    estimates, groups = Estimates.of(replicates), group_rows(replicates, keys)
    firsts = replicates.iloc[[rows[0] for rows in groups]].reset_index(drop=True)
    if OWN_TRUTH in replicates:
        firsts["truth"] = [replicates["truth"].iloc[rows].mean() for rows in groups]
    with np.errstate(all="ignore"):
        measured = pd.DataFrame([_summary(estimates.take(rows)) for rows in groups])
    table = pd.concat([firsts[[*keys, "truth", "log_scale"]], measured], axis=1)
    return with_error_of_truth(table, firsts["truth_mcse"]) if "truth_mcse" in firsts else table


def with_own_truths(rows: pd.DataFrame) -> pd.DataFrame:
    """A replicate that has a truth of its own is judged by it."""
    if OWN_TRUTH not in rows:
        return rows
    return rows.assign(truth=rows[OWN_TRUTH].fillna(rows["truth"]))


def with_error_of_truth(table: pd.DataFrame, errors: Any) -> pd.DataFrame:
    """The Monte Carlo error of the bias includes that of a truth found by simulation."""
    return table.assign(bias_mcse=np.hypot(table["bias_mcse"], errors / table["truth"].where(table["log_scale"], 1.0)))


def standing_rows(rows: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """One row per replicate, though two runs wrote it or it was tried again: a success, or else the last attempt."""
    rank = (rows["attempt"].fillna(1) + 1e9 * rows["error"].isna()).to_numpy()
    return rows.take(np.argsort(-rank, kind="stable")).drop_duplicates([*keys, "replicate"])


def group_rows(rows: pd.DataFrame, keys: Sequence[str]) -> list[tk.Indices]:
    """The positions of each group's rows, in order of first appearance."""
    groups = rows.groupby(list(keys), sort=False, dropna=False, observed=True).ngroup().to_numpy()
    return np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1]) if len(rows) else []


def on_working_scale(replicates: pd.DataFrame) -> pd.DataFrame:
    """The rows with each ratio, its truth and its interval replaced by their logarithms."""
    is_ratio, columns = replicates["log_scale"], ("truth", "estimate", "ci_lower", "ci_upper")
    with np.errstate(all="ignore"):
        logs = {name: np.where(is_ratio, np.log(replicates[name].clip(lower=0)), replicates[name]) for name in columns}
    return replicates.assign(**logs)


def _summary(every: Estimates) -> dict[str, float]:
    row: dict[str, float] = {"replicates": len(every.failed), "failures": int(every.failed.sum())}
    row["intervals"] = int(every.has_interval.sum())
    for name, (value, error) in zip(MEASURES, _measures(every), strict=True):
        row |= {name: value, f"{name}_mcse": error}
    return row


def _measures(every: Estimates) -> Iterator[Measure]:
    usable = every.take(~every.failed & ~np.isnan(every.truth))
    errors = usable.errors
    bias = mean_of(errors)
    yield bias
    spread = bias[1] * np.sqrt(len(errors))
    empirical = spread, spread / np.sqrt(2 * (len(errors) - 1))
    yield empirical
    model = _root(mean_of(usable.std_error[~np.isnan(usable.std_error)] ** 2))
    yield model
    ratio = model[0] / spread
    yield ratio, ratio * np.hypot(model[1] / model[0], empirical[1] / spread)
    yield (mse := mean_of(errors**2))
    yield _root(mse)

    given = usable.take(usable.has_interval)
    yield _share(given.covers())
    yield _share(given.covers(bias[0]))
    yield mean_of(given.width)
    yield _share(given.rejects) if given.has_null else (nan, nan)

    yield _share(every.failed)
    yield _share(every.warned)
    yield _share(usable.out_of_range[~np.isnan(usable.out_of_range)] == 1)


def mean_of(values: tk.Floats) -> Measure:
    count = len(values)
    return values.mean() if count else nan, values.std(ddof=1) / np.sqrt(count) if count > 1 else nan


def _root(measure: Measure) -> Measure:
    root = np.sqrt(measure[0])
    return root, measure[1] / (2 * root)


def _share(events: tk.Mask) -> Measure:
    share = float(events.mean()) if len(events) else nan
    return share, np.sqrt(share * (1 - share) / max(len(events), 1))
