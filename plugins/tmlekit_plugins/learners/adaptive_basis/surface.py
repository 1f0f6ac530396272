"""A smooth surface over the few columns that interact, for what products of simple shapes leave unexplained."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

import tmlekit as tk
from tmlekit_plugins.learners.adaptive_basis.basis import Singles, Term
from tmlekit_plugins.learners.adaptive_basis.dictionary import Dictionary

# (columns, width in standard deviations, bumps): fine over two columns, and broad over more.
LAYOUTS = ((2, 0.6, 80), (3, 1.1, 100), (6, 2.0, 120))


@dataclass(frozen=True, eq=False)
class Surface:
    """Gaussian bumps, centred on rows of the table."""

    columns: list[int]
    centres: Singles  # (bumps, columns), in widths
    width: float

    def matrix(self, standard: Singles) -> Singles:
        points = standard[self.columns] / np.float32(self.width)
        exponents = self.centres @ points
        exponents -= (points**2).sum(axis=0) / 2
        exponents -= np.vecdot(self.centres, self.centres)[:, None] / 2
        # The floor keeps products out of the subnormal range, where arithmetic is very slow.
        bumps: Singles = np.exp(np.maximum(exponents, -15, out=exponents), out=exponents)
        return bumps


def interacting_columns(dictionary: Dictionary, terms: tuple[Term, ...], slopes: list[float]) -> list[int]:
    """The columns with more than two values that act jointly in these terms, the most important first."""
    importance: dict[int, float] = defaultdict(float)
    for term, slope in zip(terms, slopes, strict=True):
        columns = {column for factor in term for column, _ in factor.direction or [(factor.column, 1.0)]}
        if len(graded := [column for column in sorted(columns) if not dictionary.is_binary[column]]) > 1:
            spread = slope**2 * float(dictionary.columns[term].var())
            for column in graded:
                importance[column] += spread
    return sorted(importance, key=importance.__getitem__, reverse=True)


def lay_surface(dictionary: Dictionary, columns: list[int], layout: tuple[int, float, int]) -> Surface:
    count, width, bumps = layout
    standard = dictionary.columns.standard
    rows = _shuffled(standard.shape[1])[:bumps]
    return Surface(columns[:count], standard[:, rows][columns[:count]].T / np.float32(width), width)


@lru_cache(maxsize=2)
def _shuffled(size: int) -> tk.Indices:
    return np.random.default_rng(0).permutation(size)
