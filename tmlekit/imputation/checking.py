"""The one place where an imputer's output is checked."""

from collections.abc import Mapping, Sequence

import numpy as np

from tmlekit._base.arrays import Floats, Name
from tmlekit._base.errors import PluginError, blaming, listing
from tmlekit.imputation.contract import ImputationTask, Imputer
from tmlekit.plugin.describing import name_of


def checked_draws(imputer: Imputer, task: ImputationTask) -> Sequence[Mapping[Name, Floats]]:
    """An imputer's draws, or a ``PluginError`` that says which promise they break."""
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
