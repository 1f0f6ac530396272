"""Draws the two arms of a trial, as its design says."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pandas as pd

import tmlekit as tk

SMALLEST_BLOCK, LARGEST_BLOCK = 4, 10
LEANING = 0.6  # how far minimisation moves a chance towards the arm that it prefers: from 0.5 to 0.8


@dataclass(frozen=True, eq=False)
class Randomiser:
    """Tosses a coin for each row; or fills permuted blocks within strata; or minimises. Clusters are drawn whole."""

    chance: float
    units: tk.Indices  # (rows,) numbered from 0
    factors: list[tk.Indices]  # (units,) the levels of each stratifying column
    is_minimised: bool

    @staticmethod
    def of(design: tk.Trial, table: pd.DataFrame, chance: float, clusters: tk.Indices | None = None) -> Randomiser:
        units = np.arange(len(table)) if clusters is None else clusters
        first = np.unique(units, return_index=True)[1]
        factors = [pd.factorize(table[name].to_numpy())[0][first] for name in design.strata]
        return Randomiser(chance, units, factors, design.minimisation)

    def __call__(self, rng: np.random.Generator) -> tuple[tk.Indices, tk.Indices]:
        """Each row's arm, and its place in the random order in which the units arrived."""
        count = self.units.max() + 1
        order = rng.permutation(count)
        factors = [levels[order] for levels in self.factors]
        if self.is_minimised:
            arms = self._minimised(factors, rng)
        elif factors or count < len(self.units):
            strata = np.unique(np.column_stack([np.zeros(count), *factors]), axis=0, return_inverse=True)[1].ravel()
            arms = np.zeros(count, dtype=np.intp)
            for members in pd.Series(strata).groupby(strata).indices.values():
                arms[members] = self._in_blocks(len(members), rng)
        else:
            arms = (rng.random(count) < self.chance).astype(np.intp)
        places = order.argsort()[self.units]
        return arms[places], places

    def _in_blocks(self, count: int, rng: np.random.Generator) -> tk.Indices:
        ratio = Fraction(self.chance).limit_denominator(LARGEST_BLOCK)
        size = ratio.denominator
        if size < SMALLEST_BLOCK and count > size:
            size *= 2
        block = (np.arange(size) < int(ratio * size)).astype(np.intp)
        return rng.permuted(np.tile(block, (-(-count // size), 1)), axis=1).ravel()[:count]

    def _minimised(self, factors: list[tk.Indices], rng: np.random.Generator) -> tk.Indices:
        """Pocock and Simon's method: a biased coin favours the arm that is short at the newcomer's levels."""
        levels = np.hstack([factor[:, None] == np.unique(factor) for factor in factors])
        imbalance, arms = np.zeros(levels.shape[1]), np.zeros(len(levels), dtype=np.intp)
        for unit, (own, luck) in enumerate(zip(levels, rng.random(len(levels)), strict=True)):
            excess = imbalance[own].sum()
            preferred = self.chance if abs(excess) < 1e-9 else float(excess < 0)
            arms[unit] = luck < self.chance + LEANING * (preferred - self.chance)
            imbalance[own] += arms[unit] - self.chance
        return arms
