"""Threads for the fits of one estimate."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

import threadpoolctl

from tmlekit._base.progress import Progress

Item = TypeVar("Item")
Output = TypeVar("Output")

THREADED_CELLS = 50_000  # below this, threads spend longer waiting for each other than they save


class Workers:
    """Runs independent pieces of a fit. Threads suffice, since NumPy and LightGBM release the interpreter's lock.

    Parameters
    ----------
    count
        How many threads to use.
    progress
        Where to show how far the fit has come.
    """

    def __init__(self, count: int = 1, progress: Progress | None = None) -> None:
        self.count = count
        self.progress = progress

    def expect(self, models: int) -> None:
        """Add to the number of models that are to be fitted, each of which will call ``begin``.

        Parameters
        ----------
        models
            How many more.
        """
        if self.progress is not None:
            self.progress.total += models

    def begin(self, activity: str) -> None:
        """Say that the model named ``activity`` starts, and so that the one before it is done.

        Parameters
        ----------
        activity
            What to show.
        """
        if self.progress is not None:
            finished, self.progress.activity = self.progress.activity, activity
            self.progress.advance(1 if finished else 0)

    def serial(self) -> "Workers":
        """For work that already runs inside ``map``."""
        return Workers(1, self.progress)

    def map(self, function: Callable[[Item], Output], items: Iterable[Item], unit: str | None = None) -> list[Output]:
        """Apply a function to each item, on the threads.

        Parameters
        ----------
        function, items
            As for the built-in ``map``.
        unit
            What the items are, such as "resamples", if each should count as a unit of progress. Leave it out for
            the pieces of one model.

        Returns
        -------
        list
            The outputs, in the order of the items.
        """
        if self.progress is not None and unit is not None:
            items = list(items)
            self.progress.unit = unit
            self.progress.total += len(items)

        def run(item: Item) -> Output:
            output = function(item)
            if self.progress is not None:
                self.progress.advance(0 if unit is None else 1)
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
    """A context that gives the threads for one job.

    Parameters
    ----------
    n_jobs
        How many; -1 for every core, if the job is large enough to gain.
    show_progress
        Whether to draw a progress bar.
    cells
        How many numbers the job works on.
    """
    if n_jobs == -1:
        n_jobs = _cores() if cells >= THREADED_CELLS else 1
    blas = _blas()
    # One BLAS thread makes the numbers independent of n_jobs, and keeps two fits from starving each other.
    one_thread = blas.limit(limits=1) if any(pool.num_threads > 1 for pool in blas.lib_controllers) else nullcontext()
    with one_thread, Progress(show=show_progress) as progress:
        yield Workers(n_jobs, progress if show_progress else None)


@cache
def _blas() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@cache
def _cores() -> int:
    import joblib

    return int(joblib.cpu_count())
