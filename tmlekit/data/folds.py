"""Stratified folds that keep clusters whole."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tmlekit._base.arrays import Indices


def deal_folds(count: int, strata: Sequence[NDArray[Any]], groups: Indices | None, rng: np.random.Generator) -> Indices:
    """Sort the rows, or the groups, by stratum and deal them out like cards.

    Each stratum is a vector of small whole numbers. Sorting by how rare a value is, not by the value,
    spreads the rarest rows best and keeps the folds the same when levels are renamed.
    """
    keys = [_rarity(stratum.astype(np.intp)) for stratum in strata]
    if groups is not None:
        groups = np.unique(groups, return_inverse=True)[1]
        keys = [_rarest_by_group(key, groups) for key in keys]
    # The last key of a lexicographic sort comes first.
    keys.sort(key=lambda key: -key.min())
    units = len(keys[0])
    shuffled = rng.permutation(units)
    order = shuffled[np.lexsort([_compact(key)[shuffled] for key in keys])]
    fold = np.empty(units, dtype=np.intp)
    fold[order] = np.arange(units) % min(count, units)
    return fold if groups is None else fold[groups]


def _rarity(stratum: Indices) -> Indices:
    """How many rows share each row's value, with ties broken by which value comes first."""
    counts = np.bincount(stratum)
    first = np.array([np.argmax(stratum == value) for value in range(len(counts))])
    rarity: Indices = (counts * len(counts) + first.argsort().argsort())[stratum]
    return rarity


def _rarest_by_group(rarity: Indices, groups: Indices) -> Indices:
    rarest = np.full(groups.max() + 1, rarity.max())
    np.minimum.at(rarest, groups, rarity)
    return rarest


def _compact(key: Indices) -> NDArray[np.uint16]:
    """The same order in 16 bits, which NumPy sorts in linear time."""
    ranks: NDArray[np.uint16] = np.cumsum(np.bincount(key) > 0, dtype=np.uint16)[key]
    return ranks
