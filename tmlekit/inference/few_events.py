"""Risks that rest on so few events, or so few rows without one, that their errors are far from normal."""

from collections.abc import Sequence

import numpy as np

from tmlekit._base.arrays import Floats, Mask
from tmlekit.engine.tracks import Track, effective_size

RARE = 0.15
FEW_EVENTS = 100
EVEN_WEIGHTS = 0.75  # their effective size, as a share of the rows


def has_few_events(track: Track, risk: float) -> bool:
    """Whether one of a 0/1 outcome's two values is rare, and expected in few of the rows that follow a policy."""
    if track.outcome.kind != "binary" or track.basis is not None:
        return False
    low, high = track.outcome.bounds
    share = (risk - low) / (high - low)
    rarer = min(share, 1 - share)
    return bool(rarer < RARE and rarer * np.count_nonzero(track.follower_weights(0)) < FEW_EVENTS)


def suits_newcombe(gradient: Floats, tracks: Sequence[Track], with_few_events: Sequence[int]) -> Mask:
    """For each quantity, whether it involves risks with few events, and each is much like a binomial share.

    The variance itself allows for the events that uneven weights, or an arm without any, failed to show. Newcombe's
    interval would allow for them a second time.
    """
    unlike = [index for index in with_few_events if not _is_like_binomial(tracks[index])]
    return np.asarray(gradient[:, with_few_events].any(axis=1) & ~gradient[:, unlike].any(axis=1))


def _is_like_binomial(track: Track) -> bool:
    last = track.stages[-1]
    weights = last.of_followers(last.clever)
    return track.common_outcome is None and effective_size(weights) >= EVEN_WEIGHTS * len(weights)
