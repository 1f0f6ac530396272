"""How far a long job has come, on stderr."""

import sys
from threading import Lock
from time import monotonic
from typing import Any, Self

QUIET_SECONDS = 4.0
LOG_LINES = 5


class Progress:
    """Shows how much of a job is done and how long is left, once it has lasted a few seconds.

    A terminal or notebook gets a bar. A log gets one line for each fifth of the job. Use it in a ``with``
    block; any thread may advance it.

    Parameters
    ----------
    total
        How many units the job has, or 0 if that is not yet known.
    unit
        What is counted, in the plural.
    done
        How many units were finished earlier, in a job that resumes.
    show
        False to show nothing.
    """

    def __init__(self, total: int = 0, unit: str = "models", *, done: int = 0, show: bool = True) -> None:
        self.total, self.unit, self.done, self.show = total, unit, done, show
        self.activity = ""
        self._start, self._done_before = monotonic(), done
        self._bar: Any = None
        self._parts_logged = -1
        self._lock = Lock()

    def advance(self, count: int = 1) -> None:
        """Count ``count`` more units as done. With 0, only bring the display up to date.

        Parameters
        ----------
        count
            How many units were just finished.
        """
        with self._lock:  # or two threads would each open a bar
            self.done += count
            if not self.show or sys.stderr is None or monotonic() - self._start <= QUIET_SECONDS:
                return
            if sys.stderr.isatty() or "ipykernel" in sys.modules:
                self._draw()
            else:
                self._log()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def _draw(self) -> None:
        from tqdm import tqdm

        if self._bar is None:
            self._bar = tqdm(total=self.total, initial=self.done, leave=False, miniters=0, bar_format="{desc}")
        self._bar.set_description_str(self._line(bar="{percentage:3.0f}%|{bar:20}| "), refresh=False)
        self._bar.update(self.done - self._bar.n)

    def _log(self) -> None:
        parts = LOG_LINES * self.done // self.total if self.total else 0
        if self._parts_logged < parts < LOG_LINES:
            self._parts_logged = parts
            print(self._line(bar=""), file=sys.stderr, flush=True)

    def _line(self, bar: str) -> str:
        from tqdm import tqdm

        layout = "{n} {unit}, {elapsed} so far"
        if self.done <= self.total > 0:
            layout = bar + "{n} of {total} {unit}, {elapsed} so far"
            if self.done > self._done_before:
                layout += ", about {remaining} left"
        elapsed = monotonic() - self._start
        line = tqdm.format_meter(
            self.done, self.total, elapsed, unit=self.unit, bar_format=layout, initial=self._done_before
        )
        return f"{line}: {self.activity}" if self.activity else line
