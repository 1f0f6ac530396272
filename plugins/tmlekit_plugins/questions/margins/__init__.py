"""Tests of non-inferiority and equivalence: whether an effect is clear of a margin, and not of no effect."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import tmlekit as tk

NAME = __name__.rpartition(".")[2]  # under which a sample keeps its margins


@tk.hookimpl
def tmlekit_layouts() -> tk.Factories:
    from .design import Margins

    return {"margins": Margins}


@tk.hookimpl
def tmlekit_exports() -> tk.Factories:
    from .design import Margins
    from .testing import MarginTest, margin_test

    return {"Margins": Margins, "MarginTest": MarginTest, "margin_test": margin_test}


@tk.hookimpl
def tmlekit_forms() -> Iterable[tk.Flag]:
    return [tk.Flag(f"{end}_margin", "NUMBER", f"{__name__}.design:Margins", option=end) for end in ("lower", "upper")]


@tk.hookimpl
def tmlekit_near_misses() -> Mapping[str, str]:
    advice = "To test against a margin, add tk.Margins(lower=..., upper=...) to `design`, or use result.margins()."
    return dict.fromkeys(["non-inferiority", "equivalence", "tost"], advice)


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    if NAME not in result.nuisance.sample.details:
        return None
    from .testing import margin_test

    return [margin_test(result).section()]
