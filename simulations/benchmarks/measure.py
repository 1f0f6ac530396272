"""Times a workload in a fresh process. Only the standard library is imported, so a peer's memory is its own.

A workload, named "module.function", prepares its table and returns the call to time. That call returns a dict.
"""

import argparse
import importlib
import json
import os
import resource
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from statistics import median
from typing import Any

Figures = dict[str, Any]
Call = Callable[[], Figures]

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
MOST_RUNS, ENOUGH_SECONDS = 25, 3.0
WARM_UP = {"rows": 500, "replicates": 5}


def start(workload: str, *, one_thread: bool = True, **settings: Any) -> "subprocess.Popen[str]":
    command = [sys.executable, __file__, workload, json.dumps(settings)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | (ONE_THREAD if one_thread else {})
    )


def finish(process: "subprocess.Popen[str]") -> Figures:
    output = process.communicate()[0]
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    figures: Figures = json.loads(output.splitlines()[-1])
    return figures


def measure(workload: str, **settings: Any) -> Figures:
    """The workload's own figures, with median ``cpu`` and ``wall`` seconds, and ``peak`` and ``added`` bytes."""
    return finish(start(workload, **settings))


def print_header(*titles: str) -> None:
    print()
    print_row(titles)
    print_row(["---"] * len(titles))


def print_row(cells: Iterable[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_growth(workload: str, jobs: Iterable[str], description: str | None) -> None:
    """A script's whole work: each job at 50,000 and 500,000 rows, or with --quick on two tiny tables."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="Two tiny tables.")
    sizes = (300, 3000) if parser.parse_args().quick else (50_000, 500_000)
    print_header("Default learners", *(f"{rows:,} rows" for rows in sizes), "Growth in time")
    for job in jobs:
        small, large = (measure(workload, job=job, rows=rows) for rows in sizes)
        cells = [f"{duration(figures['cpu'])}, {megabytes(figures['added'])}" for figures in (small, large)]
        print_row([job, *cells, f"{large['cpu'] / small['cpu']:.1f}x"])


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.{2 if seconds < 10 else 0}f} s"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def verdict(met: bool) -> str:
    return "yes" if met else "**no**"


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _run(workload: str, settings: dict[str, Any]) -> Figures:
    module, name = workload.split(".")
    prepare = getattr(importlib.import_module(module), name)
    if settings.pop("once", False):  # the workload times itself
        return dict(prepare(**settings))
    # A small table loads every library without setting the peak.
    prepare(**settings | {key: min(size, settings[key]) for key, size in WARM_UP.items() if key in settings})()
    before = _peak_bytes()
    call, cpu, wall, peaks = prepare(**settings), [], [], []
    while len(wall) < MOST_RUNS and sum(wall) < ENOUGH_SECONDS:
        cpu_start, wall_start = time.process_time(), time.perf_counter()
        figures = call()
        cpu.append(time.process_time() - cpu_start)
        wall.append(time.perf_counter() - wall_start)
        peaks.append(_peak_bytes())
    return {"cpu": median(cpu), "wall": median(wall), "peak": peaks[0], "added": peaks[0] - before, **figures}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(_run(sys.argv[1], json.loads(sys.argv[2]))))
