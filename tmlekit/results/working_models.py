"""A marginal structural model's fit, beside the means that it sums up."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tmlekit._base.axes import color, legend, row_axis
from tmlekit._base.errors import UnknownLabelError, did_you_mean
from tmlekit._base.formats import in_words
from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.working_model import WorkingModel
from tmlekit.inference.estimates import mean_values
from tmlekit.inference.intervals import quantile
from tmlekit.results.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MEANINGS = {
    "identity": "",
    "log": " Its coefficients are logarithms: exp(coefficient) is a ratio of means or risks.",
    "logit": " Its coefficients are log odds: exp(coefficient) is an odds ratio.",
}


def fitted(result: Record, label: str) -> pd.DataFrame:
    """For each cell, its own estimate, and the model's fit with a pointwise interval."""
    model, cells = _find(result, label)
    inference, positions, terms = result.inference, result.family(label), np.array(model.terms)
    means = np.mean([mean_values(inference.plan, repeat.means) for repeat in inference.repeats], axis=0)
    own = [np.exp(cell.evaluate(means)[0]) if cell.log_scale else cell.evaluate(means)[0] for cell in cells]

    # A coefficient without a finite value spoils only the cells that use it.
    values, covariance = inference.values[positions], inference.covariance[np.ix_(positions, positions)]
    linear = np.where(terms == 0, 0.0, terms * values).sum(axis=1)
    errors = np.sqrt(np.vecdot(terms @ np.nan_to_num(covariance), terms).clip(0))
    errors[(terms[:, np.isnan(covariance.diagonal())] != 0).any(axis=1)] = np.nan
    margins = quantile(result.confidence_level, float(inference.degrees_of_freedom[positions].min())) * errors
    with np.errstate(over="ignore"):
        middle, low, high = model.inverse_link(np.array([linear, linear - margins, linear + margins]))
    index = pd.MultiIndex.from_arrays([model.policies, model.horizons], names=["policy", "horizon"])
    table = pd.DataFrame({"estimate": own, "fitted": middle, "ci_lower": low, "ci_upper": high}, index)
    return table if result.nuisance.sample.roles.survival else table.droplevel("horizon")


def plot(result: Record, ax: Axes | None, label: str) -> Axes:
    """The cells of the last horizon, one policy to a row."""
    table = fitted(result, label)
    if "horizon" in table.index.names:
        table = table.groupby(level="policy", sort=False).tail(1).droplevel("horizon")
    ax, rows = row_axis(ax, "Mean outcome", table.index), range(len(table))
    ax.hlines(rows, table["ci_lower"], table["ci_upper"], color=color(0), linewidth=1.6)
    ax.plot(table["fitted"], rows, "s", color=color(0), markersize=5.5, label="the model's fit")
    ax.plot(table["estimate"], rows, "o", color=color(1), markersize=4.5, label="the policy's own estimate")
    return legend(ax)


def definition(result: Record, label: str) -> str:
    """What a model is, in words."""
    model = _find(result, label)[0]
    horizons = sorted(set(model.horizons))
    when = f" at the horizons {in_words([f'{horizon:g}' for horizon in horizons])}" if len(horizons) > 1 else ""
    return (
        f"The marginal structural model “{label}” is the best fit of “{model.formula}”, on the {model.link} scale, to "
        f"the means of {len(set(model.policies))} policies{when}, weighted "
        f"{'equally' if len(set(model.weights)) == 1 else 'as given'}.{MEANINGS[model.link]}"
    )


def note(result: Record, label: str) -> str:
    """What a model is, and the test that the policies do not differ in it."""
    text, test = definition(result, label), result.heterogeneity(label)
    if np.isnan(test.p_value):
        return text
    return f"{text} Test that the terms which tell policies apart are all 0: p = {test.p_value:.3g}."


def _find(result: Record, label: str) -> tuple[WorkingModel, tuple[Formula, ...]]:
    """The model, and the formula of each of its cells."""
    plan = result.inference.plan
    if label not in plan.working_models:
        hint = did_you_mean(label, plan.working_models) if plan.working_models else "Ask for one with tk.MSM."
        raise UnknownLabelError(f"The result has no marginal structural model {label!r}. {hint}")
    formula = plan.quantities[result.family(label)[0]].formula
    assert formula.model is not None
    return formula.model, formula.parts
