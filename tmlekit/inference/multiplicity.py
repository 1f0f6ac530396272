"""P-values that allow for the other tests of their family."""

from typing import Literal, get_args

import numpy as np
from scipy import special

from tmlekit._base.arrays import Floats
from tmlekit._base.errors import OptionError, did_you_mean
from tmlekit.inference.intervals import largest_deviations

Adjustment = Literal["holm", "max_t", "fdr"]


def adjusted_p_values(p_values: Floats, covariance: Floats, method: Adjustment, seed: int) -> Floats:
    """The family is the estimates that have a p-value. The others keep their NaN."""
    if method not in get_args(Adjustment):
        raise OptionError(f"There is no adjustment {method!r}. {did_you_mean(method, get_args(Adjustment))}")
    adjusted, tested = np.array(p_values, dtype=float), ~np.isnan(p_values)
    if tested.sum() < 2:
        return adjusted
    if method == "holm":
        adjusted[tested] = _holm(p_values[tested])
    elif method == "max_t":
        adjusted[tested] = _max_t(p_values[tested], covariance[np.ix_(tested, tested)], seed)
    else:
        from scipy.stats import false_discovery_control

        adjusted[tested] = false_discovery_control(p_values[tested])
    return adjusted


def _holm(p_values: Floats) -> Floats:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def _max_t(p_values: Floats, covariance: Floats, seed: int) -> Floats:
    """The chance that any of the correlated statistics is as extreme: the single step behind simultaneous intervals.

    Each is taken on the normal scale, which keeps its own degrees of freedom. Sidak's bound holds under any
    correlation, and takes over where the tail is too thin for the draws.
    """
    largest = np.sort(largest_deviations(covariance, seed))
    beyond = len(largest) - np.searchsorted(largest, -special.ndtri(p_values / 2))
    sidak = -np.expm1(special.xlog1py(len(p_values), -p_values))
    return np.asarray(np.clip((beyond + 1) / (len(largest) + 1), p_values, sidak))
