"""The density ratios that stand in for randomisation, and the rows whose ratio is out of reach."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Mask
from tmlekit.engine.tracks import Stage, Track, effective_size
from tmlekit.results.diagnostics.steps import when
from tmlekit.results.record import Record


class Visit(NamedTuple):
    """One step of one mean."""

    mean: str
    step: int  # from 0
    track: Track
    stage: Stage

    @property
    def sampling_weights(self) -> Floats:
        return self.track.weights[self.stage.follow_up.rows]

    @property
    def ratios(self) -> Floats:
        """Each row's bounded ratio; 0 unless it followed the policy and was observed."""
        return np.asarray((self.stage.clever * self.stage.followed).sum(axis=0))

    @property
    def largest_ratios(self) -> Floats:
        """Each row's largest unbounded ratio over the treatments that the policy could give it."""
        return np.asarray((self.stage.ratio * (self.stage.assignment.probabilities > 0)).max(axis=0))

    @property
    def lacks_overlap(self) -> Mask:
        return self.largest_ratios * self.stage.threshold > 1


def visits(result: Record, repeat: int) -> Iterator[Visit]:
    """Every step of every mean, once: horizons share their weights, as do coefficients."""
    for track in result.inference.repeats[repeat].last_tracks:
        for step, stage in enumerate(track.stages if track.term == 0 else ()):
            yield Visit(result.inference.plan.mean_label(track.key), step, track, stage)


def weights(result: Record, repeat: int) -> pd.DataFrame:
    rows = []
    for visit in visits(result, repeat):
        ratios = visit.ratios
        used, lacking = ratios[ratios > 0], int(visit.lacks_overlap.sum())
        spread = np.quantile(used, [0.5, 0.99, 1]) if len(used) else np.full(3, np.nan)
        rows.append(
            {
                "mean": visit.mean,
                **when(result, visit.step),
                "at_risk": len(ratios),
                "following": len(used),
                "effective_size": effective_size(ratios * visit.sampling_weights),
                **dict(zip(("median", "percentile_99", "max"), spread, strict=True)),
                "threshold": visit.stage.threshold,
                "lacking_overlap": lacking,
                "share_lacking": lacking / (int(np.count_nonzero(visit.stage.weight_so_far)) or 1),
            }
        )
    return pd.DataFrame(rows)


def lacking_overlap(result: Record, repeat: int) -> pd.DataFrame:
    frames = []
    for visit in visits(result, repeat):
        lacking = visit.lacks_overlap
        rows = {"row": visit.stage.follow_up.rows[lacking], "chance": 1 / visit.largest_ratios[lacking]}
        frames.append(pd.DataFrame({"mean": visit.mean, **when(result, visit.step), **rows}))
    return pd.concat(frames, ignore_index=True).sort_values("chance", kind="stable", ignore_index=True)
