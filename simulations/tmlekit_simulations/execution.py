"""Runs the replicates that are missing, in batches, on local cores or on Dask."""

from __future__ import annotations

import io
import pickle
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from time import perf_counter
from types import ModuleType
from typing import Any

import cloudpickle
import joblib
import numpy as np
import pyarrow as pa
from tqdm import tqdm

import tmlekit as tk
from tmlekit_simulations.fingerprint import CachedFunction
from tmlekit_simulations.replicates import Job
from tmlekit_simulations.store import Shelf

BATCH_SECONDS = 1.0  # long enough to hide the cost of a batch, and short enough to lose little to a kill
START_UP_SECONDS = 1.0  # about what a worker process needs for its imports
FEW_TABLES, FEW_ROWS = 2_000, 5_000

Work = list[tuple[int, list[str]]]


@dataclass(eq=False)
class Cell:
    """One scenario at one size, with the rows that it has so far."""

    job: Job
    size: int
    shelves: dict[str, Shelf]  # by estimator; empty without a store
    rows: dict[str, list[pa.Table]] = field(init=False)
    batch_size: int = 1

    def __post_init__(self) -> None:
        self.rows = {name: self.shelves[name].read() if self.shelves else [] for name in self.job.estimators}

    def missing(self, replicates: int) -> tk.Mask:
        """Shape (replicates, estimators)."""
        missing = np.ones((replicates, len(self.rows)), dtype=bool)
        for column, tables in enumerate(self.rows.values()):
            for table in tables:
                done = table["replicate"].to_numpy()
                missing[done[done < replicates], column] = False
        return missing

    def batches(self, missing: tk.Mask, workers: int) -> Iterator[Work]:
        """Each is cut only when a worker needs it, at the size that earlier batches suggest."""
        waiting, names = np.flatnonzero(missing.any(axis=1)), np.array(list(self.rows), dtype=object)
        largest = -(-len(waiting) // workers)
        while len(waiting):
            batch, waiting = np.split(waiting, [min(self.batch_size, largest)])
            yield [(int(replicate), names[missing[replicate]].tolist()) for replicate in batch]

    def add(self, rows: dict[str, pa.Table], count: int, seconds: float) -> None:
        self.batch_size = max(1, int(min(count * BATCH_SECONDS / seconds, 20 * count)))
        for name, table in rows.items():
            self.rows[name].append(table)
            if self.shelves:
                self.shelves[name].add(table)


def complete(
    cells: Sequence[Cell], replicates: int, n_jobs: int, client: Any, user_modules: Iterable[ModuleType], progress: bool
) -> None:
    """Run whatever the cells lack."""
    if n_jobs == -1 and client is None:
        _start_here(cells, replicates)
    missing = {index: lacks for index, cell in enumerate(cells) if (lacks := cell.missing(replicates)).any()}
    if not missing:
        return
    total = replicates * len(cells)
    done = total - sum(int(lacks.any(axis=1).sum()) for lacks in missing.values())
    with _backend(n_jobs, client) as workers:
        jobs = {cells[index].job for index in missing}
        sent = {job: job if workers == 1 and client is None else _pickled(job, user_modules) for job in jobs}
        calls = (
            joblib.delayed(_run_batch)(index, sent[cells[index].job], cells[index].size, work)
            for index, lacks in missing.items()
            for work in cells[index].batches(lacks, workers)
        )
        with tqdm(total=total, initial=done, unit=" tables", delay=1, leave=False, disable=not progress) as bar:
            for index, rows, count, seconds in joblib.Parallel(batch_size=1, return_as="generator_unordered")(calls):
                cells[index].add(rows, count, seconds)
                bar.update(count)


def _start_here(cells: Sequence[Cell], replicates: int) -> None:
    """A small study may be over before any worker has started."""
    if replicates * len(cells) > FEW_TABLES or max(cell.size for cell in cells) > FEW_ROWS:
        return
    deadline = perf_counter() + START_UP_SECONDS
    for cell in cells:
        for work in cell.batches(cell.missing(replicates), workers=1):
            if perf_counter() > deadline:
                return
            cell.add(*_run_batch(0, cell.job, cell.size, work)[1:])


def _run_batch(index: int, sent: Job | bytes, size: int, work: Work) -> tuple[int, dict[str, pa.Table], int, float]:
    job: Job = pickle.loads(sent) if isinstance(sent, bytes) else sent
    start = perf_counter()
    return index, job.run(size, work), len(work), perf_counter() - start


def _pickled(job: Job, user_modules: Iterable[ModuleType]) -> bytes:
    """The user's code travels by value: a worker may lack its file, or have imported an older version."""
    with ExitStack() as stack:
        for module in user_modules:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            _Pickler(file := io.BytesIO()).dump(job)
        except (TypeError, pickle.PicklingError) as error:
            raise tk.OptionError(
                f"The scenario {job.scenario.name!r} or an estimator cannot be sent to workers ({error}). "
                "Make that object inside the function that uses it, or run with n_jobs=1."
            ) from error
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]  # cloudpickle has no types
    def reducer_override(self, value: Any) -> Any:
        # cloudpickle would send a cached function by its name, which a worker cannot import.
        if isinstance(value, CachedFunction):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


@contextmanager
def _backend(n_jobs: int, client: Any) -> Iterator[int]:
    """Choose where joblib runs, and give the number of workers there."""
    with ExitStack() as stack:
        if client is None:
            stack.enter_context(joblib.parallel_config("loky", n_jobs=n_jobs, inner_max_num_threads=1))
        else:
            client = stack.enter_context(_connect(client)) if isinstance(client, str) else client
            stack.enter_context(joblib.parallel_config("dask", n_jobs=-1, client=client))
        yield max(1, joblib.effective_n_jobs(None))


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise tk.OptionError('Running on Dask needs its package: pip install "tmlekit[dask]".') from None
    client: Any = distributed.Client
    try:
        return client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise tk.OptionError(f"No Dask scheduler answers at {address!r}: {error}") from error
