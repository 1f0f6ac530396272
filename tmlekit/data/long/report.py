"""What ``widen`` did to put irregular visits on a grid."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False)
class GridReport:
    """What ``widen`` did to put irregular visits on a grid. Print it, and read it before you fit."""

    steps: pd.DataFrame
    """For each step: its start and end, the people at risk, and their events, competing events and losses."""
    values: pd.DataFrame
    """For each column that changes: the values needed, those carried forward, the longest carry, and the gaps."""
    notes: tuple[str, ...]
    """Whatever else was decided or left out."""

    def __str__(self) -> str:
        tables = [table.to_string(float_format="{:g}".format) for table in (self.steps, self.values) if len(table)]
        return "\n\n".join([*tables, "\n".join(self.notes)]).strip("\n")
