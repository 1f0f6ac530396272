"""Estimators compared in pairs, on the same tables. That cancels much of the Monte Carlo error."""

from collections.abc import Iterator
from math import nan

import numpy as np
import pandas as pd

import tmlekit as tk
from tmlekit_simulations.columns import KEYS
from tmlekit_simulations.measures import Estimates, Measure, group_rows, mean_of

COMPARISONS = (
    "bias_difference",
    "mse_difference",
    "rmse_ratio",
    "empirical_se_ratio",
    "coverage_difference",
    "width_difference",
    "power_difference",
)


def compare(replicates: pd.DataFrame, reference: str) -> pd.DataFrame:
    """Each other estimator against the reference, on the replicates in which neither failed."""
    labels = replicates["estimator"].unique().tolist()
    if reference not in labels:
        raise tk.OptionError(f"There is no estimator {reference!r}. {tk.did_you_mean(reference, labels)}")
    usable = replicates[replicates["error"].isna()]
    estimates, numbers = Estimates.of(usable), usable["replicate"].to_numpy()
    groups = group_rows(usable, KEYS)
    keys = usable[KEYS].iloc[[rows[0] for rows in groups]].itertuples(index=False, name=None)
    by_key, table = dict(zip(keys, groups, strict=True)), []
    for (scenario, size, estimator, estimand), rows in by_key.items():
        others = by_key.get((scenario, size, reference, estimand))
        if estimator == reference or others is None:
            continue
        shared, own, theirs = np.intersect1d(numbers[rows], numbers[others], return_indices=True)
        with np.errstate(all="ignore"):
            measures = list(_paired(estimates.take(rows[own]), estimates.take(others[theirs])))
        table.append([scenario, size, estimator, estimand, reference, len(shared), *np.ravel(measures)])
    if not table:
        raise tk.OptionError(f"No other estimator has estimates on the same tables as {reference!r}.")
    columns = [name + end for name in COMPARISONS for end in ("", "_mcse")]
    return pd.DataFrame(table, columns=[*KEYS, "reference", "pairs", *columns])


def _paired(own: Estimates, reference: Estimates) -> Iterator[Measure]:
    yield mean_of(own.errors - reference.errors)
    yield mean_of(own.errors**2 - reference.errors**2)
    yield _ratio_of_roots(own.errors**2, reference.errors**2)
    yield _ratio_of_roots(*((errors - mean_of(errors)[0]) ** 2 for errors in (own.errors, reference.errors)))

    both = own.has_interval & reference.has_interval & ~np.isnan(own.truth)
    own, reference = own.take(both), reference.take(both)
    yield mean_of(own.covers().astype(float) - reference.covers())
    yield mean_of(own.width - reference.width)
    yield mean_of(own.rejects.astype(float) - reference.rejects) if own.has_null and reference.has_null else (nan, nan)


def _ratio_of_roots(first: tk.Floats, second: tk.Floats) -> Measure:
    """sqrt(mean(u) / mean(v)). By the delta method, its log varies as the mean of (u / mean(u) - v / mean(v)) / 2."""
    top, bottom = mean_of(first)[0], mean_of(second)[0]
    ratio = np.sqrt(top / bottom)
    return ratio, ratio * mean_of(first / top - second / bottom)[1] / 2
