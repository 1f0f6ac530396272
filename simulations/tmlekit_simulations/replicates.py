"""What a worker does: draw tables, run every estimator on each, and record a row per estimand."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from math import exp, isfinite, log, nan
from time import process_time
from typing import Any, NamedTuple
from warnings import WarningMessage, catch_warnings

import numpy as np
import pyarrow as pa
import threadpoolctl
from scipy.special import ndtr, ndtri

import tmlekit as tk
from tmlekit_simulations.estimators import Bound, Called, Fits, Solved
from tmlekit_simulations.scenario import Scenario, as_frame

NUMBERS = ("estimate", "std_error", "ci_lower", "ci_upper", "p_value", "bounded_share", "out_of_range")
SCHEMA = pa.schema(
    {"estimand": pa.string(), "replicate": pa.int64()}
    | dict.fromkeys(NUMBERS, pa.float64())
    | {"error": pa.string(), "warning": pa.string(), "seconds": pa.float64()}
)
NO_NUMBERS = (nan,) * len(NUMBERS)
NORMAL_QUANTILE = float(ndtri(0.975))

Numbers = tuple[float, ...]

# Warning filters and thread limits belong to the process, so the threads of a Dask worker take turns.
_process_lock = threading.RLock()


class Attempt(NamedTuple):
    """One stage of a replicate, with everything that happened up to its end."""

    value: Any = None
    error: str | None = None
    warnings: tuple[str, ...] = ()
    seconds: float = 0.0

    def then(self, caught: list[WarningMessage], stage: Callable[..., Any], *arguments: Any) -> Attempt:
        if self.error is not None:
            return self
        value, error, start = None, None, process_time()
        try:
            value = stage(self.value, *arguments)
        except MemoryError:
            # This says something about the machine, not the estimator, so it must not be stored.
            raise
        except Exception as failure:
            error = f"{type(failure).__name__}: {failure}"
        raised = tuple(f"{warning.category.__name__}: {warning.message}" for warning in caught)
        caught.clear()
        return Attempt(value, error, self.warnings + raised, self.seconds + process_time() - start)


@dataclass(frozen=True, eq=False)
class Job:
    """A scenario with its estimators, resolved in the parent process."""

    scenario: Scenario
    estimators: Mapping[str, Bound]
    seed: int

    def run(self, size: int, work: Sequence[tuple[int, Sequence[str]]]) -> dict[str, pa.Table]:
        """The rows of each estimator, for pairs of a replicate and the estimators that still lack it."""
        rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        with _process_lock, threadpoolctl.threadpool_limits(1), catch_warnings(record=True, action="always") as caught:
            for replicate, names in work:
                drawn = Attempt(size).then(caught, self.scenario.sample, self._generator(size, replicate, 0))
                drawn = drawn._replace(seconds=0.0, error=drawn.error and f"While drawing the table: {drawn.error}")
                fitted: dict[Fits, Attempt] = {}
                for name in names:
                    bound = self.estimators[name]
                    if isinstance(bound, Called):
                        attempt = drawn.then(caught, self._call, bound, size, replicate)
                    else:
                        if (fits := bound.fits) not in fitted:
                            fitted[fits] = drawn.then(caught, fits.estimator.fit_nuisance, fits.analysis)
                        attempt = fitted[fits].then(caught, self._solve, bound)
                    rows[name] += self._rows(replicate, attempt)
        return {name: pa.table(list(zip(*found, strict=True)), schema=SCHEMA) for name, found in rows.items()}

    def _generator(self, size: int, replicate: int, stream: int) -> np.random.Generator:
        return self.scenario.generator(self.seed, size, replicate, stream)

    def _solve(self, nuisance: tk.Nuisance, bound: Solved) -> list[Numbers]:
        result = bound.estimator.target(nuisance, bound.solver) if bound.solver else bound.estimator.target(nuisance)
        found = self._read(result)
        return found if bound.intervals else [(numbers[0], nan, nan, nan, nan, *numbers[5:]) for numbers in found]

    def _call(self, table: Any, bound: Called, size: int, replicate: int) -> list[Numbers]:
        rng = {"rng": self._generator(size, replicate, 1)} if bound.takes_rng else {}
        return self._read(bound.function(as_frame(table), **{**deepcopy(bound.arguments), **rng}))

    def _read(self, answer: Any) -> list[Numbers]:
        scenario = self.scenario
        if isinstance(answer, tk.Result):
            diagnostics = _diagnostics(answer)
            return [(*_fields(answer[label]), *diagnostics) for label in scenario.labels]
        if not isinstance(answer, Mapping) or not answer.keys() & scenario.labels:
            raise tk.PluginError(f"The estimator must return a tk.Result or a dict with keys {list(scenario.labels)}.")
        return [(*_numbers(answer.get(label, nan), scenario.is_ratio(label)), nan, nan) for label in scenario.labels]

    def _rows(self, replicate: int, attempt: Attempt) -> list[tuple[Any, ...]]:
        labels, rows = self.scenario.labels, []
        warning = "\n".join(dict.fromkeys(attempt.warnings)) or None
        for label, numbers in zip(labels, attempt.value or [NO_NUMBERS] * len(labels), strict=True):
            error, estimate = attempt.error, numbers[0]
            if error is None and (not isfinite(estimate) or (estimate <= 0 and self.scenario.is_ratio(label))):
                error = f"The estimate is {estimate}."
            rows.append((label, replicate, *numbers, error, warning, attempt.seconds))
        return rows


def _fields(estimate: Any) -> Numbers:
    low, high = estimate.ci
    return tuple(map(float, (estimate.estimate, estimate.std_error, low, high, getattr(estimate, "p_value", nan))))


def _numbers(given: Any, is_ratio: bool) -> Numbers:
    """From an estimate alone, (estimate, standard error), those with an interval's ends, or a ``tk.Estimate``."""
    if hasattr(given, "estimate"):
        return _fields(given)
    values = np.atleast_1d(np.asarray(given, dtype=float)).tolist()
    if len(values) not in (1, 2, 4):
        raise tk.PluginError("An estimate is a number, (estimate, std_error) or (estimate, std_error, lower, upper).")
    estimate, std_error, *ends = values if len(values) > 1 else (values[0], nan)
    if std_error < 0 or (ends and ends[0] > ends[1]):
        raise tk.PluginError("The standard error is negative, or the interval's ends are swapped.")
    centre = estimate if not is_ratio else log(estimate) if estimate > 0 else nan
    if not ends:
        ends = [centre - NORMAL_QUANTILE * std_error, centre + NORMAL_QUANTILE * std_error]
        ends = list(map(exp, ends)) if is_ratio else ends
    return estimate, std_error, *ends, 2 * float(ndtr(-abs(centre) / std_error)) if std_error > 0 else nan


def _diagnostics(result: tk.Result) -> Numbers:
    """The largest share of rows at the propensity bound, and 1 if a prediction left the outcome's range."""
    targeted = result.inference.repeats[0]
    share = max(stage.share_below(stage.bound) for track in targeted.tracks for stage in track.stages)
    low, high = result.nuisance.sample.outcome.bounds
    slack = 1e-9 * (high - low)
    predictions = [predicted for mean in targeted.means for predicted in mean.predictions]
    outside = any(predicted.min() < low - slack or predicted.max() > high + slack for predicted in predictions)
    return share, float(outside) if predictions else nan
