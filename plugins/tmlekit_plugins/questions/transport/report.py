"""How far the study is from its target, before and after weighting."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import tmlekit as tk

from . import NAME

NOTABLE_SHARE = 0.01
BY_CHANCE = 10  # in samples of one population, about 2 in n rows lie outside the range of n others
COLUMNS = ["covariate", "study", "weighted study", "target", "smd_before", "smd_after", "fewest rows"]


def comparison(
    features: tk.Features, ours: tk.Floats, theirs: tk.Floats, ratios: tk.Floats, is_capped: tk.Mask
) -> dict[str, Any]:
    """Plain data on overlap and balance, given the study's and the target's weights and the ratio of densities."""
    is_unlike, beyond, lines = is_capped, [], []
    weights = np.array([ours, ours * ratios, theirs])
    weights /= weights.sum(axis=1, keepdims=True)
    for name, values in _columns(features):
        studied = values[ours > 0]
        is_outside = (values < studied.min()) | (values > studied.max())
        if weights[2] @ is_outside > max(NOTABLE_SHARE, BY_CHANCE / len(studied)):
            is_unlike = is_unlike | is_outside
            beyond.append(name)
        before, after, target = means = weights @ values
        spread = np.sqrt((weights[::2] * (values - means[::2, None]) ** 2).sum() / 2) if np.ptp(values) else np.inf
        # The rows that differ from the middle value are those that a mean could give away.
        counts = [np.count_nonzero(own != np.median(own)) for own in (studied, values[theirs > 0])]
        fewest = min(filter(None, counts), default=0)
        lines.append([name, before, after, target, (before - target) / spread, (after - target) / spread, fewest])
    return {
        "balance": lines,
        "beyond": beyond,
        "share_unlike": float(weights[2] @ is_unlike),
        "effective_size": tk.effective_size(weights[1]),
    }


def _columns(features: tk.Features) -> Iterator[tuple[str, tk.Floats]]:
    for variable in features.variables:
        values = features.values_of(variable)
        if variable.levels is None:
            yield str(variable.name), values
        for code, level in list(enumerate(variable.levels or ()))[variable.width == 1 :]:
            yield f"{variable.name}: {level}", (values == code) * 1.0


def unlike_the_study(result: tk.Record) -> Iterator[tk.Finding]:
    """A warning if the target holds people whom the study hardly has."""
    sample, found = result.nuisance.sample, result.nuisance.fits[0].predictions.details[NAME]
    if found["share_unlike"] >= NOTABLE_SHARE:
        where = f", or lie beyond its range of {tk.in_words(found['beyond'])}" if found["beyond"] else ""
        yield tk.Finding.of(
            "positivity",
            "In the target, ",
            tk.Private.part(found["share_unlike"], sample.size - sample.study_size),
            f" are unlike anybody in the study: such people are over {1 / tk.auto_bound(sample.study_size):.0f} times "
            f"as rare there{where}. For them the estimate is an extrapolation of the outcome model, and the interval "
            "may be too narrow. Restrict the target to people who could have been in the study.",
        )


def section(result: tk.Record) -> tk.Section:
    """Whom the estimates are for, what that assumes, and the overlap and balance against the target."""
    sample, found = result.nuisance.sample, result.nuisance.fits[0].predictions.details[NAME]
    table = pd.DataFrame(found["balance"], columns=COLUMNS)
    headline = (
        f"Every estimate is for the target population ({sample.size - sample.study_size:,} rows), and not for the "
        f"study ({sample.study_size:,} rows). Weighted to resemble the target, the study has an effective size of "
        f"{found['effective_size']:,.0f}, and its largest standardised difference from it goes from "
        f"{table['smd_before'].abs().max():.2f} to {table['smd_after'].abs().max():.2f}."
    )
    assumptions = (
        "Transport assumes that people with the same covariates would have the same mean outcome under each treatment "
        "in both populations (for a difference, only the same effect); that every kind of person in the target could "
        "have been in the study; that the covariates are measured alike; and that the two tables are independent "
        "samples. Randomising the treatment secures none of these."
    )
    method = (
        "The outcome model was averaged over the target's rows, and the study's rows were weighted by their odds of "
        "being in the target, as modelled by the learner of staying observed and then tilted to balance the "
        "means of the covariates and the predicted outcome. The intervals include the sampling error of both tables."
    )
    caption = "Means and shares in the study and in the target, with their standardised differences."
    balance = tk.SectionTable.of(table, caption, counts=["fewest rows"])
    return tk.Section("Transport", [assumptions, balance], headline=[headline], methods=[method, assumptions])
