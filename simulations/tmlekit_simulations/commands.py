"""The harness's commands. The harness itself loads only once one of them runs."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click

import tmlekit as tk
import tmlekit_simulations as sim

# Their true propensities lie between 0.11 and 0.89, well inside the default bound.
CHECK_SCENARIOS = ("binary", "bounded", "continuous")
EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}  # 2 is a usage error

FOLDER = click.Path(file_okay=False, path_type=Path)

store_option = click.option("--store", type=FOLDER, help="Keep rows here, and resume from them.")
jobs_option = click.option("--n-jobs", type=int, default=-1, help="Local processes.  [default: every core]")


def component(text: str) -> Any:
    """A name, a number, or a JSON object of a name and its options."""
    return json.loads(text) if re.match(r"\s*[{\d]", text) else text


def whole_numbers(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


def with_estimator(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags that describe a TMLE."""

    @click.option("--method", type=component, help="tmle (the default), aipw, ipw, g_computation, or another method.")
    @click.option("--link", type=component, help="A name, or a JSON object with a name and options.")
    @click.option("--fluctuation", type=click.Choice(["weighted", "covariate", "single"]))
    @click.option("--outcome-learner", type=component, default="glm", show_default=True)
    @click.option("--propensity-learner", type=component, default="glm", show_default=True)
    @click.option("--variance", type=component)
    @click.option("--propensity-bound", type=component)
    @click.option("--folds", type=component, help="[default: 1 for GLMs, otherwise auto]")
    @wraps(command)
    def run(**given: Any) -> None:
        given = {name: value for name, value in given.items() if value is not None}
        names = given.keys() & tk.TMLE.model_fields.keys() - {"seed", "n_jobs"}
        command(estimator=tk.TMLE(**{name: given.pop(name) for name in names}), **given)

    return run


@click.command("check")
@click.option("--scenario", "scenarios", type=component, multiple=True, default=CHECK_SCENARIOS, show_default=True)
@with_estimator
@click.option("--estimand", help="[default: each scenario's first]")
@click.option("--sizes", type=whole_numbers, help="Sample sizes, such as 250,1000,4000.")
@click.option("--replicates", type=int)
@click.option("--margin", type=float, help="The largest tolerable bias.  [default: half an empirical standard error]")
@click.option("--seed", type=int)
@jobs_option
def check(scenarios: tuple[Any, ...], estimator: tk.TMLE, **given: Any) -> None:
    """Check that an estimator is doubly robust.

    The exit code is 0 if every scenario passes, 1 if any fails, and 3 if the check is inconclusive.
    """
    own_learners = (estimator.outcome_learner, estimator.propensity_learner) != ("glm", "glm")
    verdicts = set()
    for scenario in [sim.get_scenario(spec) for spec in scenarios]:
        result = sim.check_double_robustness(estimator, scenario, keep_learners=own_learners, **given)
        click.echo(f"{result}\n")
        verdicts.add(result.verdict)
    verdict = next(worst for worst in ("fail", "inconclusive", "pass") if worst in verdicts)
    click.echo(f"Verdict: {verdict}")
    raise click.exceptions.Exit(EXIT_CODES[verdict])


@click.command("matrix")
@click.option("--question", "questions", multiple=True, help="Only this question. It can be given again.")
@click.option("--complication", "complications", multiple=True, help="Only the cells with this complication.")
@click.option("--pairs/--no-pairs", default=True, show_default=True, help="Try each pair of complications too.")
@click.option("--size", type=int, help="The rows of the table that judges each estimate.  [default: 24000]")
@click.option("--replicates", type=int, help="The small tables that judge each interval, or 0.  [default: 200]")
@click.option("--quick", is_flag=True, help="Fit GLMs in place of the default learners.")
@click.option("--seed", type=int)
@click.option("--page", type=click.Path(dir_okay=False, path_type=Path), help="Write the verdicts as a Markdown page.")
@store_option
@jobs_option
def matrix(page: Path | None, **given: Any) -> None:
    """Try every question on every kind of table, and judge it by the truth.

    The exit code is 1 if any cell is wrong or crashes. `tmlekit plugins` lists the questions and complications.
    """
    tk.check_outputs({"--page": page}, folders={"--store": given["store"]})
    found = sim.matrix.run(**{name: value for name, value in given.items() if value is not None})
    if page:
        with tk.replacing(page) as file:
            file.write(found.page().encode())
    click.echo(found)
    raise click.exceptions.Exit(0 if found else 1)


def shard(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise ValueError(f"{text!r} must be two whole numbers, such as 3/10 for the third of ten parts.")
    return int(found[1]), int(found[2])


def targets(text: str) -> dict[str, float]:
    if not re.fullmatch(r"[^=,]+=[^=,]+(,[^=,]+=[^=,]+)*", text):
        raise ValueError(f"{text!r} must give an error for each measure, such as coverage=0.005,bias=0.01.")
    return {name.strip(): float(value) for name, value in (part.split("=") for part in text.split(","))}


@dataclass(frozen=True)
class Outputs:
    """What a command prints and writes once it has its rows."""

    format: Any
    measures: list[str] | None
    figures: Path | None
    report: Path | None
    wide: bool = False

    def check(self, store: Path | None, inputs: Iterable[Path | None]) -> None:
        """Whatever can be refused is refused before the study runs."""
        from tmlekit_simulations.tables import check_measures

        check_measures(self.measures or ())
        folders = {"--store": store, "--figures": self.figures}
        tk.check_outputs({"--report": self.report}, folders=folders, inputs=inputs)

    def write(self, runs: sim.Runs, preface: str = "") -> None:
        # Files come first, so that a closed pipe loses nothing.
        if self.figures:
            runs.save_figures(self.figures)
        if self.report:
            runs.report(self.report)
        if preface:
            click.echo(f"{preface}\n", err=self.format != "text")
        click.echo(runs.table(self.format, self.measures, wide=self.wide).rstrip("\n"))
        if runs.shortfall and self.format != "text":
            click.echo(runs.shortfall, err=True)


def with_outputs(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags of ``Outputs``, and hand them over as one argument."""

    @click.option(
        "--format", type=click.Choice(["text", "csv", "markdown", "latex"]), default="text", show_default=True
    )
    @click.option("--measures", help="The table's columns, such as bias,mse,coverage.")
    @click.option("--wide", is_flag=True, help="Give each parameter a column, and set the estimators side by side.")
    @click.option("--figures", type=FOLDER, help="Write PNG figures to this folder.")
    @click.option(
        "--report", type=click.Path(dir_okay=False, path_type=Path), help="Write a self-contained HTML report."
    )
    @wraps(command)
    def run(
        format: str, measures: str | None, wide: bool, figures: Path | None, report: Path | None, **given: Any
    ) -> None:
        names = [name.strip() for name in measures.split(",")] if measures else None
        command(outputs=Outputs(format, names, figures, report, wide), **given)

    return run


@click.command("simulate")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@store_option
@click.option("--replicates", type=int, help="In place of the file's number.")
@click.option("--shard", type=shard, metavar="I/N", help="Run only the I-th of N parts, as one job of an array.")
@click.option("--until", type=targets, help="Stop at these Monte Carlo errors, such as coverage=0.005,bias=0.01.")
@click.option("--retry-failures", is_flag=True, help="Run the store's failed replicates again, on the same tables.")
@click.option("--scheduler", "client", help="The address of a Dask scheduler to run on.")
@jobs_option
@with_outputs
def simulate(file: Path, replicates: int | None, outputs: Outputs, **run: Any) -> None:
    """Run the simulation study in a TOML file."""
    from tmlekit_simulations.study_file import read_study_and_sources

    if run["shard"] and not run["store"]:
        raise click.UsageError("A shard's rows are of use only beside the others', so --shard needs --store.")
    study, sources = read_study_and_sources(file)
    outputs.check(run["store"], sources)
    study = study if replicates is None else study.replace(replicates=replicates)
    outputs.write(study.run(**run))


@click.command("summarise")
@click.argument("store", type=click.Path(exists=True, file_okay=False, path_type=Path))
@with_outputs
def summarise(store: Path, outputs: Outputs) -> None:
    """Summarise the rows in a study's store, and say which shards are missing. Nothing is run."""
    outputs.check(None, store.rglob("*.parquet"))
    outputs.write(sim.load(store))


@click.command("power")
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--scenario", type=component, help="A name, or a JSON object with a name and parameters.")
@click.option("--power", type=float, help="The power to reach.  [default: 0.8]")
@click.option("--width", type=float, help="The mean width of interval to reach, in place of a power.")
@click.option("--estimand", help="[default: the scenario's first]")
@with_estimator
@click.option("--confidence-level", type=float, help="[default: 0.95]")
@click.option("--replicates", type=int, help="About how many tables to analyse.  [default: 5000]")
@click.option("--largest", type=int, help="Refuse if more rows are needed.  [default: 100000]")
@click.option("--seed", type=int)
@click.option("--figure", type=click.Path(dir_okay=False, path_type=Path), help="Draw the curve in this PNG file.")
@store_option
@jobs_option
def power(
    estimator: tk.TMLE, file: Path | None = None, scenario: Any = None, figure: Path | None = None, **given: Any
) -> None:
    """Find the sample size that gives a power, or a width of interval.

    Give a --scenario and the estimator's flags, or a study FILE with scenarios and estimators of your own.
    """
    from tmlekit_simulations.report import save_figure
    from tmlekit_simulations.study_file import read_study_and_sources

    if (file is None) == (scenario is None):
        raise click.UsageError("Give either a study FILE or --scenario.")
    sources: list[Path] = []
    if file is None:
        if (estimator.outcome_learner, estimator.propensity_learner, estimator.folds) == ("glm", "glm", "auto"):
            estimator = estimator.replace(folds=1)
        cases = {"": (estimator, sim.get_scenario(scenario))}
    else:
        if estimator != tk.TMLE(outcome_learner="glm", propensity_learner="glm"):
            raise click.UsageError("The study FILE names the estimators, so an estimator's flags would be ignored.")
        study, sources = read_study_and_sources(file, sizes=[1])
        given = {"seed": study.seed, "estimand": study.estimands and study.estimands[0]} | given
        cases = {
            f"{label} on {each.name}:\n": (named, each)
            for each in study.scenarios
            for label, named in study.estimators.items()
        }
    if figure and (len(cases) > 1 or figure.suffix.lower() != ".png"):
        raise click.UsageError("--figure draws one scenario and estimator, in a file whose name ends in .png.")
    tk.check_outputs({"--figure": figure}, folders={"--store": given.get("store")}, inputs=sources)
    for heading, case in cases.items():
        found = sim.sample_size(*case, **given)
        if figure:
            save_figure(found.plot, figure)
        click.echo(f"{heading}{found}\n")


@click.command("rehearse", cls=tk.AnalysisCommand)
@click.option("--effect", type=float, help="The true value of the first estimand. This implies --blind.")
@click.option("--blind", is_flag=True, help="Show nothing of the real effect. Without --effect, the true one is none.")
@click.option("--versus", multiple=True, help="Also rehearse glm (main terms), unadjusted, or a method such as ipw.")
@click.option("--generators", help="Among kernel, network and forest.  [default: two that the estimator does not use]")
@click.option("--replicates", default=100, show_default=True, help="Tables to draw from each world.")
@store_option
@with_outputs
def rehearse(
    request: tk.Request, versus: tuple[str, ...], generators: str | None, outputs: Outputs, **given: Any
) -> None:
    """Try an analysis on tables like your own, whose true effect is known.

    It takes FILE and the flags of `tmlekit estimate`, and reports bias, coverage, width and power.
    """
    outputs.check(given["store"], request.inputs)
    if "outcomes" in request.analysis:
        raise tk.OptionError("A rehearsal has one `outcome`. Rehearse each of the `outcomes` alone.")
    prepared = tk.prepare_analysis(request)
    own = prepared.estimator
    others = {
        "glm": own.replace(outcome_learner="glm", propensity_learner="glm", observation_learner=None),
        "unadjusted": "unadjusted",
    }
    estimators: dict[str, Any] = {tk.name_of(own.components.method): own}
    for name in (name.strip() for names in versus for name in names.split(",")):
        estimators[name] = others[name] if name in others else own.replace(method=name)
    given |= {"seed": own.seed, "n_jobs": own.n_jobs, "progress": own.progress}
    families = None if generators is None else [name.strip() for name in generators.split(",")]
    rehearsal = sim.rehearse(estimators, prepared.data, generators=families, **prepared.arguments, **given)
    outputs.write(rehearsal, rehearsal.summary())
