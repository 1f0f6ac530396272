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


@click.command("check")
@click.option("--scenario", "scenarios", type=component, multiple=True, default=CHECK_SCENARIOS, show_default=True)
@click.option("--method", type=component, help="tmle (the default), aipw, ipw, g_computation, or another method.")
@click.option("--link", type=component, help="A name, or a JSON object with a name and options.")
@click.option("--fluctuation", type=click.Choice(["weighted", "covariate", "single"]))
@click.option("--outcome-learner", type=component, default="glm", show_default=True)
@click.option("--propensity-learner", type=component, default="glm", show_default=True)
@click.option("--variance", type=component)
@click.option("--propensity-bound", type=component)
@click.option("--folds", type=component, help="[default: 1 for GLMs, otherwise auto]")
@click.option("--estimand", help="[default: each scenario's first]")
@click.option("--sizes", type=whole_numbers, help="Sample sizes, such as 250,1000,4000.")
@click.option("--replicates", type=int)
@click.option("--margin", type=float, help="The largest tolerable bias.  [default: half an empirical standard error]")
@click.option("--seed", type=int)
@jobs_option
def check(scenarios: tuple[Any, ...], **given: Any) -> None:
    """Check that an estimator is doubly robust.

    The exit code is 0 if every scenario passes, 1 if any fails, and 3 if the check is inconclusive.
    """
    given = {name: value for name, value in given.items() if value is not None}
    names = given.keys() & tk.TMLE.model_fields.keys() - {"seed", "n_jobs"}
    tmle = tk.TMLE(**{name: given.pop(name) for name in names})
    own_learners = (tmle.outcome_learner, tmle.propensity_learner) != ("glm", "glm")
    verdicts = set()
    for scenario in [sim.get_scenario(spec) for spec in scenarios]:
        result = sim.check_double_robustness(tmle, scenario, keep_learners=own_learners, **given)
        click.echo(f"{result}\n")
        verdicts.add(result.verdict)
    verdict = next(worst for worst in ("fail", "inconclusive", "pass") if worst in verdicts)
    click.echo(f"Verdict: {verdict}")
    raise click.exceptions.Exit(EXIT_CODES[verdict])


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

    def check(self, store: Path | None, inputs: Iterable[Path | None]) -> None:
        """Whatever can be refused is refused before the study runs."""
        from tmlekit_simulations.tables import check_measures

        check_measures(self.measures or ())
        folders = {"--store": store, "--figures": self.figures}
        tk.check_outputs({"--report": self.report}, folders=folders, inputs=inputs)

    def write(self, runs: sim.Runs) -> None:
        # Files come first, so that a closed pipe loses nothing.
        if self.figures:
            runs.save_figures(self.figures)
        if self.report:
            runs.report(self.report)
        click.echo(runs.table(self.format, self.measures).rstrip("\n"))
        if runs.shortfall and self.format != "text":
            click.echo(runs.shortfall, err=True)


def with_outputs(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags of ``Outputs``, and hand them over as one argument."""

    @click.option(
        "--format", type=click.Choice(["text", "csv", "markdown", "latex"]), default="text", show_default=True
    )
    @click.option("--measures", help="The table's columns, such as bias,mse,coverage.")
    @click.option("--figures", type=FOLDER, help="Write PNG figures to this folder.")
    @click.option(
        "--report", type=click.Path(dir_okay=False, path_type=Path), help="Write a self-contained HTML report."
    )
    @wraps(command)
    def run(format: str, measures: str | None, figures: Path | None, report: Path | None, **given: Any) -> None:
        names = [name.strip() for name in measures.split(",")] if measures else None
        command(outputs=Outputs(format, names, figures, report), **given)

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
