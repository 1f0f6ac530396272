"""How time and memory grow with the job, what a second core gives, and how soon the command line answers."""

import argparse
import subprocess
import sys
import time
from math import log10
from statistics import median
from typing import Any

from measure import duration, finish, measure, megabytes, print_header, print_row, start, verdict

GLMS, DEFAULT = {"learner": "glm", "folds": 5}, {"learner": None, "folds": 5}
# The label, the setting that grows tenfold, and the smaller job.
GROWTH: list[tuple[str, str, dict[str, Any]]] = [
    ("GLMs", "rows", GLMS | {"rows": 100_000, "covariates": 20}),
    ("GLMs", "covariates", GLMS | {"rows": 50_000, "covariates": 20}),
    ("GLMs", "folds", GLMS | {"rows": 100_000, "covariates": 20}),
    ("GLMs", "visits", GLMS | {"rows": 20_000, "visits": 2}),
    ("Default", "rows", DEFAULT | {"rows": 10_000, "covariates": 20}),
    ("Default", "covariates", DEFAULT | {"rows": 5000, "covariates": 20}),
    ("Default", "folds", DEFAULT | {"rows": 5000, "covariates": 20}),
    ("Default", "visits", DEFAULT | {"rows": 2000, "visits": 2}),
    ("A study", "replicates", {"replicates": 1000, "folds": 1}),
]
SMALLEST_GROWTH = 2e6  # bytes; the allocator's own steps hide anything less


def run(settings: dict[str, Any], quick: bool, **options: Any) -> "subprocess.Popen[str]":
    if quick:
        settings = settings | {key: settings[key] // 10 for key in ("rows", "replicates") if key in settings}
    return start("ours.study" if "replicates" in settings else "ours.fit", **settings, **options)


def growth(quick: bool) -> None:
    """An exponent of 1 is growth in proportion. Memory is what the table and the fit add to the process's peak."""
    print_header("Job", "Ten times the", "From", "CPU time", "Exponent", "Memory", "Exponent")
    for label, key, settings in GROWTH:
        small, large = (finish(run(settings | {key: settings[key] * factor}, quick)) for factor in (1, 10))
        shape = ", ".join(f"{value:,} {name}" for name, value in settings.items() if name != "learner")
        times = [f"{duration(small['cpu'])} to {duration(large['cpu'])}", f"{log10(large['cpu'] / small['cpu']):.2f}"]
        is_measurable = min(small["added"], large["added"]) >= SMALLEST_GROWTH
        exponent = f"{log10(large['added'] / small['added']):.2f}" if is_measurable else "too small to measure"
        print_row([label, key, shape, *times, f"{megabytes(small['added'])} to {megabytes(large['added'])}", exponent])


def cores(quick: bool) -> None:
    """Wall-clock time with no limit on threads, which needs two idle cores."""

    def wall(settings: dict[str, Any], n_jobs: int, at_once: int = 1) -> float:
        processes = [run(settings, quick, n_jobs=n_jobs, one_thread=False) for _ in range(at_once)]
        return float(max(finish(process)["wall"] for process in processes))

    def report(label: str, first: float, second: float, target: float) -> None:
        ratio = first / second
        print_row([label, duration(first), duration(second), f"{ratio:.2f}x", f"{target}x", verdict(ratio >= target)])

    print_header("Job", "`n_jobs=1`", "In parallel", "Speed-up", "Target", "Met")
    large = {"learner": None, "rows": 100_000, "covariates": 20}
    for label, settings, n_jobs, target in (
        ("A study of 20,000 replicates, `n_jobs=2`", {"replicates": 20_000, "folds": 5}, 2, 1.7),
        ("Default, 100,000 x 20, `n_jobs=2`", large, 2, 1.5),
        ("Default, 500 x 4, `n_jobs=-1`", {"learner": None, "rows": 500}, -1, 0.9),
        ("GLMs, 500 x 4, `n_jobs=-1`", {"rows": 500}, -1, 0.9),
        ("A study of 20 replicates, `n_jobs=-1`", {"replicates": 20, "folds": 5}, -1, 0.9),
    ):
        report(label, wall(settings, 1), wall(settings, n_jobs), target)
    shared = large | {"rows": 30_000}
    report("Two default fits of 30,000 x 20: in turn, then at once", 2 * wall(shared, 1), wall(shared, -1, 2), 1)


def start_up(quick: bool) -> None:
    def wall(*arguments: str) -> float:
        began = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - began

    print_header("Command", "Wall-clock time")
    for label, arguments in {
        "`tmlekit --help`": ["-m", "tmlekit", "--help"],
        "`tmlekit estimate --help`": ["-m", "tmlekit", "estimate", "--help"],
        "`import tmlekit`": ["-c", "import tmlekit"],
        "`import tmlekit; tmlekit.TMLE()`": ["-c", "import tmlekit; tmlekit.TMLE()"],
    }.items():
        print_row([label, duration(median(wall(*arguments) for _ in range(1 if quick else 5)))])


def largest(label: str, learner: str | None, rows: int, most_bytes: float) -> None:
    """At the default folds and ``n_jobs``. The peak is the whole process's, with the table."""
    figures = measure("ours.fit", learner=learner, rows=rows, covariates=20, n_jobs=-1, one_thread=False)
    print_header("Job", "Wall-clock time", "CPU time", "Peak memory", "Limit", "Met")
    sizes = [megabytes(figures["peak"]), megabytes(most_bytes), verdict(figures["peak"] < most_bytes)]
    print_row([f"{label}, {rows:,} x 20", duration(figures["wall"]), duration(figures["cpu"]), *sizes])


def default_million(quick: bool) -> None:
    largest("Default", None, 10**4 if quick else 10**6, 3e9)


def glm_ten_million(quick: bool) -> None:
    largest("GLMs", "glm", 10**5 if quick else 10**7, 8e9)


USUAL = (growth, cores, start_up)
PARTS = {part.__name__: part for part in (*USUAL, default_million, glm_ten_million)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="the last two run only when named")
    parser.add_argument("--quick", action="store_true", help="far fewer rows and replicates than the labels say")
    arguments = parser.parse_args()
    for part in [PARTS[name] for name in arguments.only] if arguments.only else USUAL:
        part(arguments.quick)


if __name__ == "__main__":
    main()
