"""The arguments of ``fit``, with the short forms that stand for a question's layout."""

from collections.abc import Mapping
from typing import Any

import pydantic

from tmlekit.data.analysis import BaseAnalysis
from tmlekit.data.arguments import Names
from tmlekit.data.roles import as_list
from tmlekit.plugin.registry import get_registry
from tmlekit.plugin.resolving import resolve


class Analysis(BaseAnalysis):
    """The arguments of ``TMLE.fit``. Over time, each role takes a list with an entry per step."""

    mediators: Names = None
    """Columns measured between the treatment and the outcome. The default estimands are then ate, nde and nie."""
    sites: Names = None
    """The covariates to adjust for as sites, through each one's share treated. By default, those that need it."""

    def _layouts(self) -> list[Any]:
        layouts = super()._layouts()
        if mediators := as_list(self.mediators):
            layouts.append(resolve("layout", {"name": "mediation", "mediators": mediators}))
        if self.sites is not None or get_registry().has("layout", "sites"):
            columns = None if self.sites is None else as_list(self.sites)
            layouts.append(resolve("layout", {"name": "sites", "columns": columns}))
        return layouts

    @pydantic.field_validator("outcome", mode="before")
    @classmethod
    def _time_and_status(cls, outcome: Any) -> Any:
        return {"name": "time_to_event", **outcome} if isinstance(outcome, Mapping) else outcome
