"""Conditional effects and learned rules on the command line."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tmlekit as tk

if TYPE_CHECKING:
    from .effects import Effects

_own_flag = partial(tk.Flag, role="own")

FORMS: list[tk.Flag | tk.ShortForm] = [
    _own_flag("conditional_effects", None, help="Also estimate an effect for each row, and test whether they differ."),
    _own_flag("effect_learner", "NAME", help="The last stage of conditional effects; effect_stack by default."),
    _own_flag(
        "effect_level",
        "LEVEL",
        help="With over two arms: the one whose conditional effects are wanted.",
        refers=tk.Refers("level"),
    ),
    tk.Flag("effects", "FILE", role="output", help="Also write each row's conditional effect, as CSV."),
    tk.ShortForm("learned", f"{__package__}.learned:Learned"),
]


def answers(prepared: tk.PreparedAnalysis) -> Iterator[tk.Answer]:
    """The conditional effects, if any flag asks for them."""
    own = prepared.own
    options = {name: own[f"effect_{name}"] for name in ("learner", "level") if f"effect_{name}" in own}
    if not isinstance(is_wanted := own.get("conditional_effects", bool(options)), bool):
        raise tk.OptionError("In an analysis file, conditional_effects is true or false, without quotes.")
    if not is_wanted and "effects" not in own:
        return
    from .report import effects_summary

    with prepared.in_file_terms():
        effects = prepared.estimator.fit_effects(prepared.data, **prepared.arguments, **options)
    asked = {"conditional_effects": True} if "effects" in own else {}
    yield tk.Answer(
        effects.result,
        text=effects_summary(effects),
        json={"conditional_effects": _checks_of(effects), "analysis": asked},
        files={"effects": partial(_write, effects, prepared)},
        report=lambda result, path, **wording: replace(effects, result=result).report(path, **wording),
    )


def _write(effects: Effects, prepared: tk.PreparedAnalysis, path: Path) -> None:
    """Each row's held-out effect, beside its number in the file; if visits were joined, the person's, from 1."""
    import pandas as pd

    table = pd.DataFrame({"effect": effects.held_out})
    table.insert(0, "person" if prepared.file_rows is None else "row", prepared.file_rows or table.index + 1)
    with tk.replacing(path) as file:
        table.to_csv(file, index=False)


def _checks_of(effects: Effects) -> dict[str, Any]:
    try:
        quantiles = effects.by_quantile().reset_index().to_dict("records")
        return {"level": effects.level, "calibration": asdict(effects.calibration()), "quantiles": quantiles}
    except tk.DataError as error:
        return {"level": effects.level, "not_checked": str(error)}
