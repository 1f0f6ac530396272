"""CPU time of every feature through Python, a study of one replicate and the command line, at three sizes.

Everything runs in this process on one thread, so the command line's start-up is left out: scaling.py times it.
Whatever is not being timed is a GLM with 5 folds. Exits with 1 if a feature fails.
"""

import argparse
import io
import signal
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat
import tomli_w
from matplotlib.figure import Figure
from measure import duration, print_header, print_row
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import tables
import tmlekit as tk
import tmlekit_simulations as sim
from tmlekit.cli import main as command_line

SHAPES = {"small": (500, 5), "large": (50_000, 10), "wide": (1000, 300)}
ROUTES = ("Python", "study", "command")
BASE = {"outcome_learner": "glm", "propensity_learner": "glm", "folds": 5, "n_jobs": 1, "progress": False}
REQUIRED_OPTIONS: dict[str, dict[str, Any]] = {
    **{name: {"learner": "glm"} for name in ("by_arm", "screen", "calibrated")},
    "subset": {"learner": "glm", "covariates": ["w0", "w1"]},
    "by_step": {"learners": ["glm"]},
    "grid": {"learner": "ridge", "options": {"penalty": [0.01, 0.1, 1.0]}},
    "sklearn": {"estimator": LogisticRegression()},
    "predictions": {"columns": {"0": "chance", "1": "chance"}},
    "known": {"propensity": "chance"},
}
STEPS = (1, 2, 3)
OVER_TIME = {"treatment": [f"A{step}" for step in STEPS], "time_varying": [[f"L{step}"] for step in STEPS]}
SURVIVAL = {"outcome": [f"event{step}" for step in STEPS]}
ALWAYS, NEVER, BOTH = tk.Static(1), tk.Static(0), [{"static": 1}, {"static": 0}]
RULE = {"column": "w0", "above": 0, "then": 1, "otherwise": 0}
# The estimand in Python, the same as the command line writes it, and any other roles.
QUESTIONS: dict[str, tuple[Any, Any, dict[str, Any]]] = {
    **{name: (name, name, {}) for name in ("ate", "att", "atc", "rr", "or")},
    "Difference": (tk.Difference(ALWAYS, NEVER), {"difference": BOTH}, {}),
    "Function": (tk.Function(lambda first, second: 1 - first / second, [ALWAYS, NEVER]), None, {}),
    "Subgroups": (tk.Subgroups("group"), {"subgroups": "group"}, {}),
    "Subgroups by cuts": (tk.Subgroups("w0", cuts=[0]), {"subgroups": "w0", "cuts": [0]}, {}),
    "Projection": (tk.Projection("w0"), {"projection": "w0"}, {}),
    "Learned": (tk.Learned(), {"learned": {}}, {}),
    "Learned tree": (tk.Learned(depth=2, max_share=0.3), {"learned": {"depth": 2, "max_share": 0.3}}, {}),
    "Static": (ALWAYS, BOTH[0], {}),
    "Dynamic": (tk.Dynamic(lambda history, step: (history["w0"] > 0).astype(int)), {"dynamic": RULE}, {}),
    "Stochastic": (tk.Stochastic(0.3), {"stochastic": 0.3}, {}),
    "Natural": (tk.Natural(), "natural", {}),
    "Modified": (tk.Modified(lambda given, history, step: np.maximum(given, 1)), {"recode": {"0": 1}}, {}),
    "Shift": (tk.Shift(add=0.2), {"shift": 0.2}, {"treatment": "dose"}),
    "DoseResponse": (
        tk.DoseResponse([-0.5, 0, 0.5]),
        {"name": "dose_response", "doses": [-0.5, 0, 0.5]},
        {"treatment": "dose"},
    ),
    "mediation": ("nie", "nie", {"mediators": ["mediator"]}),
    "MSM": (
        tk.MSM("policy + horizon", [ALWAYS, NEVER], link="logit"),
        {"msm": "policy + horizon", "policies": BOTH, "link": "logit"},
        SURVIVAL,
    ),
    "three arms": (ALWAYS, BOTH[0], {"treatment": "arm", "reference": 0}),
    "weights": ("ate", "ate", {"weights": "chance"}),
    "clusters": ("ate", "ate", {"cluster": "site"}),
    "missing outcomes": ("ate", "ate", {"outcome": "gappy"}),
    "three visits": ("ate", "ate", OVER_TIME),
    "survival": ("ate", "ate", SURVIVAL),
    "RestrictedMean": (tk.RestrictedMean(ALWAYS), {"restricted_mean": BOTH[0]}, SURVIVAL),
}
WRITERS: dict[str, Callable[[pd.DataFrame, str], object]] = {
    **dict.fromkeys(("csv", "csv.gz"), partial(pd.DataFrame.to_csv, index=False)),
    "parquet": pd.DataFrame.to_parquet,
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
}

Route = Callable[[], object]
Routes = tuple[Route | None, Route | None, Route | None]


@dataclass
class Bench:
    """One table, and the three ways to each feature. Whatever a method does before it returns is not timed."""

    rows: int
    covariates: int

    @cached_property
    def table(self) -> pd.DataFrame:
        rows, rng = self.rows, np.random.default_rng(1)
        columns = tables.draw(rows, np.random.default_rng(0), self.covariates, len(STEPS))
        columns |= tables.draw(rows, np.random.default_rng(0), self.covariates)
        events = np.maximum.accumulate(rng.random((len(STEPS), rows)) < 0.15).astype(int)
        columns |= dict(zip(SURVIVAL["outcome"], events, strict=True))
        columns |= {
            "group": rng.integers(3, size=rows),
            "mediator": 0.5 * (columns["A"] + columns["Y"]) + np.random.default_rng(2).standard_normal(rows),
            "arm": rng.integers(3, size=rows),
            "site": np.arange(rows) // 5,
        }
        columns |= {"dose": rng.normal(0.3 * columns["w0"]), "chance": rng.uniform(0.3, 0.7, rows)}
        table = pd.DataFrame(columns | {"gappy": np.where(rng.random(rows) < 0.2, np.nan, columns["Y"])})
        table.to_parquet(f"{rows}.parquet")
        return table

    @cached_property
    def roles(self) -> dict[str, Any]:
        roles = tables.roles_of(self.covariates)
        return roles | {"covariates": [*roles["covariates"], "group"]}

    def estimate(self, options: dict[str, Any], question: str = "ate") -> Routes:
        estimand, written, more = QUESTIONS[question]
        table, estimator = self.table, tk.TMLE(**BASE | options)
        roles = self.roles | more | {"estimands": {"it": estimand}}
        needs_python = written is None or "'sklearn'" in repr(options)
        command = None if needs_python else self.command(options, more | {"estimands": {"it": written}})
        return lambda: estimator.fit(table, **roles), partial(self.study, estimator, roles), command

    def study(self, estimator: tk.TMLE, roles: dict[str, Any], replicates: int = 1) -> sim.Runs:
        table, labels = self.table, ["it"]
        if isinstance(roles["estimands"]["it"], tk.Subgroups | tk.Projection | tk.MSM):
            plan = tk.plan_analysis(table.head(500), tk.Analysis(**roles))[1]
            labels = [quantity.label for quantity in plan.quantities if quantity.requested]
        if isinstance(curve := roles["estimands"]["it"], tk.DoseResponse):
            labels = [f"it[{dose:g}]" for dose in curve.doses or ()]
        scenario = sim.Scenario(name="it", sample=lambda *_: table, truth=dict.fromkeys(labels, 1.0), roles=roles)
        study = sim.Study(scenarios=[scenario], estimators={"it": estimator}, sizes=[self.rows], replicates=replicates)
        runs = study.run(n_jobs=1, progress=False)
        for error in runs.replicates["error"].dropna():
            raise RuntimeError(error)
        return runs

    def command(self, options: dict[str, Any], roles: dict[str, Any], *flags: str, file: str | None = None) -> Route:
        document = {"version": 1, "estimator": BASE | options, "analysis": self.roles | roles}
        Path("analysis.toml").write_text(tomli_w.dumps(document))
        arguments = ["estimate", file or f"{self.rows}.parquet", "--analysis", "analysis.toml", *flags]

        def run() -> None:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as messages:
                try:
                    command_line(arguments)
                except SystemExit as stop:
                    if stop.code:
                        raise RuntimeError(messages.getvalue()) from None

        return run

    def effects(self) -> Routes:
        fit = partial(tk.TMLE(**BASE).fit_effects, self.table, **self.roles)
        return lambda: repr(fit()), None, self.command({}, {"conditional_effects": True})

    def read(self, extension: str) -> Routes:
        path = f"table.{extension}"
        WRITERS[extension](self.table[["Y", "A", *self.roles["covariates"]]], path)
        return lambda: tk.read_table(path), None, self.command({}, {}, file=path)

    def result(self) -> tk.Result:
        """A new one each time, since a result keeps its diagnostics."""
        stack = {"name": "super_learner", "library": ["glm", "mean"]}
        return tk.TMLE(**BASE | {"outcome_learner": stack}).fit(self.table, **self.roles)

    def plot(self, owner: str, name: str) -> Routes:
        special = {"plot_curves": SURVIVAL, "plot_projection": {"estimands": {"it": tk.Projection("bs(w0, df=4)")}}}
        result = tk.TMLE(**BASE).fit(self.table, **self.roles | special[name]) if name in special else self.result()

        def draw() -> None:
            figure = Figure()
            getattr(getattr(result, owner, result), name)(ax=figure.subplots())
            figure.savefig("plot.png")

        return draw, None, None

    def report(self) -> Routes:
        runs = self.study(tk.TMLE(**BASE), self.roles | {"estimands": {"it": "ate"}}, replicates=3)
        path = "report.html"
        return partial(self.result().report, path), partial(runs.report, path), self.command({}, {}, "--report", path)

    def save(self) -> Routes:
        return partial(self.result().save, "result.tmle"), None, self.command({}, {}, "--save", "result.tmle")

    def load(self) -> Routes:
        self.result().save("result.tmle")
        return partial(tk.load, "result.tmle"), None, None


def features(sample: tk.Result) -> Iterator[tuple[str, Callable[[Bench], Routes]]]:
    entries = tk.get_registry().entries
    learners: dict[str, dict[str, Any]] = {}
    for role in ("outcome_learner", "propensity_learner"):
        # The last stage of conditional effects cannot model a binary outcome, and has a row of its own.
        for name in (entry.name for entry in entries(role) if entry.name != "effect_stack"):
            learners.setdefault(name, {})[role] = {"name": name, **REQUIRED_OPTIONS.get(name, {})}
    for name, options in learners.items():
        yield f"learner {name}", partial(Bench.estimate, options=options)
    for kind in ("variance", "link"):
        for entry in entries(kind):
            yield f"{kind} {entry.name}", partial(Bench.estimate, options={kind: entry.name})
    for question in QUESTIONS:
        yield f"estimand {question}", partial(Bench.estimate, options={}, question=question)
    yield "conditional effects", Bench.effects
    for extension in WRITERS:
        yield f"read {extension}", partial(Bench.read, extension=extension)
    for owner in ("result", "diagnostics", "sensitivity"):
        for name in dir(getattr(sample, owner, sample)):
            if name.startswith("plot_"):
                yield f"{owner}.{name}", partial(Bench.plot, owner=owner, name=name)
    yield from {"report": Bench.report, "save": Bench.save, "load": Bench.load}.items()


class OutOfTime(BaseException):
    """Not an Exception, which a stack or a study would record and pass over."""


def timed(route: Route, limit: float) -> float:
    def check(*_: object) -> None:
        if time.process_time() - start > limit:
            raise OutOfTime

    start = time.process_time()
    signal.signal(signal.SIGALRM, check)
    # A timer on CPU time would round process_time to whole ticks.
    signal.setitimer(signal.ITIMER_REAL, limit, 0.25)
    try:
        route()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return time.process_time() - start


def cells_of(prepare: Callable[[], Routes], limit: float, failures: list[str]) -> list[str]:
    """A route that fails or passes the limit ends the trial of that table."""
    cells = []
    try:
        for route in prepare():
            cells.append("" if route is None else duration(timed(route, limit)))
    except OutOfTime:
        cells.append(f"**over {limit:g} s**")
    except Exception as error:
        cells.append("**failed**")
        failures.append(f"{type(error).__name__}: {' '.join(str(error).split())}")
    return cells + [""] * (len(ROUTES) - len(cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", help="only the rows whose label holds this text")
    parser.add_argument("--limit", type=float, default=5, help="CPU seconds for each cell")
    parser.add_argument("--quick", action="store_true", help="only the small table")
    arguments = parser.parse_args()
    shapes = {"small": SHAPES["small"]} if arguments.quick else SHAPES
    print("; ".join(f"{size}: {rows:,} x {covariates}" for size, (rows, covariates) in shapes.items()))
    print_header("Feature", *(f"{size}: {route}" for size in shapes for route in ROUTES))
    warnings.simplefilter("ignore")
    causes = []
    with tempfile.TemporaryDirectory() as folder, chdir(folder), threadpool_limits(1):
        warm_up, benches = Bench(200, 2), [Bench(*shape) for shape in shapes.values()]
        for label, prepare in features(warm_up.result()):
            if arguments.only and not any(text in label for text in arguments.only):
                continue
            cells_of(partial(prepare, warm_up), limit=60, failures=[])  # so that imports are not timed
            failures: list[str] = []
            cells = [cell for bench in benches for cell in cells_of(partial(prepare, bench), arguments.limit, failures)]
            print_row([label, *cells])
            causes += [f"- {label}: {failure}" for failure in dict.fromkeys(failures)]
    print("", *causes, sep="\n")
    raise SystemExit(bool(causes))


if __name__ == "__main__":
    main()
