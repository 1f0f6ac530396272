"""Coverage of projections, learned rules and quantile groups, and the level of the tests of variation.

Usage: python intervals.py [--replicates 300] [--results results/effects] [DESIGN ...]. It resumes where it stopped.
"""

import json
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from problems import SEED, Problem

import tmlekit as tk

FRESH_ROWS = 2_000  # for each fold, to find the true value of its rule
CAP = 0.3

CURVED = Problem(
    "varying",
    1000,
    4,
    lambda w: 0.5 * w[0] + 0.4 * (np.abs(w[1]) - 0.8) + 0.5 * np.sin(2 * w[2]),
    lambda w: w[0] + 0.7 * w[1] ** 2 + np.sin(2 * w[2]),
    lambda w: 0.2 + 0.5 * w[0] + 0.4 * np.tanh(2 * w[3]),
)
DESIGNS = [
    CURVED,
    replace(CURVED, name="varying, binary", binary=True, baseline=lambda w: CURVED.baseline(w) - 0.7),
    replace(CURVED, name="no effect", effect=lambda w: 0.0),
    replace(CURVED, name="constant effect", effect=lambda w: 0.15),
]
RULE_MODELS: list[tk.CrossFit] = []  # of the latest fit


class Watched(tk.Learned):
    """A learned rule that shows its folds' models, so that they can be valued on fresh rows."""

    def _models(self, fitted: tk.FittedModels) -> list[tk.CrossFit]:
        RULE_MODELS[:] = models = super()._models(fitted)
        return models


ESTIMANDS = {
    "slope": tk.Projection("w1 + w4"),
    "spline": tk.Projection("bs(w1, df=4)"),
    "groups": tk.Subgroups("w1", cuts=[-0.5, 0.5]),
    "rule": Watched(),
    "capped": tk.Learned(max_share=CAP),
    "gain": tk.Difference(Watched(), tk.Static(1)),
    "gain of tree": tk.Difference(tk.Learned(depth=2), tk.Static(1)),
}
ROLES: dict[str, Any] = {"outcome": "y", "treatment": "a", "covariates": ["w1", "w2", "w3", "w4"]}


def population(design: Problem) -> dict[str, float]:
    """The true coefficients and arm means, from two million rows."""
    table = replace(design, rows=2_000_000).table(np.random.default_rng(SEED))
    terms = np.column_stack([np.ones(len(table)), table["w1"], table["w4"]])
    coefficients = np.linalg.lstsq(terms, table["effect"])[0]
    untreated = (table["y"] - table["a"] * table["effect"]).mean()
    labels = ["slope[Intercept]", "slope[w1]", "slope[w4]"]
    return {**dict(zip(labels, coefficients, strict=True)), "untreated": untreated, "ate": table["effect"].mean()}


def gains_of_rules(design: Problem, model: tk.CrossFit, rng: np.random.Generator) -> tuple[float, float]:
    """On fresh rows, what the folds' rules truly gain over treating all; and with the cap, over treating nobody."""
    held_out, folds = model.predict_held_out(), model.folded.fold
    gains = []
    for fold in range(folds.max() + 1):
        fresh = replace(design, rows=FRESH_ROWS).table(rng)
        variables = model.folded.task.features.variables
        features = tk.Features(fresh[ROLES["covariates"]].to_numpy(), variables, np.arange(FRESH_ROWS))
        predicted, own = model.predict(fold, features), held_out[folds == fold]
        price = max(0.0, np.quantile(own, 1 - CAP, method="inverted_cdf"))
        capped = np.full(FRESH_ROWS, CAP * (price > 0)) if np.ptp(own) == 0 else predicted > price
        gains.append([-np.mean(fresh["effect"] * (predicted <= 0)), np.mean(fresh["effect"] * capped)])
    return tuple(np.mean(gains, axis=0))


def replicate(design: Problem, truth: dict[str, float], rng: np.random.Generator) -> Iterator[tuple[str, bool]]:
    data = design.table(rng)
    effects = tk.TMLE(n_jobs=1, progress=False).fit_effects(data, **ROLES, estimands=ESTIMANDS, checks=False)
    result = effects.result
    gain, capped = gains_of_rules(design, RULE_MODELS[0], rng)
    values = {label: value for label, value in truth.items() if label in result}
    values |= {"rule": truth["untreated"] + truth["ate"] + gain, "capped": truth["untreated"] + capped}
    for label, value in values.items():
        yield f"covers: {label}", result[label].ci[0] <= value <= result[label].ci[1]
    yield "covers: gain", result["gain"].ci[0] - 1e-9 <= gain <= result["gain"].ci[1] + 1e-9

    # A group's truth is the mean effect of its own rows.
    folds = result.nuisance.fits[0].predictions.folds
    ranks = pd.Series(effects.held_out).groupby(folds).rank(method="first", pct=True)
    true, found = data["effect"].groupby(np.ceil(5 * ranks - 1e-9)).mean().to_numpy(), effects.by_quantile()
    covered = (found["ci_lower"] <= true) & (true <= found["ci_upper"])
    yield from ((f"covers: fifth {group}", covered[group]) for group in (1, 3, 5))

    if np.ptp(data["effect"]) < 1e-9:  # then the best spline is known, wherever its knots are
        band = result.projection("spline", simultaneous=True)
        yield "covers: band", band["ci_lower"].max() <= truth["ate"] <= band["ci_upper"].min()

    yield "rejects: calibration", effects.calibration().p_value < 0.05
    yield "rejects: projection", result.heterogeneity("slope").p_value < 0.05
    yield "rejects: spline", result.heterogeneity("spline").p_value < 0.05
    yield "rejects: subgroups", result.heterogeneity("groups").p_value < 0.05
    yield "claims: rule beats treating all", result["gain"].ci[0] > 0
    yield "claims: tree beats treating all", result["gain of tree"].ci[0] > 0


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--replicates", default=300)
@click.option("--results", type=click.Path(path_type=Path), default="results/effects")
def main(names: tuple[str, ...], replicates: int, results: Path) -> None:
    warnings.simplefilter("ignore", tk.TmlekitWarning)
    results.mkdir(parents=True, exist_ok=True)
    shares = {}
    for number, design in enumerate(DESIGNS):
        if names and design.name not in names:
            continue
        path, truth = results / f"intervals-{number}.jsonl", population(design)
        path.touch()
        for index in range(len(path.read_text().splitlines()), replicates):
            rng = np.random.default_rng([SEED, 100 + number, index])
            row = {label: bool(happened) for label, happened in replicate(design, truth, rng)}
            with path.open("a") as file:
                print(json.dumps(row), file=file)
        shares[design.name] = pd.read_json(path, lines=True).head(replicates).mean().map("{:.1%}".format)
    print(tk.format_table(pd.DataFrame(shares).fillna("").rename_axis("Share of tables").reset_index(), "markdown"))


if __name__ == "__main__":
    main()
