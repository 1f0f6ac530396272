"""What a result says of quantiles, wins and the shares of a scale."""

from collections.abc import Iterator
from math import inf, isnan

import tmlekit as tk

from . import NAME

MOST_SENTENCES = 8
MODEL = (
    "Each arm's distribution was estimated at thresholds of the outcome. The outcome learner was fitted once, to the "
    "normal scores of the outcome's ranks; each threshold then had, in each arm, a logistic regression on that "
    "prediction and the logit of the propensity. Between thresholds, the arm's own rows gave the shape."
)
QUANTILES = (
    "A quantile is the least value at which an arm's distribution function reaches the probability. Its interval "
    "inverts that of the distribution function (Woodruff), so it need not be symmetric, and where many rows share a "
    "value it can be that value alone. A difference of quantiles compares two populations: it is not a quantile of "
    "each person's own effect."
)
WINS = (
    "A win is a higher outcome. Wins compare two unrelated rows, one under each treatment, so they do not give the "
    "share of people whom the treatment helps."
)


def sections(result: tk.Record) -> Iterator[tk.Section]:
    """A section on quantiles and one on order, each if the result has such estimands."""
    plan = result.inference.plan
    methods = [MODEL] if any(endpoint.threshold is not None for endpoint in plan.endpoints) else []
    formulas = {label: result.quantity(label).formula for label in result}
    if labels := [label for label, formula in formulas.items() if formula.is_difference_of_crossings]:
        spoken = labels[:MOST_SENTENCES]
        headline = [_quantile_sentence(result, label) for label in spoken]
        notes = [QUANTILES, *_not_reached(result)]
        yield tk.Section("Quantiles", notes, headline=headline, speaks_for=spoken, methods=[*methods, QUANTILES])
        methods = []
    wins = [label for label, formula in formulas.items() if _compares_cells(formula)]
    shares = plan.details_of(NAME)
    if wins or shares:
        spoken = [label for label in wins if not isnan(result[label].std_error)][:MOST_SENTENCES]
        blocks: list[str | tk.SectionFigure] = [WINS] if wins else []
        if NAME in result.nuisance.sample.details:
            levels = result.nuisance.sample.details[NAME]["levels"]
            blocks.insert(0, f"The scale has {len(levels)} levels, and rises from {levels[0]} to {levels[-1]}.")
        yield tk.Section(
            "Ordered outcome",
            [*blocks, *_stacked_bars(result)],
            headline=[_win_sentence(result, label) for label in spoken],
            speaks_for=[*spoken, *shares],
            methods=methods,
        )


def _compares_cells(formula: tk.Formula) -> bool:
    """Whether it is a win probability or a win ratio, whose sides are sums of products."""
    is_ratio_of_sums = formula.log_scale and all(side.operation == "sum" for side in formula.parts)
    is_win_ratio = is_ratio_of_sums and all(term.operation == "product" for term in formula.parts[0].parts)
    return is_win_ratio or formula.null_value == 0.5


def _interval(result: tk.Record, label: str, digits: int = 4) -> str:
    (low, high), name = result[label].ci, f"{100 * result.confidence_level:g}% confidence interval"
    lower, upper = (tk.unit_of(result, label).number(end, digits) for end in (low, high))
    if isnan(low):
        return "no interval can be given"
    if low == -inf:
        return f"the {name} is unbounded" if high == inf else f"{name} {upper} or less"
    return f"{name} {lower} or more" if high == inf else f"{name} {lower} to {upper}"


def _quantile_sentence(result: tk.Record, label: str) -> str:
    sides, sample = result.quantity(label).formula.parts, result.nuisance.sample
    crossing = sides[0].equation
    assert isinstance(crossing, tk.Crossing)
    measure = "median" if crossing.level == 0.5 else f"{crossing.level:g} quantile"
    of = "the time to the event" if sample.roles.survival else sample.roles.steps[-1].outcome
    unit = tk.unit_of(result, label)
    first, second = ("not reached" if isnan(value) else unit.amount(value, 4) for value in map(result.value_of, sides))
    difference = result[label].estimate
    apart = (
        "so the difference has no estimate" if isnan(difference) else f"a difference of {unit.amount(difference, 4)}"
    )
    return (
        f"{tk.comparison_in_words(result, label)}, the {measure} of {of} is {first} against {second}, {apart} "
        f"({_interval(result, label)})."
    )


def _not_reached(result: tk.Record) -> Iterator[str]:
    for label, found in result.means.items():
        if isinstance(crossing := result.quantity(label).formula.equation, tk.Crossing) and isnan(found.estimate):
            yield (
                f"{label} is not reached: the risk is still below {100 * crossing.level:g}% at the last horizon, "
                f"{crossing.points[-1]:g} ({_interval(result, label)})."
            )


def _win_sentence(result: tk.Record, label: str) -> str:
    found, outcome = result[label], result.nuisance.sample.roles.steps[-1].outcome
    if found.log_scale:
        text = f"a higher {outcome} is {tk.number(found.estimate, 3)} times as likely as a lower one"
        return f"{tk.comparison_in_words(result, label)}, {text} ({_interval(result, label, digits=3)})."
    text = f"the chance of a higher {outcome}, with ties as a half, is {found.estimate:.1%}"
    return f"{tk.comparison_in_words(result, label)}, {text} ({_interval(result, label, digits=3)}); 50% is no effect."


def _stacked_bars(result: tk.Record) -> Iterator[tk.SectionFigure]:
    plan, roles = result.inference.plan, result.nuisance.sample.roles
    if not (shares := plan.details_of(NAME)):
        return
    bars = [f"{roles.treatments[0]} = {kept['arm']}" for kept in shares.values()]
    bars = bars if len(set(bars)) == len(bars) else list(shares)
    series = [
        tk.Series(bars, [100 * result[f"{family}[{level}]"].estimate for family in shares], name=level)
        for level in next(iter(shares.values()))["levels"]
    ]
    caption = (
        f"The distribution of {roles.steps[-1].outcome} if everybody were given each treatment, lowest level first."
    )
    yield tk.SectionFigure("stacked", series, caption, value_label="Share of rows (%)")
