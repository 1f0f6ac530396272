"""The one place where an imputer's output is checked."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tmlekit._base.arrays import Floats, Mask, Name
from tmlekit._base.errors import PluginError, blaming, listing
from tmlekit.imputation.contract import ImputationTask, Imputer
from tmlekit.plugin.describing import name_of


def checked_draws(imputer: Imputer, task: ImputationTask) -> Sequence[Mapping[Name, Floats]]:
    """An imputer's draws, or a ``PluginError`` that says which promise they break."""
    if task.is_studied is not None:
        return _drawn_apart(imputer, task, task.is_studied)
    who = f"The imputer {name_of(imputer)}"
    with blaming(who):
        draws = [{name: np.asarray(values, float) for name, values in draw.items()} for draw in imputer.impute(task)]
    if len(draws) not in (0, task.count):
        raise PluginError(f"{who} gave {len(draws)} imputations, not {task.count}.")
    columns = {column.name: column for column in task.columns}
    for draw in draws:
        if not draw or draw.keys() != draws[0].keys() or not draw.keys() <= set(task.to_fill):
            raise PluginError(f"{who} must fill the same columns each time, one or more of {listing(task.to_fill)}.")
        for name, values in draw.items():
            given, known = columns[name], ~columns[name].gaps
            if values.shape != known.shape or not np.isfinite(values[given.wanted]).all():
                raise PluginError(f"{who} must give a finite value of {name!r} for each of the {len(known)} rows.")
            if (values[known] != given.values[known]).any():
                raise PluginError(f"{who} changed values of {name!r} that were not missing.")
            if given.levels is not None and not np.isin(values[given.wanted], given.values[known]).all():
                raise PluginError(f"{who} drew a value of {name!r} that is not the position of one of its levels.")
    return draws


def _drawn_apart(imputer: Imputer, task: ImputationTask, is_studied: Mask) -> Sequence[Mapping[Name, Floats]]:
    """The study and its target are two populations, so the gaps of each are filled from its own rows."""
    covariates = tuple(column for column in task.columns if column.role == "covariate")
    recorded = {column.name: column.values for column in task.columns}
    draws: list[dict[Name, Floats]] = [{} for _ in range(task.count)]
    for rows, whole in ((is_studied, task), (~is_studied, replace(task, columns=covariates))):
        part = _of_rows(whole, rows)
        for draw, own in zip(draws, checked_draws(imputer, part) if part.to_fill else (), strict=False):
            for name, values in own.items():
                draw.setdefault(name, recorded[name].copy())[rows] = values
    return draws if draws[0] else []


def _of_rows(task: ImputationTask, rows: Mask) -> ImputationTask:
    columns = tuple(
        replace(column, values=column.values[rows], applies=None if column.applies is None else column.applies[rows])
        for column in task.columns
    )
    return replace(
        task,
        columns=columns,
        to_fill=tuple(column.name for column in columns if column.name in task.to_fill and column.wanted.any()),
        weights=None if task.weights is None else task.weights[rows],
        clusters=None if task.clusters is None else np.unique(task.clusters[rows], return_inverse=True)[1],
        is_studied=None,
    )
