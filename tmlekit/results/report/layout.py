"""Tables and figures as the report of a result sets them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import pandas as pd

from tmlekit._base.disclosure import FEWEST_PEOPLE
from tmlekit._base.errors import TmlekitError
from tmlekit._base.formats import number
from tmlekit.results.html.page import html_figure, html_paragraph, html_row, html_table

MOST_FIGURES = 4  # of one kind
MOST_ROWS = 150  # of one table
HEADINGS = {
    "smd": "SMD",
    "auc": "AUC",
    "percentile_99": "99th percentile",
    "e_value": "E-value",
    "e_value_ci": "E-value, interval",
    "robustness": "Robustness value",
    "robustness_ci": "Robustness value, interval",
    "gap": "Causal gap",
    "gap_ci": "Causal gap, interval",
    "p": "p",
    "ci_lower": "Lower",
    "ci_upper": "Upper",
    "std_error": "Std. error",
    "in_std_errors": "In std. errors",
}


def figure_row(figures: Iterable[tuple[Callable[..., object], str]]) -> str:
    """Each is drawn by ``plot(ax=ax)``. One that does not apply leaves its reason below the others."""
    drawn, reasons = [], []
    for plot, caption in figures:
        try:
            drawn.append(html_figure(partial(_draw, plot), caption))
        except TmlekitError as error:
            reasons.append(html_paragraph(f"Not shown: {error}", "note"))
    blocks = [*drawn, *reasons]
    return blocks[0] if len(blocks) == 1 else html_row(*blocks)


def _draw(plot: Callable[..., object], ax: object) -> None:
    plot(ax=ax)


def worded_table(frame: pd.DataFrame, caption: str = "") -> str:
    """With headings in words, and without the columns that say nothing."""
    if "interim" in frame:
        steps = np.where(frame["interim"], "after " + frame["step"].astype(str), frame["step"].astype(str))
        frame = frame.assign(step=steps).drop(columns="interim")
    idle = [name for name in ("step", "horizon") if name in frame and (frame[name] == 1).all()]
    frame = frame.drop(columns=idle).dropna(axis="columns", how="all")
    if len(frame) > MOST_ROWS:
        caption += f" The first {MOST_ROWS} of {len(frame):,} lines are shown."
    return html_table(frame.head(MOST_ROWS).rename(columns=worded), caption)


def worded(name: str) -> str:
    return HEADINGS.get(name, name.replace("_", " ").capitalize())


def percent(shares: pd.Series[float]) -> pd.Series[str]:
    return shares.map("{:.1%}".format, na_action="ignore")


def summaries(means: pd.Series[float], sds: pd.Series[float] | None, binary: pd.Series[bool]) -> list[str]:
    spreads = [""] * len(means) if sds is None else [f" ({number(sd, 3)})" for sd in sds]
    return [
        "" if np.isnan(mean) else f"{mean:.1%}" if is_share else number(mean) + spread
        for mean, spread, is_share in zip(means, spreads, binary, strict=True)
    ]


def characteristics(part: pd.DataFrame, include_rows: bool) -> str:
    """The covariates of one comparison, cut to the least balanced terms if it is long."""
    caption = "Mean (SD) or share in each group, as the models saw it: an imputed value counts as a value."
    if not include_rows:
        caption += f" Lines that would reveal fewer than {FEWEST_PEOPLE} people in a group are left out."
    if len(part) > MOST_ROWS:
        caption += f" The {MOST_ROWS} least balanced of {len(part):,} terms are shown."
        part = part.loc[part[["smd_before", "smd_after"]].abs().max(axis=1).nlargest(MOST_ROWS).index]
    names = {side: part[f"{side}_group"].iloc[0] for side in ("first", "second")}
    columns = [
        ("Covariate", part["covariate"]),
        *(
            (
                f"{name} (n = {part[f'{side}_rows'].iloc[0]:,})",
                summaries(part[side], part[f"{side}_sd"], part["binary"]),
            )
            for side, name in names.items()
        ),
        ("SMD", part["smd_before"].map("{:.3f}".format, na_action="ignore")),
        *(
            (f"{name}, weighted", summaries(part[f"{side}_weighted"], None, part["binary"]))
            for side, name in names.items()
        ),
        ("SMD, weighted", part["smd_after"].map("{:.3f}".format, na_action="ignore")),
    ]
    headings, values = zip(*columns, strict=True)
    return html_table(pd.DataFrame(zip(*values, strict=True), columns=headings), caption)
