"""What a worker does: draw tables, run every estimator on each, and record a row per estimand."""

from __future__ import annotations

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from math import exp, isfinite, log, nan
from numbers import Real
from time import process_time
from typing import Any, NamedTuple
from warnings import WarningMessage, catch_warnings

import numpy as np
import pyarrow as pa
import threadpoolctl
from scipy.special import ndtr, ndtri

import tmlekit as tk
from tmlekit_simulations.columns import NUMBERS, OWN_TRUTH, RESERVED, SCHEMA, extra_column
from tmlekit_simulations.estimators import Bound, Called, Fits, Solved
from tmlekit_simulations.scenario import Scenario, as_frame

NO_NUMBERS = (nan,) * len(NUMBERS)
NORMAL_QUANTILE = float(ndtri(0.975))

Numbers = tuple[float, ...]
Extras = dict[str, float | str]
# These say something about the machine, not the estimator, so the next run tries such a replicate again.
MACHINE_ERRORS = (MemoryError, OSError, ImportError)

# Warning filters and thread limits belong to the process, so the threads of a Dask worker take turns.
_process_lock = threading.RLock()


class Answer(NamedTuple):
    """What an estimator gave for one table."""

    numbers: list[Numbers]  # by estimand
    extras: Extras
    truth: Mapping[str, float]  # of the estimands whose truth depends on the replicate


class Attempt(NamedTuple):
    """One stage of a replicate, with everything that happened up to its end."""

    value: Any = None
    error: str | None = None
    warnings: tuple[str, ...] = ()
    seconds: float = 0.0
    machine_error: bool = False

    def then(self, caught: list[WarningMessage], stage: Callable[..., Any], *arguments: Any) -> Attempt:
        if self.error is not None:
            return self
        value, error, machine_error, start = None, None, False, process_time()
        try:
            value = stage(self.value, *arguments)
        except Exception as failure:
            error, machine_error = f"{type(failure).__name__}: {failure}", _blames_machine(failure)
        raised = tuple(f"{warning.category.__name__}: {_shared(warning.message)}" for warning in caught)
        caught.clear()
        return Attempt(value, error, self.warnings + raised, self.seconds + process_time() - start, machine_error)


def _shared(warning: Warning | str) -> str:
    """A drawn table may hold real covariates, and a store is passed around."""
    finding = getattr(warning, "finding", None)
    return finding.text if isinstance(finding, tk.Finding) else str(warning)


def _blames_machine(failure: BaseException) -> bool:
    """Whether a machine's error caused this one, or is named in it, as a stack names its candidates' errors."""
    if isinstance(failure, MACHINE_ERRORS) or re.search(r"MemoryError|ModuleNotFoundError|\[Errno \d", str(failure)):
        return True
    return failure.__cause__ is not None and _blames_machine(failure.__cause__)


@dataclass(frozen=True, eq=False)
class Job:
    """A scenario with its estimators, resolved in the parent process."""

    scenario: Scenario
    estimators: Mapping[str, Bound]
    seed: int

    def run(self, size: int, work: Sequence[tuple[int, Sequence[str]]]) -> dict[str, pa.Table]:
        """The rows of each estimator, for pairs of a replicate and the estimators that still lack it."""
        rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        extras: dict[str, list[Extras]] = defaultdict(list)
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
                        attempt = fitted[fits].then(caught, self._solve, bound, drawn.value)
                    rows[name] += self._rows(replicate, attempt)
                    extras[name] += [_extras_of(attempt.value, label) for label in self.scenario.labels]
        return {name: self._table(rows[name], extras[name]) for name in rows}

    def _table(self, rows: list[tuple[Any, ...]], extras: list[Extras]) -> pa.Table:
        table = pa.table(list(zip(*rows, strict=True)), schema=SCHEMA)
        for name in dict.fromkeys(name for row in extras for name in row):
            is_taken = name in RESERVED or name in self.scenario.parameters
            column = extra_column([row.get(name) for row in extras])
            table = table.append_column(f"{name}_output" if is_taken else name, column)
        return table

    def _generator(self, size: int, replicate: int, stream: int) -> np.random.Generator:
        return self.scenario.generator(self.seed, size, replicate, stream)

    def _solve(self, nuisance: tk.Nuisance, bound: Solved, table: Any) -> Answer:
        result = bound.estimator.target(nuisance)
        found = self._read(result)
        if not bound.intervals:
            found = [(numbers[0], nan, nan, nan, nan, *numbers[5:]) for numbers in found]
        return Answer(found, {}, self._own_truth(table, result))

    def _call(self, table: Any, bound: Called, size: int, replicate: int) -> Answer:
        rng = {"rng": self._generator(size, replicate, 1)} if bound.takes_rng else {}
        answer = bound.function(as_frame(table), **{**deepcopy(bound.arguments), **rng})
        extras = self._extras(answer) if isinstance(answer, Mapping) else {}
        return Answer(self._read(answer), extras, self._own_truth(table, answer))

    def _own_truth(self, table: Any, answer: Any) -> Mapping[str, float]:
        if self.scenario.truth_of is None:
            return {}
        truth = {label: float(value) for label, value in self.scenario.truth_of(as_frame(table), answer).items()}
        if not all(map(isfinite, truth.values())):
            raise tk.OptionError(f"The scenario's `truth_of` must give finite numbers, but gave {truth}.")
        return truth

    def _extras(self, answer: Mapping[Any, Any]) -> Extras:
        """Each single number or text that is not the estimate of an estimand."""
        return {
            str(name): value if isinstance(value, str) else float(value)
            for name, value in answer.items()
            if name not in self.scenario.truth and isinstance(value, str | Real | np.bool_)
        }

    def _read(self, answer: Any) -> list[Numbers]:
        scenario = self.scenario
        if isinstance(answer, tk.Result):
            diagnostics = _diagnostics(answer)
            return [(*_fields(answer[label]), *diagnostics) for label in scenario.labels]
        if isinstance(answer, tk.JointResult):
            answer = answer.estimates
        if not isinstance(answer, Mapping) or not answer.keys() & scenario.labels:
            raise tk.PluginError(f"The estimator must return a tk.Result or a dict with keys {list(scenario.labels)}.")
        return [(*_numbers(answer.get(label, nan), scenario.is_ratio(label)), nan, nan) for label in scenario.labels]

    def _rows(self, replicate: int, attempt: Attempt) -> list[tuple[Any, ...]]:
        labels, rows = self.scenario.labels, []
        warning = "\n".join(dict.fromkeys(attempt.warnings)) or None
        found = attempt.value.numbers if attempt.value else [NO_NUMBERS] * len(labels)
        for label, numbers in zip(labels, found, strict=True):
            error, estimate = attempt.error, numbers[0]
            if error is None and (not isfinite(estimate) or (estimate <= 0 and self.scenario.is_ratio(label))):
                error = f"The estimate is {estimate}."
            rows.append((label, replicate, *numbers, error, warning, attempt.seconds, attempt.machine_error, 1))
        return rows


def _extras_of(answer: Answer | None, label: str) -> Extras:
    if answer is None:
        return {}
    return answer.extras | {OWN_TRUTH: answer.truth[label]} if label in answer.truth else answer.extras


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
