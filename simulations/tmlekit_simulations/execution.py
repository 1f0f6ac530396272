"""Runs the replicates that are missing, in batches, on local cores or on Dask."""

from __future__ import annotations

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from functools import partial
from time import monotonic, perf_counter
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import tmlekit as tk
from tmlekit_simulations.columns import SCHEMA, joined
from tmlekit_simulations.replicates import Job
from tmlekit_simulations.store import Shelf, Store

BATCH_SECONDS = 1.0  # long enough to hide the cost of a batch, and short enough to lose little to a kill
START_UP_SECONDS = 1.0  # about what a worker process needs for its imports
UNSAVED_SHARE, MOST_UNSAVED_SECONDS = 0.05, 60.0  # of a run's time so far
FEW_TABLES, FEW_ROWS = 2_000, 5_000

Work = list[tuple[int, list[str]]]


@dataclass(eq=False)
class Cell:
    """One scenario at one size, with the rows that it has so far."""

    job: Job
    size: int
    shelves: dict[str, Shelf]  # by estimator
    replicates: int
    due: tk.Mask = field(init=False)  # what is still to run, shape (replicates, estimators)
    batch_size: int = 1
    _attempts: dict[str, tk.Indices] = field(init=False)

    def plan(self, shard: tuple[int, int], retry_failures: bool, first: int = 0) -> None:
        """Settle what is due, from replicate ``first`` on. Shard i of n has every n-th replicate."""
        index, count = shard
        numbers = np.arange(self.replicates)
        unsettled = [shelf.unsettled(self.replicates, retry_failures) for shelf in self.shelves.values()]
        self.due = np.transpose(unsettled & (numbers % count == index - 1) & (numbers >= first))
        self._attempts = {name: shelf.attempts(self.replicates) for name, shelf in self.shelves.items()}

    def batches(self, workers: int) -> Iterator[Work]:
        """Each is cut only when a worker needs it, at the size that earlier batches suggest."""
        waiting, names = np.flatnonzero(self.due.any(axis=1)), np.array(list(self.shelves), dtype=object)
        largest = -(-len(waiting) // workers)
        while len(waiting):
            batch, waiting = np.split(waiting, [min(self.batch_size, largest)])
            yield [(int(replicate), names[self.due[replicate]].tolist()) for replicate in batch]

    def add(self, batch: Batch, writer: Writer) -> None:
        self.batch_size = max(1, int(min(batch.tables * BATCH_SECONDS / batch.seconds, 20 * batch.tables)))
        for name, rows in batch.rows.items():
            replicates = rows["replicate"].to_numpy()
            self.due[replicates, list(self.shelves).index(name)] = False
            attempt = pa.array(self._attempts[name][replicates] + 1, pa.int64())
            writer.add(self.shelves[name], rows.set_column(SCHEMA.names.index("attempt"), "attempt", attempt))
        writer.write_if_due()


class Batch(NamedTuple):
    cell: int
    rows: dict[str, pa.Table]  # by estimator
    tables: int
    seconds: float


class Writer:
    """Writes rows ever less often as a run goes on, so that a long study has few files and a kill costs little."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._waiting: dict[Shelf, list[pa.Table]] = defaultdict(list)
        self._noted: dict[Shelf, set[str]] = defaultdict(set)
        self._start = self._last = monotonic()

    def add(self, shelf: Shelf, rows: pa.Table) -> None:
        shelf.tables.append(rows)
        self._waiting[shelf].append(rows)

    def write_if_due(self) -> None:
        if monotonic() - self._last >= min(UNSAVED_SHARE * (self._last - self._start), MOST_UNSAVED_SECONDS):
            self.write()

    def write(self) -> None:
        waiting = {shelf: joined(tables) for shelf, tables in self._waiting.items()}
        self._waiting.clear()
        if self._store is not None:
            columns = {shelf: set(map(str, rows.schema)) for shelf, rows in waiting.items()}
            if changed := [shelf for shelf in waiting if not columns[shelf] <= self._noted[shelf]]:
                self._store.note_columns(changed)
            for shelf, rows in waiting.items():
                self._noted[shelf] |= columns[shelf]
                self._store.add(shelf, rows)
        self._last = monotonic()


@dataclass(frozen=True)
class Runner:
    """Where and how a study runs."""

    n_jobs: int
    client: Any
    store: Store | None
    user_modules: Iterable[ModuleType]
    progress: bool

    def complete(self, cells: Sequence[Cell]) -> None:
        """Run whatever is due."""
        writer = Writer(self.store)
        try:
            if self.n_jobs == -1 and self.client is None:
                _start_here(cells, writer)
            if waiting := [cell for cell in cells if cell.due.any()]:
                self._run(waiting, writer)
        except BrokenProcessPool as error:
            remedy = "The store has the rows so far" if self.store else "Give a `store`, to keep the rows so far"
            raise tk.TmlekitError(
                f"A worker process died, most often for lack of memory. {remedy}. Run again to resume, with a lower "
                "`n_jobs` if memory is short."
            ) from error
        finally:
            writer.write()

    def _run(self, cells: Sequence[Cell], writer: Writer) -> None:
        total = sum(int(cell.due.any(axis=1).sum()) for cell in cells)
        with tk.spreading(self.n_jobs, self.client) as workers:
            is_here = workers == 1 and self.client is None
            sent = {job: job if is_here else self._pickled(job) for job in {cell.job for cell in cells}}
            calls = (
                partial(_run_batch, index, sent[cell.job], cell.size, work)
                for index, cell in enumerate(cells)
                for work in cell.batches(workers)
            )
            with tk.Progress(total, "tables", show=self.progress) as bar:
                for batch in tk.as_finished(calls):
                    cells[batch.cell].add(batch, writer)
                    bar.advance(batch.tables)

    def _pickled(self, job: Job) -> bytes:
        return tk.pickled(job, self.user_modules, f"The scenario {job.scenario.name!r} or an estimator")


def _start_here(cells: Sequence[Cell], writer: Writer) -> None:
    """A small study may be over before any worker has started."""
    if sum(cell.replicates for cell in cells) > FEW_TABLES or max(cell.size for cell in cells) > FEW_ROWS:
        return
    deadline = perf_counter() + START_UP_SECONDS
    for index, cell in enumerate(cells):
        for work in cell.batches(workers=1):
            if perf_counter() > deadline:
                return
            cell.add(_run_batch(index, cell.job, cell.size, work), writer)


def _run_batch(index: int, sent: Job | bytes, size: int, work: Work) -> Batch:
    job: Job = pickle.loads(sent) if isinstance(sent, bytes) else sent
    start = perf_counter()
    return Batch(index, job.run(size, work), len(work), perf_counter() - start)
