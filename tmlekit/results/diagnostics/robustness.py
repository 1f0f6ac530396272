"""How much an estimate owes to single rows, and to the settings of the targeting step."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from tmlekit._base.errors import DataError, OptionError, TmlekitError
from tmlekit.engine.submodel import Submodel
from tmlekit.inference.options import DEFAULT_VARIANCE
from tmlekit.plugin.registry import get_registry
from tmlekit.plugin.resolving import resolve
from tmlekit.results.comparisons import locate
from tmlekit.results.concluding import retarget
from tmlekit.results.record import Record
from tmlekit.results.summary import component_name

BOUNDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1)
CLIPS = (1e-6, 1e-4, 1e-2)


def influential(result: Record, repeat: int, label: str | None, count: int) -> pd.DataFrame:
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


def has_quick_variance(result: Record) -> bool:
    """Whether the result's variance is known to be cheap enough to run once for each setting."""
    given = result.options["variance"]
    with suppress(TmlekitError):  # a saved result's plugin need not be installed
        return given is None or bool(getattr(resolve("variance", given), "is_quick", False))
    return False


def _general_links() -> list[str]:
    """The built-in links whose domain is the outcome's bounds, or all numbers."""
    links = {entry.name: entry.factory() for entry in get_registry().entries("link") if entry.is_built_in}
    submodels = {name: Submodel(link, (0.0, 1.0), 0.0) for name, link in links.items()}
    return [name for name, submodel in submodels.items() if submodel.is_bounded or not submodel.clips]


def stability(
    result: Record, bounds: Sequence[float], clips: Sequence[float], links: Sequence[Any] | None, variance: Any
) -> pd.DataFrame:
    changes: list[tuple[str, Any]] = [("propensity_bound", bound) for bound in bounds]
    changes += [("prediction_clip", clip) for clip in clips if result.clip is not None]
    changes += [("link", link) for link in (_general_links() if links is None else links)]
    if variance is None:
        variance = result.options["variance"] if has_quick_variance(result) else DEFAULT_VARIANCE
    frames = [result.to_frame().assign(option="as run", value="")]
    for option, value in changes:
        other = retarget(result, {option: value, "variance": variance, "progress": False})[0]
        shown = component_name(other.settings["link"]) if option == "link" else str(value)
        frames.append(other.to_frame().assign(option=option, value=shown))
    columns = ["estimand", "option", "value", "estimate", "std_error", "ci_lower", "ci_upper"]
    return pd.concat(frames).reset_index()[columns]
