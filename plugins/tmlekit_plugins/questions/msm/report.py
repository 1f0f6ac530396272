"""A marginal structural model's fit, beside the means that it sums up."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import stdtrit

import tmlekit as tk

from . import NAME

MOST_TERMS = 6  # in the headline
MEANINGS = {
    "identity": "",
    "log": " Its coefficients are logarithms: exp(coefficient) is a ratio of means or risks.",
    "logit": " Its coefficients are log odds: exp(coefficient) is an odds ratio.",
}


def fitted(result: tk.Record, label: str) -> pd.DataFrame:
    """For each policy and horizon, its own estimate, and the model's fit with a pointwise interval."""
    equation, means = _find(result, label)
    inference, positions, terms = result.inference, result.family(label), np.array(equation.terms)
    values, covariance = inference.values[positions], inference.covariance[np.ix_(positions, positions)]
    # A coefficient without a finite value spoils only the cells that use it.
    linear = np.where(terms == 0, 0.0, terms * values).sum(axis=1)
    errors = np.sqrt(np.vecdot(terms @ np.nan_to_num(covariance), terms).clip(0))
    errors[(terms[:, np.isnan(covariance.diagonal())] != 0).any(axis=1)] = np.nan
    margins = stdtrit(inference.degrees_of_freedom[positions].min(), (1 + result.confidence_level) / 2) * errors
    with np.errstate(over="ignore"):
        middle, low, high = equation.inverse_link(np.array([linear, linear - margins, linear + margins]))
    cells = inference.plan.details_of(NAME)[label]
    index = pd.MultiIndex.from_arrays([cells["policies"], cells["horizons"]], names=["policy", "horizon"])
    own = [result.value_of(mean) for mean in means]
    table = pd.DataFrame({"estimate": own, "fitted": middle, "ci_lower": low, "ci_upper": high}, index)
    return table if result.nuisance.sample.roles.survival else table.droplevel("horizon")


def section(result: tk.Record) -> tk.Section:
    """For each model: what it is, the test that the policies do not differ in it, and its fit."""
    labels = list(result.inference.plan.details_of(NAME))
    blocks = [block for label in labels for block in _blocks(result, label)]
    headlines = {label: " ".join(_headline(result, label)) for label in labels}
    spoken = [label for label in labels if headlines[label]]
    return tk.Section(
        "Marginal structural models",
        blocks,
        headline=[headlines[label] for label in spoken],
        speaks_for=spoken,
        methods=[_definition(result, label) for label in labels],
    )


def _blocks(result: tk.Record, label: str) -> Iterator[str | tk.SectionFigure | tk.SectionTable]:
    yield _definition(result, label)
    if not np.isnan(p_value := result.heterogeneity(label).p_value):
        yield f"Test that the terms which tell policies apart are all 0: p = {p_value:.3g}."
    table = last = fitted(result, label)
    when, unit_of = "", tk.unit_of(result, _find(result, label)[1][0])
    if "horizon" in table.index.names:
        last, when = table.groupby(level="policy", sort=False).tail(1).droplevel("horizon"), ", at the last horizon"
    series = [
        tk.Series.of(last.assign(estimate=last["fitted"]), "the model's fit"),
        tk.Series(list(last.index), list(last["estimate"]), name="the policy's own estimate"),
    ]
    caption = f"The fit of {label}{when}. Where a policy's own estimate is far from it, the model is a poor summary."
    yield tk.SectionFigure("intervals", series, caption, value_label="Mean outcome", unit_of=unit_of)
    yield tk.SectionTable.of(
        table, f"The fit of {label} as a table", unit_of=unit_of, in_unit=list(table.columns), is_folded=True
    )


def _headline(result: tk.Record, label: str) -> Iterator[str]:
    """Whether the policies differ in the model, and by which terms."""
    if not np.isnan(p_value := result.heterogeneity(label).p_value):
        is_clear = p_value < 1 - result.confidence_level
        verdict = "the policies differ" if is_clear else "there is no clear evidence that the policies differ"
        yield f"In the marginal structural model {label}, {verdict} ({tk.p_in_words(p_value)})."
    coefficients = [result.inference.plan.quantities[position] for position in result.family(label)]
    for tested in [own for own in coefficients if own.null == "zero"][:MOST_TERMS]:
        yield f"The coefficient {tested.label} is {tk.estimate_in_words(result, tested.label)}."


def _definition(result: tk.Record, label: str) -> str:
    equation, cells = _find(result, label)[0], result.inference.plan.details_of(NAME)[label]
    horizons = sorted(set(cells["horizons"]))
    when = f" at the horizons {tk.in_words([f'{horizon:g}' for horizon in horizons])}" if len(horizons) > 1 else ""
    return (
        f"The marginal structural model “{label}” is the best fit of “{cells['formula']}”, on the {equation.link} "
        f"scale, to the means of {len(set(cells['policies']))} policies{when}, weighted "
        f"{'equally' if len(set(equation.weights)) == 1 else 'as given'}.{MEANINGS[equation.link]}"
    )


def _find(result: tk.Record, label: str) -> tuple[tk.ScoreEquation, tuple[tk.Formula, ...]]:
    """The model's equation, and the formula of each of its cells."""
    plan = result.inference.plan
    if label not in (models := plan.details_of(NAME)):
        hint = tk.did_you_mean(label, models) if models else "Ask for one with tk.MSM."
        raise tk.UnknownLabelError(f"The result has no marginal structural model {label!r}. {hint}")
    formula = plan.quantities[result.family(label)[0]].formula
    assert isinstance(formula.equation, tk.ScoreEquation)
    return formula.equation, formula.parts
