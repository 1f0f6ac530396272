"""One question asked of thousands of outcomes or exposures.

The engine reads the table, imputes, deals the folds and fits a lone treatment's propensity (``ground``). The outcomes
then come in blocks (``columns``), as matrices with a line for each outcome. They are predicted (``models``, ``terms``),
targeted (``targeting``) and tested (``tails``) together, and each pair gets its row (``rows``).
"""

from __future__ import annotations

from collections.abc import Callable

import tmlekit as tk


@tk.hookimpl
def tmlekit_commands() -> dict[str, Callable[[], object]]:
    def scan() -> object:
        from .command import command

        return command

    return {"scan": scan}


@tk.hookimpl
def tmlekit_exports() -> tk.Factories:
    from .result import Scan
    from .running import scan

    return {"Scan": Scan, "scan": scan}
