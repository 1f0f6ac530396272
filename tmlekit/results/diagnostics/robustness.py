"""How much an estimate owes to single rows, and to the settings of the targeting step."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tmlekit.results.comparisons import locate
from tmlekit._base.errors import DataError, OptionError, TmlekitWarning
from tmlekit.results.summary import component_name

if TYPE_CHECKING:
    from tmlekit.result import Result

BOUNDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1)
CLIPS = (1e-6, 1e-4, 1e-2)
LINKS = ("logistic", "identity")
QUICK_VARIANCES = ("influence", "finite_sample", "robust")


def influential(result: Result, repeat: int, label: str | None, count: int) -> pd.DataFrame:
    position, quantity = locate(result, label)
    if count < 1:
        raise OptionError(f"`count` must be at least 1, not {count!r}.")
    values = result.inference.repeats[repeat].influence[:, position]
    if not (std_error := result[quantity.label].std_error) > 0:
        raise DataError(f"{quantity.label!r} has no standard error, so no row's influence can be judged against it.")
    rows = np.argsort(-np.abs(values), kind="stable")[:count]
    change = -values[rows] / (len(values) - 1)
    columns = {
        "influence": values[rows],
        "change_if_dropped": change,
        "in_std_errors": change / std_error,
        "share_of_variance": np.square(values[rows]) / (values @ values),
    }
    return pd.DataFrame(columns, pd.Index(rows, name="row"))


def has_quick_variance(result: Result) -> bool:
    """Whether the result's variance is known to be cheap enough to run once for each setting."""
    return component_name(result.settings["variance"]) in QUICK_VARIANCES


def stability(
    result: Result, bounds: Sequence[float], clips: Sequence[float], links: Sequence[Any], variance: Any
) -> pd.DataFrame:
    changes: list[tuple[str, Any]] = [("propensity_bound", bound) for bound in bounds]
    changes += [("prediction_clip", clip) for clip in clips if result.clip is not None]
    changes += [("link", link) for link in links]
    if variance is None:
        variance = result.options["variance"] if has_quick_variance(result) else "influence"
    frames = [result.to_frame().assign(option="as run", value="")]
    for option, value in changes:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TmlekitWarning)
            other = result.retarget(**{option: value}, variance=variance, progress=False)
        shown = component_name(other.settings["link"]) if option == "link" else str(value)
        frames.append(other.to_frame().assign(option=option, value=shown))
    columns = ["estimand", "option", "value", "estimate", "std_error", "ci_lower", "ci_upper"]
    return pd.concat(frames).reset_index()[columns]
