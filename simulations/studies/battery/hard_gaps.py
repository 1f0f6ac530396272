"""Tables whose gaps come in blocks, by design or over time. Prints their coverage as Markdown."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from problem import Generator
from run import SEED
from run_real import DEFAULT
from scipy.special import expit

import tmlekit as tk
import tmlekit_simulations as sim
from tables import coverage, rmse

Draw = Callable[[int, Generator], pd.DataFrame]


def coin(log_odds: Any, rng: Generator) -> tk.Floats:
    return np.asarray(rng.random(len(log_odds)) < expit(log_odds), dtype=float)


def treated(log_odds: Any, risk: Any, rng: Generator, **covariates: Any) -> pd.DataFrame:
    """The covariates, a treatment, and an outcome on which it has an effect of 1."""
    a = coin(log_odds, rng)
    return pd.DataFrame({**covariates, "a": a, "y": a + risk + rng.standard_normal(len(a))})


def blanked(table: pd.DataFrame, names: list[str], chance: Any, rng: Generator) -> pd.DataFrame:
    """These columns, all blank in the same rows."""
    gaps = rng.random(len(table)) < chance
    return table.assign(**{name: table[name].mask(gaps) for name in names})


def indicators_together(n: int, rng: Generator) -> pd.DataFrame:
    k = rng.integers(3, size=n)
    table = treated(k - 1, 1.5 * k, rng, **{f"k{level}": (k == level) * 1.0 for level in range(3)})
    return blanked(table, ["k0", "k1", "k2"], 0.25, rng)


def bodies(n: int, rng: Generator) -> pd.DataFrame:
    height, size = rng.normal(1.7, 0.09, n), rng.standard_normal(n)
    bmi = 26 + 4 * size
    return treated(0.8 * size, 1.2 * size, rng, height=height, weight=bmi * height**2, bmi=bmi)


def weight_and_bmi_together(n: int, rng: Generator) -> pd.DataFrame:
    return blanked(bodies(n, rng), ["weight", "bmi"], 0.25, rng)


def weight_and_bmi_mostly_together(n: int, rng: Generator) -> pd.DataFrame:
    table = blanked(bodies(n, rng), ["weight", "bmi"], 0.2, rng)
    return blanked(blanked(table, ["weight"], 0.05, rng), ["bmi"], 0.05, rng)


def two_readings_together(n: int, rng: Generator) -> pd.DataFrame:
    level = rng.standard_normal(n)
    first, second = level + rng.standard_normal((2, n)) / 7
    mean = (first + second) / 2
    return blanked(treated(0.8 * mean, 1.2 * mean, rng, first=first, second=second), ["first", "second"], 0.25, rng)


def asked_of_smokers(n: int, rng: Generator) -> pd.DataFrame:
    smoker, amount, x = rng.random(n) < 0.4, rng.gamma(4, 4, n).round(), rng.standard_normal(n)
    risk = smoker * amount / 10
    table = treated(risk - 0.7 + 0.3 * x, 1.5 * risk + 0.5 * x, rng, x=x, smoker=smoker * 1.0, cigarettes=amount)
    return table.assign(cigarettes=table["cigarettes"].where(smoker))


def asked_of_smokers_as_text(n: int, rng: Generator) -> pd.DataFrame:
    smoker, amount, x = rng.random(n) < 0.4, rng.integers(3, size=n), rng.standard_normal(n)
    risk = smoker * (0.5 + amount)
    cigarettes = np.where(smoker, np.array(["few", "some", "many"])[amount], "")
    answers = {"smoker": np.where(smoker, "yes", "no"), "cigarettes": cigarettes}
    return treated(0.8 * risk - 0.6 + 0.3 * x, 1.5 * risk + 0.5 * x, rng, x=x, **answers)


def asked_of_smokers_with_gaps(n: int, rng: Generator) -> pd.DataFrame:
    return blanked(blanked(asked_of_smokers(n, rng), ["smoker"], 0.03, rng), ["cigarettes"], 0.1, rng)


def second_visit(n: int, rng: Generator) -> pd.DataFrame:
    x, noise, e = rng.standard_normal((3, n))
    a1 = coin(0.4 * x, rng)
    l2 = 0.4 * x + noise
    a2 = coin(l2, rng)
    table = pd.DataFrame({"x": x, "a1": a1, "l2": l2, "a2": a2, "y": 0.5 * (a1 + a2) + 1.5 * l2 + 0.5 * x + e})
    return blanked(table, ["l2"], 0.25, rng)


def outside_the_domain(n: int, rng: Generator) -> pd.DataFrame:
    x, unit = rng.standard_normal(n), np.arange(n) % 60
    table = treated(0.6 * x, x + 0.5 * rng.standard_normal(60)[unit], rng, x=x, unit=unit, stratum=unit % 6)
    is_inside = (rng.random(n) < 0.7) & (unit >= 6)
    return table.assign(weight=is_inside * (1 + unit % 3), a=table["a"].where(is_inside), y=table["y"].where(is_inside))


def blank_treatment(n: int, rng: Generator) -> pd.DataFrame:
    x, v = rng.standard_normal((2, n))
    table = treated(0.6 * x, x + 0.5 * v, rng, x=x, v=v)
    return blanked(table.assign(y=table["y"] + 0.5 * table["a"] * v), ["a"], 0.25, rng)


def blank_site(n: int, rng: Generator) -> pd.DataFrame:
    site, x = np.arange(n) // 30, rng.standard_normal(n)
    u = rng.standard_normal(site.max() + 1)[site]
    return blanked(treated(u + 0.4 * x, u + x, rng, x=x, site=[f"site {code}" for code in site]), ["site"], 0.35, rng)


def panel_of_tests(n: int, rng: Generator) -> pd.DataFrame:
    """Six tests of one illness, one of them skewed. The panel is blank more often under treatment."""
    illness, age = rng.standard_normal((2, n))
    tests = illness + 0.3 * age + 0.6 * rng.standard_normal((6, n))
    score = tests.mean(axis=0)
    columns = {f"test{index}": test if index else np.exp(test / 2) for index, test in enumerate(tests)}
    table = treated(0.7 * score - 0.3 * age, 1.2 * score + 0.5 * age, rng, age=age, **columns)
    return blanked(blanked(table, list(columns), 0.12 + 0.15 * table["a"], rng), ["test3"], 0.08, rng)


def screened_from_fifty(n: int, rng: Generator) -> pd.DataFrame:
    """A score exists only from the age of fifty, and some of those are lost, as is some blood pressure."""
    age, score, pressure = rng.uniform(30, 75, n), rng.standard_normal(n), rng.standard_normal(n)
    risk = (age >= 50) * score + 0.5 * pressure + (age - 50) / 30
    table = treated(0.7 * risk, 1.3 * risk, rng, age=age, score=np.where(age >= 50, score, np.nan), pressure=pressure)
    return blanked(blanked(table, ["score"], 0.15, rng), ["pressure"], 0.1, rng)


def missed_tests_with_loss(n: int, rng: Generator) -> pd.DataFrame:
    """Three visits, whose two tests are missed together. The first treatment acts partly through them."""
    x = rng.standard_normal(n)
    a, illness, stays = coin(0.4 * x, rng), 0.5 * x, np.ones(n, dtype=bool)
    table, y = pd.DataFrame({"x": x, "a1": a}), 0.2 * a + 0.5 * x + rng.standard_normal(n)
    for visit in (2, 3):
        stays &= coin(2.6 - 0.4 * illness, rng) == 1
        illness = 0.5 * illness + 0.25 * a * (visit == 2) + rng.standard_normal(n)
        reading = illness + 0.4 * rng.standard_normal(n)
        a = coin(0.7 * illness + 0.8 * a - 0.4, rng)
        y += 0.25 * a + 0.8 * illness
        seen = pd.DataFrame({f"l{visit}": illness, f"m{visit}": reading, f"a{visit}": a})[stays]
        table = table.assign(**{f"c{visit - 1}": stays * 1}).join(seen)
        table = blanked(table, [f"l{visit}", f"m{visit}"], 0.15 + 0.1 * table["a1"], rng)
    return table.assign(y=np.where(stays, y, np.nan))


def scenario(draw: Draw, size: int, *covariates: str, truth: Any = None, **roles: Any) -> sim.Scenario:
    roles = {"outcome": "y", "treatment": "a", "covariates": list(covariates), **roles}
    return sim.Scenario(name=draw.__name__, sample=draw, truth=truth or {"ate": 1.0}, roles=roles, sizes=[size])


TUNING = [
    scenario(indicators_together, 1500, "k0", "k1", "k2"),
    scenario(weight_and_bmi_together, 1500, "height", "weight", "bmi"),
    scenario(weight_and_bmi_mostly_together, 1500, "height", "weight", "bmi"),
    scenario(two_readings_together, 1500, "first", "second"),
    scenario(asked_of_smokers, 1500, "x", "smoker", "cigarettes"),
    scenario(asked_of_smokers_as_text, 1500, "x", "smoker", "cigarettes"),
    scenario(asked_of_smokers_with_gaps, 1500, "x", "smoker", "cigarettes"),
    scenario(second_visit, 1500, "x", treatment=["a1", "a2"], time_varying=[[], ["l2"]]),
    scenario(outside_the_domain, 1500, "x", weights="weight", cluster="unit", strata="stratum"),
    scenario(
        blank_treatment,
        1500,
        *("x", "v"),
        truth={"effect[Intercept]": 1.0, "effect[v]": 0.5},
        estimands={"effect": tk.Projection("v")},
    ),
    scenario(blank_site, 1500, "x", "site"),
]
# These are run only to confirm the defaults, never to choose them.
CONFIRMING = [
    scenario(panel_of_tests, 1000, "age", *(f"test{index}" for index in range(6))),
    scenario(screened_from_fifty, 1000, "age", "score", "pressure"),
    scenario(
        missed_tests_with_loss,
        1200,
        "x",
        treatment=["a1", "a2", "a3"],
        time_varying=[[], ["l2", "m2"], ["l3", "m3"]],
        observed=["c1", "c2", None],
    ),
]
SCENARIOS = {each.name: each for each in (*TUNING, *CONFIRMING)}


def measures(rows: pd.DataFrame) -> dict[str, str]:
    return {
        "Coverage": f"{coverage(rows):.1%}",
        "Width": f"{(rows['ci_upper'] - rows['ci_lower']).mean() / 2 / 1.96 / rmse(rows):.2f}",
        "Bias / RMSE": f"{(rows['estimate'] - rows['truth']).mean() / rmse(rows):.2f}",
        "RMSE": f"{rmse(rows):.3g}",
    }


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--replicates", default=300)
@click.option("--results", type=click.Path(path_type=Path), default="results/hard_gaps")
@click.option("--jobs", default=-1)
def main(names: tuple[str, ...], replicates: int, results: Path, jobs: int) -> None:
    warnings.simplefilter("ignore", tk.TmlekitWarning)
    scenarios = [SCENARIOS[name] for name in names or SCENARIOS]
    estimators = {"tmlekit": DEFAULT.replace(impute_treatment=True)}
    study = sim.Study(scenarios=scenarios, estimators=estimators, replicates=replicates, seed=SEED)
    rows = study.run(n_jobs=jobs, store=results / "store").replicates
    table = [
        {"Scenario": str(name).replace("_", " "), "Estimand": estimand, **measures(own)}
        for (name, estimand), own in rows.groupby(["scenario", "estimand"], sort=False, observed=True)
    ]
    print(tk.format_table(pd.DataFrame(table), "markdown"))


if __name__ == "__main__":
    main()
