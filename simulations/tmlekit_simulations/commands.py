"""``tmlekit check`` and ``tmlekit simulate``. The harness loads only once a command runs."""

import json
import re
from pathlib import Path
from typing import Any

import click

import tmlekit as tk
import tmlekit_simulations as sim

# Their true propensities lie between 0.11 and 0.89, well inside the default bound.
CHECK_SCENARIOS = ("binary", "bounded", "continuous")
EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}  # 2 is a usage error

jobs_option = click.option("--n-jobs", type=int, default=-1, help="Local processes.  [default: every core]")


def component(text: str) -> Any:
    """A name, a number, or a JSON object of a name and its options."""
    return json.loads(text) if re.match(r"\s*[{\d]", text) else text


def whole_numbers(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


@click.command("check")
@click.option("--scenario", "scenarios", type=component, multiple=True, default=CHECK_SCENARIOS, show_default=True)
@click.option("--method", type=click.Choice(["tmle", "aipw", "ipw", "g_computation"]), default="tmle")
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
def check(scenarios: tuple[Any, ...], method: str, **given: Any) -> None:
    """Check that an estimator is doubly robust.

    The exit code is 0 if every scenario passes, 1 if any fails, and 3 if the check is inconclusive.
    """
    from tmlekit_simulations.baselines import BASELINES

    given = {name: value for name, value in given.items() if value is not None}
    names = given.keys() & tk.TMLE.model_fields.keys() - {"seed", "n_jobs"}
    tmle = tk.TMLE(**{name: given.pop(name) for name in names})
    estimator = tmle if method == "tmle" else BASELINES[method](tmle)
    own_learners = (tmle.outcome_learner, tmle.propensity_learner) != ("glm", "glm")
    verdicts = set()
    for scenario in [sim.get_scenario(spec) for spec in scenarios]:
        result = sim.check_double_robustness(estimator, scenario, keep_learners=own_learners, **given)
        click.echo(f"{result}\n")
        verdicts.add(result.verdict)
    verdict = next(worst for worst in ("fail", "inconclusive", "pass") if worst in verdicts)
    click.echo(f"Verdict: {verdict}")
    raise click.exceptions.Exit(EXIT_CODES[verdict])


@click.command("simulate")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--store", type=click.Path(file_okay=False, path_type=Path), help="Keep rows here, and resume from them.")
@click.option("--replicates", type=int, help="In place of the file's number.")
@click.option("--format", type=click.Choice(["text", "csv", "markdown", "latex"]), default="text", show_default=True)
@click.option("--measures", help="The table's columns, such as bias,mse,coverage.")
@click.option("--figures", type=click.Path(file_okay=False, path_type=Path), help="Write PNG figures to this folder.")
@click.option("--report", type=click.Path(dir_okay=False, path_type=Path), help="Write a self-contained HTML report.")
@click.option("--scheduler", help="The address of a Dask scheduler to run on.")
@jobs_option
def simulate(file: Path, figures: Path | None, report: Path | None, **given: Any) -> None:
    """Run the simulation study in a TOML file."""
    from tmlekit_simulations.tables import check_measures

    # Whatever can be refused is refused before the study runs.
    measures = [name.strip() for name in given["measures"].split(",")] if given["measures"] else None
    check_measures(measures or ())
    study = sim.read_study(file)
    study = study if given["replicates"] is None else study.replace(replicates=given["replicates"])
    for folder in filter(None, (figures, report and report.parent)):
        folder.mkdir(parents=True, exist_ok=True)
    runs = study.run(n_jobs=given["n_jobs"], store=given["store"], client=given["scheduler"])
    click.echo(runs.table(given["format"], measures).rstrip("\n"))
    if figures:
        runs.save_figures(figures)
    if report:
        runs.report(report)
