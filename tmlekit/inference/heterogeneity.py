"""The test that an estimand is the same in every subgroup."""

from dataclasses import replace
from math import inf

import numpy as np

from tmlekit.inference.estimates import Inference
from tmlekit.inference.intervals import WaldTest, equality_test

FEWEST_ROWS = 5  # in each arm; with fewer, a standard error is little more than a guess


def subgroup_test(inference: Inference, positions: list[int]) -> WaldTest:
    """Wald's test that these quantities are equal, without those whose standard errors cannot be relied on."""
    kept = [position for position in positions if _can_be_tested(inference, position)]
    freedom = float(inference.degrees_of_freedom[kept].min(initial=inf))
    test = equality_test(inference.values[kept], inference.covariance[np.ix_(kept, kept)], freedom)
    left_out = tuple(inference.plan.quantities[position].label for position in positions if position not in kept)
    return replace(test, left_out=left_out)


def _can_be_tested(inference: Inference, position: int) -> bool:
    targeted = inference.repeats[0]
    if np.isnan(inference.covariance[position, position]):
        return False
    tracks = [targeted.tracks[index] for index in np.flatnonzero(targeted.gradient[position]).tolist()]
    return all(np.count_nonzero(track.last_followers[1]) >= FEWEST_ROWS for track in tracks)
