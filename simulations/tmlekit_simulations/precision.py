"""How many replicates a stated Monte Carlo error needs."""

from collections.abc import Mapping
from math import ceil, inf

import numpy as np
import pandas as pd

import tmlekit as tk
from tmlekit_simulations.tables import check_measures

FIRST_REPLICATES = 100  # fewer would give too rough an idea of the error
SHARES = ("coverage", "bias_eliminated_coverage", "power", "failure_rate", "warning_rate", "out_of_range_rate")


def check_targets(targets: Mapping[str, float]) -> None:
    if not isinstance(targets, Mapping) or not targets:
        raise tk.OptionError('`until` gives a Monte Carlo error for each measure, such as {"coverage": 0.005}.')
    check_measures(list(targets))
    for name, target in targets.items():
        if not isinstance(target, int | float) or not 0 < target < inf:
            raise tk.OptionError(f"`until` needs a positive Monte Carlo error for {name!r}, not {target!r}.")


def needed(performance: pd.DataFrame, targets: Mapping[str, float], replicates: int) -> int:
    """The replicates at which every row meets every target, if errors fall as 1 / sqrt(replicates).

    It is ``replicates`` once they do. Otherwise it grows at most fourfold, since the errors are estimates too.
    """
    worst = 0.0
    for name, target in targets.items():
        errors = performance[f"{name}_mcse"]
        if name in SHARES:
            # A share of 0 or 1 has an estimated error of 0, so take it to be one replicate further in.
            errors = errors.clip(lower=1 / replicates)
        worst = max(worst, float(np.nanmax([0.0, *errors])) / target)
    if worst <= 1:
        return replicates
    return ceil(replicates * min(1.05 * worst**2, 4))
