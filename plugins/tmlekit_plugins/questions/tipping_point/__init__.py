"""How different the missing outcomes would have to be, in each arm, to change a conclusion."""

from __future__ import annotations

from collections.abc import Iterable

import tmlekit as tk


@tk.hookimpl
def tmlekit_exports() -> tk.Factories:
    from .tipping import TippingPoint, tipping_point

    return {"TippingPoint": TippingPoint, "tipping_point": tipping_point}


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    if not result.nuisance.sample.lost:
        return None
    from .tipping import tipping_point

    try:
        return [tipping_point(result).section()]
    except tk.TmlekitError:  # its first estimand has none; asking for one says why
        return None
