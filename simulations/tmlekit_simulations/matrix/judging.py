"""From a trial's rows to a verdict. Whatever goes wrong is measured in standard errors, and must do so twice."""

from math import log, sqrt
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

SUSPICIOUS = 3.5
CONFIRMING = 2.0  # a second seed confirms by going this far in the same direction
LEVEL = 0.95
QUANTILE = float(ndtri((1 + LEVEL) / 2))
FAIR_EXCESS = 1.1  # of an interval's width over the least that would do; the default variance adds about this much
MOST_REFUSED = 0.05  # of the tables, for a cell that counts as answered
REFUSAL = "Refusal: "


class Departure(NamedTuple):
    """How far one thing is from what it should be."""

    size: float  # in standard errors; positive if it is a fault
    evidence: str


Departures = dict[tuple[str, str], Departure]  # by label and kind of fault


def of_estimates(rows: pd.DataFrame) -> Departures:
    """Of one table's estimates. The standard error is read from the interval, on the side where the truth lies."""
    found = {}
    for row in rows.to_dict("records"):
        error = row["estimate"] - row["truth"]
        reach = row["estimate"] - row["ci_lower"] if error > 0 else row["ci_upper"] - row["estimate"]
        # A quantile inside a heap can be exact, with an interval of no width.
        z = QUANTILE * error / reach if reach > 0 else np.copysign(np.inf, error) if error else 0.0
        evidence = f"{row['estimand']} is {row['estimate']:.3f} for {row['truth']:.3f} ({z:+.1f} standard errors)"
        found[row["estimand"], "high"] = Departure(z, evidence)
        found[row["estimand"], "low"] = Departure(-z, evidence)
    return found


def of_intervals(rows: pd.DataFrame, is_cautious: bool) -> Departures:
    """Of many tables' intervals. Any bias is taken out, since quick learners may have one."""
    found = {}
    for label, own in rows.groupby("estimand", sort=False):
        errors, count = own["estimate"] - own["truth"], len(own)
        centre = own["truth"] + errors.mean()
        coverage = ((own["ci_lower"] <= centre) & (centre <= own["ci_upper"])).mean()
        width = (own["ci_upper"] - own["ci_lower"]).median() / (2 * QUANTILE * errors.std())
        evidence = f"{label} covers {coverage:.1%} with {width:.2f} times the width needed"
        found[str(label), "narrow"] = Departure((LEVEL - coverage) / sqrt(LEVEL * (1 - LEVEL) / count), evidence)
        if not is_cautious and width > 0:
            found[str(label), "wide"] = Departure(log(width / FAIR_EXCESS) * sqrt(2 * (count - 1)), evidence)
    return found


def obstacle(rows: pd.DataFrame) -> tuple[str, str] | None:
    """The verdict and its reason, if errors leave nothing to measure."""
    errors = rows["error"].dropna().astype(str)
    if len(crashes := errors[~errors.str.startswith(REFUSAL)]):
        return "error", crashes.iloc[0]
    if len(errors) > MOST_REFUSED * len(rows):
        return "refused", errors.iloc[0].removeprefix(REFUSAL)
    return None


def confirmed(first: Departures, second: Departures) -> list[tuple[str, str]]:
    return [key for key in first if first[key].size > SUSPICIOUS and key in second and second[key].size > CONFIRMING]


def worst(departures: Departures) -> Departure:
    return max(departures.values())
