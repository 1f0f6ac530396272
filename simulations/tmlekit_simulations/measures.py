"""Performance measures and their Monte Carlo errors, after Morris, White and Crowther (2019)."""

from collections.abc import Iterator
from math import nan
from typing import Any

import numpy as np
import pandas as pd

import tmlekit as tk

KEYS = ["scenario", "size", "estimator", "estimand"]
MEASURES = (
    "bias",
    "empirical_se",
    "model_se",
    "se_ratio",
    "mse",
    "rmse",
    "coverage",
    "bias_eliminated_coverage",
    "width",
    "power",
    "failure_rate",
    "warning_rate",
    "out_of_range_rate",
)

Measure = tuple[float, float]  # a value and its Monte Carlo error


def performance(replicates: pd.DataFrame) -> pd.DataFrame:
    """A row per scenario, size, estimator and estimand. Ratios are judged on the log scale."""
    rows = []
    for key, group in on_working_scale(replicates).groupby(KEYS, sort=False):
        row: dict[str, Any] = dict(zip(KEYS, key, strict=True))
        row |= {name: replicates.at[group.index[0], name] for name in ("truth", "log_scale")}
        usable = group[group["error"].isna()]
        row |= {"replicates": len(group), "failures": len(group) - len(usable)}
        row["intervals"] = int((usable["ci_lower"] <= usable["ci_upper"]).sum())
        with np.errstate(all="ignore"):
            for name, (value, error) in zip(MEASURES, _measures(group, usable), strict=True):
                row |= {name: value, f"{name}_mcse": error}
        rows.append(row)
    return pd.DataFrame(rows)


def on_working_scale(replicates: pd.DataFrame) -> pd.DataFrame:
    """The rows with each ratio, its truth and its interval replaced by their logarithms."""
    is_ratio, columns = replicates["log_scale"], ("truth", "estimate", "ci_lower", "ci_upper")
    with np.errstate(all="ignore"):
        logs = {name: np.where(is_ratio, np.log(replicates[name].clip(lower=0)), replicates[name]) for name in columns}
    return replicates.assign(**logs)


def _measures(every: pd.DataFrame, usable: pd.DataFrame) -> Iterator[Measure]:
    errors = (usable["estimate"] - usable["truth"]).to_numpy()
    bias = _mean(errors)
    yield bias
    spread = bias[1] * np.sqrt(len(errors))
    empirical = spread, spread / np.sqrt(2 * (len(errors) - 1))
    yield empirical
    model = _root(_mean(usable["std_error"].dropna().to_numpy() ** 2))
    yield model
    ratio = model[0] / spread
    yield ratio, ratio * np.hypot(model[1] / model[0], empirical[1] / spread)
    yield (mse := _mean(errors**2))
    yield _root(mse)

    given = usable[usable["ci_lower"] <= usable["ci_upper"]]
    lower, upper, truth = (given[name].to_numpy() for name in ("ci_lower", "ci_upper", "truth"))
    for target in (truth, truth + bias[0]):
        yield _share((lower <= target) & (target <= upper))
    yield _mean(upper - lower)
    # A mean has no null value, and so no p-value and no power.
    has_null = given["p_value"].notna().any() or given["std_error"].isna().all()
    yield _share((lower > 0) | (upper < 0)) if has_null else (nan, nan)

    yield _share(every["error"].notna().to_numpy())
    yield _share(every["warning"].notna().to_numpy())
    yield _share(usable["out_of_range"].dropna().to_numpy() == 1)


def _mean(values: tk.Floats) -> Measure:
    count = len(values)
    return values.mean() if count else nan, values.std(ddof=1) / np.sqrt(count) if count > 1 else nan


def _root(measure: Measure) -> Measure:
    root = np.sqrt(measure[0])
    return root, measure[1] / (2 * root)


def _share(events: tk.Mask) -> Measure:
    share = float(events.mean()) if len(events) else nan
    return share, np.sqrt(share * (1 - share) / max(len(events), 1))
