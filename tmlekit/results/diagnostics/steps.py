"""The engine's arrays as tables."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from tmlekit.engine.tracks import effective_size
from tmlekit.results.record import Record


def when(result: Record, step: int) -> dict[str, Any]:
    """The columns that name a step. With ``attended``, the wait for the next visit is an interim part of it."""
    roles = result.nuisance.sample.roles
    has_interim = any(step.interim for step in roles.steps)
    return {"step": roles.number(step)} | ({"interim": roles.steps[step].interim} if has_interim else {})


def _endpoint(result: Record, position: int) -> dict[str, Any]:
    """The columns that name an endpoint."""
    plan = result.inference.plan
    endpoint = plan.endpoints[position]
    if not any(plan.endpoints[key.endpoint].measure for key in plan.means):
        return {"horizon": endpoint.horizon}
    own = "risk" if result.nuisance.sample.roles.survival else "outcome"
    return {"horizon": endpoint.horizon, "measure": endpoint.measure or own}


def propensities(result: Record, repeat: int) -> pd.DataFrame:
    sample = result.nuisance.sample
    by_step = {
        sample.roles.number(step): pd.DataFrame(chances.T, sample.steps[step].rows, list(sample.treatment.levels or ()))
        for step, chances in sorted(result.nuisance.fits[repeat].predictions.propensities.items())
    }
    if not by_step:
        return pd.DataFrame()
    return pd.concat(by_step, names=["step", "row"]) if len(sample.steps) > 1 else by_step[1].rename_axis("row")


def predictions(result: Record, repeat: int) -> pd.DataFrame:
    targeted, plan = result.inference.repeats[repeat], result.inference.plan
    levels = result.nuisance.sample.treatment.levels
    frames = []
    for track, mean in zip(targeted.tracks, targeted.means, strict=True):
        targets = mean.targets or [stage.follow_up.outcome for stage in track.stages]
        for step, stage in enumerate(track.stages):
            has_treatment = result.nuisance.sample.received[step] is not None
            for branch, values in enumerate(stage.assignment.values):
                treatment = values if levels is None else pd.Index(levels).take(values.astype(np.intp))
                columns = {
                    "mean": plan.mean_label(track.key),
                    **_endpoint(result, track.key.endpoint),
                    **when(result, step),
                    "row": stage.follow_up.rows,
                    "treatment": treatment if has_treatment else None,
                    "followed": stage.followed[branch],
                    "target": np.where(stage.follow_up.observed, targets[step], np.nan),
                    "initial": track.initial[step][branch],
                    "targeted": mean.predictions[step][branch] if mean.predictions else np.nan,
                    "clever": stage.clever[branch],
                }
                frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


def targeting(result: Record, repeat: int) -> pd.DataFrame:
    targeted, plan = result.inference.repeats[repeat], result.inference.plan
    low, high = result.nuisance.sample.outcome.bounds
    reach = np.inf if result.clip is None else (0.5 - result.clip) * (high - low)
    rows: list[dict[str, Any]] = []
    for track, mean in zip(targeted.tracks, targeted.means, strict=True):
        for step, (stage, root) in enumerate(zip(track.stages, mean.roots, strict=False)):
            ratios = stage.clever[stage.followed]
            weights = track.follower_weights(step)
            rows.append(
                {
                    "mean": plan.mean_label(track.key),
                    **_endpoint(result, track.key.endpoint),
                    **when(result, step),
                    "at_risk": len(stage.follow_up.rows),
                    "following": len(ratios),
                    "effective_size": effective_size(weights),
                    "mean_weight": ratios.mean() if len(ratios) else np.nan,
                    "max_weight": ratios.max(initial=0),
                    "bound": stage.bound,
                    "share_bounded": stage.share_below(stage.bound),
                    "clipped": int(np.count_nonzero(np.abs(track.initial[step] - (low + high) / 2) > reach)),
                    "epsilon": root.epsilon,
                    "score": root.score,
                    "status": root.status,
                    "lowest": mean.predictions[step].min(),
                    "highest": mean.predictions[step].max(),
                }
            )
    return pd.DataFrame(rows)


def influence(result: Record, repeat: int) -> pd.DataFrame:
    values = result.inference.repeats[repeat].influence
    columns = {quantity.label: values[:, index] for index, quantity in enumerate(result.inference.plan.quantities)}
    return pd.DataFrame(columns).rename_axis("row")


def learners(result: Record, repeat: int) -> pd.DataFrame:
    reports = result.nuisance.fits[repeat].predictions.reports
    reports = {model: report for model, report in reports.items() if not model.startswith("rule[")}
    rows = [{"model": model, **candidate} for model, report in reports.items() for candidate in report.candidates]
    return pd.DataFrame(rows, columns=None if rows else ["model", "learner", "weight", "risk"])
