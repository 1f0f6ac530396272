"""Finds the columns that would hold each other in place.

Where weight and BMI are both blank, each is drawn from the other, so a chain hardly leaves its first guess and never
learns from the treatment or the outcome.
"""

from collections.abc import Mapping

import numpy as np

from tmlekit_plugins.imputers.chained.equation import RIDGE
from tmlekit_plugins.imputers.chained.model import Model
from tmlekit_plugins.imputers.chained.terms import Terms

TOGETHER = 0.25  # how much of the way from chance to always two columns' gaps coincide
BEYOND_CHANCE = 4.0  # standard errors
TIED = 0.7  # a squared partial correlation, which is the share of its error that a chain keeps at each sweep


def later_partners(models: Mapping[int, Model], terms: Terms) -> dict[int, list[int]]:
    """Each incomplete column, from the one with fewest gaps, and the later ones that must not predict its first draw.

    Those are often blank together with it, or all but determine it.
    """
    order = sorted(models, key=lambda index: len(models[index].column.gaps))
    wanted = {index: models[index].column.column.wanted for index in order}
    partners: dict[int, list[int]] = {}
    for position, index in enumerate(order):
        gaps, partners[index] = models[index].column.gaps, []
        tied = _tied(models[index], index, terms) if position + 1 < len(order) else set()
        for other in order[position + 1 :]:
            shared, chance = wanted[other][gaps].mean(), wanted[other].mean()
            least_excess = max(TOGETHER * (1 - chance), BEYOND_CHANCE * np.sqrt(chance * (1 - chance) / len(gaps)))
            if shared - chance > least_excess or (shared > 0 and other in tied):
                partners[index].append(other)
    return partners


def _tied(model: Model, index: int, terms: Terms) -> set[int]:
    """The predictors that have a high partial correlation with the column."""
    own = (terms.is_main & (terms.owner == index)).nonzero()[0]
    design = terms.matrix[np.ix_([*own, *model.mean.main], model.column.known)]
    precision = np.linalg.inv(design @ design.T + RIDGE * np.eye(len(design)))
    squared = precision**2 / np.outer(precision.diagonal(), precision.diagonal())
    return set(terms.owner[model.mean.main[squared[: len(own), len(own) :].max(axis=0) > TIED]].tolist())
