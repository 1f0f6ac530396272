"""What a result says of its exposures."""

from collections.abc import Iterator

import numpy as np

import tmlekit as tk

from . import NAME
from .estimands import has_ratio_scale, levels_of

INTERACTIONS = ("additive", "ratio")
MOST_SENTENCES = 6


def absent_combinations(sample: tk.Sample) -> Iterator[tk.Finding]:
    """A warning that names the combinations that nobody has."""
    if absent := sample.details[NAME]["absent"]:
        yield tk.Finding(
            "positivity",
            f"Nobody has the combination {tk.listing(absent, most=20)}. Its mean would be pure extrapolation, so every "
            "own effect and interaction that needs it is left out. Merge some levels to get them.",
        )


def section(result: tk.Record) -> tk.Section:
    """Whether the exposures interact, what each estimate means, and what it assumes."""
    sample = result.nuisance.sample
    names = tk.in_words(list(levels_of(sample)))
    meaning = (
        "An exposure's own effect is that of setting it for everybody, against its reference, while each row's other "
        "exposures stay as they were. Interaction is the joint effect less the sum of the effects alone (additive), or "
        "the joint ratio over the product of the ratios alone (ratio), with any further exposure at its reference."
    )
    if not has_ratio_scale(sample.outcome):
        meaning += " There is no ratio scale, since the outcome is neither a 0/1 event nor an amount of 0 or more."
    assumptions = (
        f"The estimates assume that {names} are as good as random given the covariates, that no "
        "exposure affects a covariate, and that everybody could have had every combination. If one exposure affects "
        "another, its own effect leaves out what passes through that one."
    )
    sentences = dict(list(_interactions(result, names))[:MOST_SENTENCES])
    return tk.Section(
        "Several exposures",
        [meaning, assumptions, *_figure(result)],
        headline=list(sentences.values()),
        speaks_for=list(sentences),
        methods=[f"The combinations of {names} were the levels of one treatment.", meaning, assumptions],
    )


def _interactions(result: tk.Record, names: str) -> Iterator[tuple[str, str]]:
    for label in result:
        scale, _, combination = label.partition("[")[2].removesuffix("]").partition(": ")
        if scale not in INTERACTIONS or not np.isfinite((found := result[label]).ci).all():
            continue
        null = float(scale == "ratio")
        expected = f"the {'product' if scale == 'ratio' else 'sum'} of their separate effects"
        verdict = f"is compatible with {expected}"
        if not found.ci[0] <= null <= found.ci[1]:
            verdict = f"is {'above' if found.estimate > null else 'below'} {expected}"
        yield (
            label,
            f"The joint effect of {combination or names} {verdict}: the interaction on the {scale} scale is "
            f"{tk.estimate_in_words(result, label)}.",
        )


def _figure(result: tk.Record) -> Iterator[tk.SectionFigure]:
    means = result.to_frame(means=True)
    labels = [
        label for level in result.nuisance.sample.treatment.levels or () if (label := f"mean[{level}]") in means.index
    ]
    if labels:
        series = tk.Series.of(means.loc[labels])
        yield tk.SectionFigure("intervals", [series], "The mean outcome under each combination.", unit_of=labels[0])
