import io
import sys
from itertools import count
from threading import Barrier
from types import ModuleType

import pytest

import tmlekit as tk


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def slow_clock(monkeypatch):
    """Five seconds pass whenever the time is read."""
    monkeypatch.setattr("tmlekit._base.progress.monotonic", count(step=5).__next__)


def fit_models(number):
    with tk.Progress() as progress:
        workers = tk.Workers(1, progress)
        workers.expect(number)
        for model in range(number):
            workers.begin(f"outcome, step {model + 1}")
            workers.map(abs, range(10))


def test_a_log_gets_a_few_lines_with_a_total_and_the_time_left(slow_clock, capsys):
    fit_models(100)
    log = capsys.readouterr().err
    assert "\r" not in log
    assert [line.partition(",")[0] for line in log.splitlines()] == [f"{n} of 100 models" for n in range(0, 100, 20)]
    assert log.endswith(" left: outcome, step 81\n")


@pytest.mark.parametrize("place", ["terminal", "notebook"])
def test_a_terminal_or_notebook_gets_a_bar(place, slow_clock, monkeypatch):
    monkeypatch.setattr("sys.stderr", screen := Terminal() if place == "terminal" else io.StringIO())
    monkeypatch.setattr("tqdm.std.time", count().__next__)
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", ModuleType("ipykernel"))
    fit_models(4)
    assert "\n" not in screen.getvalue()
    halfway = next(line for line in screen.getvalue().split("\r") if "2 of 4 models" in line)
    assert halfway.startswith(" 50%|")
    assert " left: outcome, step 3" in halfway


def test_time_left_counts_only_the_work_since_resuming(monkeypatch, capsys):
    monkeypatch.setattr("tmlekit._base.progress.monotonic", iter([0, 60, 60]).__next__)
    tk.Progress(100, "tables", done=70).advance(10)
    assert capsys.readouterr().err == "80 of 100 tables, 01:00 so far, about 02:00 left\n"


def test_a_short_or_silenced_job_shows_nothing(monkeypatch, capsys):
    monkeypatch.setattr("tmlekit._base.progress.monotonic", iter([0, 1, 0, 60]).__next__)
    tk.Progress(10).advance()
    tk.Progress(10, show=False).advance()
    assert capsys.readouterr().err == ""


def test_threads_count_each_item_once(slow_clock, capsys):
    together, progress = Barrier(2), tk.Progress()
    tk.Workers(2, progress).map(lambda _: together.wait(), range(20), unit="resamples")
    assert progress.done == 20
    assert capsys.readouterr().err.count("of 20 resamples") == 5
