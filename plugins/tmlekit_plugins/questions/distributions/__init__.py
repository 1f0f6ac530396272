"""Estimands of the outcome's whole distribution: quantiles, the shares of an ordered scale, and the chance of a win.

``thresholds`` asks for each arm's chance of an outcome at or below some twenty values, and ``model`` predicts all of
those from one fit of the outcome learner. ``times`` gives the same curve for a time to an event. ``quantiles`` and
``ordinal`` are formulas of it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import tmlekit as tk

NAME = __name__.rpartition(".")[2]  # under which a sample keeps the levels of its scale


@tk.hookimpl
def tmlekit_layouts() -> tk.Factories:
    from .ordinal import Ordinal

    return {"ordinal": Ordinal}


@tk.hookimpl
def tmlekit_kind_of_outcome(name: tk.Name, dtype: Any) -> Iterable[tk.Layout] | None:
    if not getattr(dtype, "ordered", False) or len(dtype.categories) <= 2:
        return None
    from .ordinal import Ordinal

    return [Ordinal(name, dtype.categories.tolist())]


@tk.hookimpl
def tmlekit_estimands() -> tk.Factories:
    from .ordinal import Distribution, WinProbability, WinRatio
    from .quantiles import Median, Quantiles

    return {
        "median": Median,
        "quantiles": Quantiles,
        "distribution": Distribution,
        "win_probability": WinProbability,
        "win_ratio": WinRatio,
    }


@tk.hookimpl
def tmlekit_exports() -> tk.Factories:
    from .ordinal import Ordinal
    from .quantiles import Quantiles

    return {"Ordinal": Ordinal, "Quantiles": Quantiles}


@tk.hookimpl
def tmlekit_forms() -> Iterable[tk.Flag]:
    return [
        tk.Flag("levels", "LEVELS", f"{__name__}.ordinal:Ordinal", role="outcome"),
        tk.Flag("quantiles", "NUMBERS", f"{__name__}.quantiles:Quantiles", role="estimands", option="probabilities"),
    ]


@tk.hookimpl
def tmlekit_near_misses() -> Mapping[str, str]:
    quantiles = "For effects on quantiles, use 'median', 'quantiles' (the quartiles) or tk.Quantiles([0.1, 0.5, 0.9])."
    wins = "To compare ranks, use 'win_probability' (Mann and Whitney's) or 'win_ratio'."
    return {
        **dict.fromkeys(["qte", "qtt", "quartiles", "percentiles", "median_survival"], quantiles),
        **dict.fromkeys(["mann_whitney", "wilcoxon", "probabilistic_index", "win_odds", "proportional_odds"], wins),
    }


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section]:
    from .report import sections

    return sections(result)
