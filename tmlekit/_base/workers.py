"""Threads for the fits of one estimate, and the progress they make."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from threading import Lock
from time import monotonic
from typing import Any, TypeVar

import threadpoolctl

Item = TypeVar("Item")
Output = TypeVar("Output")

QUIET_SECONDS = 4.0
THREADED_CELLS = 50_000  # below this, threads spend longer waiting for each other than they save


class Progress:
    """A count of model fits on stderr, which appears only once a fit has lasted a few seconds."""

    def __init__(self) -> None:
        self.activity = ""
        self._start = monotonic()
        self._count = 0
        self._bar: Any = None
        self._lock = Lock()

    def tick(self) -> None:
        with self._lock:  # or two threads would each open a bar
            self._count += 1
            if self._bar is None and monotonic() - self._start > QUIET_SECONDS:
                from tqdm import tqdm

                self._bar = tqdm(initial=self._count - 1, leave=False, bar_format="{desc}{n} fits [{elapsed}]")
            if self._bar is not None:
                self._bar.set_description(self.activity, refresh=False)
                self._bar.update()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class Workers:
    """Runs independent pieces of a fit. Threads suffice, since NumPy and LightGBM release the interpreter's lock."""

    def __init__(self, count: int = 1, progress: Progress | None = None) -> None:
        self.count = count
        self.progress = progress

    def begin(self, activity: str) -> None:
        if self.progress is not None:
            self.progress.activity = activity
            self.progress.tick()

    def serial(self) -> "Workers":
        """For work that already runs inside ``map``."""
        return Workers(1, self.progress)

    def map(self, function: Callable[[Item], Output], items: Iterable[Item]) -> list[Output]:
        def run(item: Item) -> Output:
            output = function(item)
            if self.progress is not None:
                self.progress.tick()
            return output

        if self.count == 1:
            return [run(item) for item in items]
        pool = ThreadPoolExecutor(self.count)
        try:
            # scikit-learn saves and restores the global warning filters, which threads would leave in any state.
            with warnings.catch_warnings():
                return list(pool.map(run, items))
        finally:
            # Not waiting lets Ctrl-C through.
            pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def working(n_jobs: int, show_progress: bool, cells: int) -> Iterator[Workers]:
    """The workers for a job on this many numbers."""
    if n_jobs == -1:
        n_jobs = _cores() if cells >= THREADED_CELLS else 1
    progress, blas = Progress() if show_progress else None, _blas()
    # One BLAS thread makes the numbers independent of n_jobs, and keeps two fits from starving each other.
    with blas.limit(limits=1) if any(pool.num_threads > 1 for pool in blas.lib_controllers) else nullcontext():
        try:
            yield Workers(n_jobs, progress)
        finally:
            if progress is not None:
                progress.close()


@cache
def _blas() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@cache
def _cores() -> int:
    import joblib

    return int(joblib.cpu_count())
