"""Several outcomes of one treatment. Each is an ordinary analysis, and ``TMLE.fit_together`` shares what they can."""

from __future__ import annotations

from collections.abc import Iterable

import tmlekit as tk


@tk.hookimpl
def tmlekit_exports() -> tk.Factories:
    from .analyses import outcome_analyses

    return {"outcome_analyses": outcome_analyses}


@tk.hookimpl
def tmlekit_joint_sections(result: tk.JointRecord) -> Iterable[tk.Section]:
    from .report import family, negative_controls

    return [family(result), negative_controls(result)] if result.apart else [family(result)]
