"""From the names and patterns that a user wrote to the columns of each role."""

import csv
import re
from collections.abc import Mapping, Sequence
from typing import Any

from tmlekit._base.errors import OptionError
from tmlekit.data.roles import as_list
from tmlekit.files.names import Header

ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d)?")
STEP_ROLES = ("outcome", "treatment", "observed", "attended", "competing", "or_else")
GROUP_ROLES = ("cluster", "strata", "fold_column", "id")
TIME_ROLES = ("time", "or_else", "entry", "origin", "end", "stop")
SINGLE_ROLES = ("weights", "time", "status", "entry", "origin", "end", "stop", *GROUP_ROLES)


def names_in(given: Any, header: Header) -> list[str]:
    """Text is one column's name, or else names separated by commas. Empty entries are kept."""
    if isinstance(given, list | tuple):
        return [name for item in given for name in names_in(item, header)]
    text = " ".join(str(given).splitlines())
    names = [text] if text in header else next(csv.reader([text], skipinitialspace=True)) or [""]
    return [name.strip() for name in names]


def covariates_in(given: Any, covariates: Sequence[str]) -> list[str]:
    """The covariates that some text names, in the spelling under which they were read."""
    header = Header(list(covariates), "the covariates")
    return [covariates[header.find(name)] for name in names_in(given, header) if name]


def _is_value(role: str, analysis: Mapping[str, Any], header: Header) -> bool:
    """Whether a role is given as a date, a time or statuses, in place of a column."""
    given = analysis[role]
    if role == "competing":
        return "status" in analysis or ({"id", "grid"} <= analysis.keys() and str(given) not in header)
    if role == "end":
        return "grid" not in analysis
    return role == "origin" and "status" in analysis and ISO_DATE.fullmatch(str(given)) is not None


class Columns:
    """The roles of a file's columns, as ``fit`` or ``widen`` takes them."""

    def __init__(self, analysis: Mapping[str, Any], for_learners: Sequence[str], header: Header) -> None:
        self.header = header
        self.positions: dict[str, int] = {}
        self.roles: dict[str, Any] = {}
        self._spelling: dict[int, str] = {}
        for role in (role for role in (*STEP_ROLES, *SINGLE_ROLES) if role in analysis):
            if _is_value(role, analysis, header):
                self.roles[role] = str(analysis[role]) if role == "origin" else analysis[role]
                continue
            names = [self.use(name) if name else None for name in names_in(analysis[role], header)]
            if len(names) != 1 and (role in SINGLE_ROLES or "time" in analysis):
                raise OptionError(f"`{role}` takes one column here, not {len(names)}.")
            self.roles[role] = names[0] if len(names) == 1 else names
        # Such a column, of known propensities say, keeps the learner's spelling and is no match for a pattern.
        for name in for_learners:
            self.positions[name] = self.positions[self.use(name)]

        self._excluded = {at for name in self._entries(analysis.get("exclude", ())) for at in header.match(name)}
        if "time_varying" in analysis:
            steps = analysis["time_varying"]
            steps = [steps] if "time" in analysis or not isinstance(steps, list | tuple) else steps
            by_step = [self._covariates(step) for step in steps]
            self.roles["time_varying"] = by_step[0] if "time" in analysis else by_step
        if "mediators" in analysis:
            if "time" in analysis:
                raise OptionError("`mediators` need a file with a row per person, and one treatment.")
            self.roles["mediators"] = self._covariates(analysis["mediators"])
        self.roles["covariates"] = self._covariates(analysis["covariates"])

    @property
    def group_labels(self) -> list[str]:
        """Columns that only tell groups apart, so that whatever they hold is a label."""
        names = [self.roles.get(role) for role in GROUP_ROLES]
        return [name for name in names if name is not None and name not in self.roles["covariates"]]

    @property
    def times(self) -> list[str]:
        """Columns that say when something happened in follow-up."""
        roles = [*TIME_ROLES, "outcome"] if "status" in self.roles else TIME_ROLES
        return [name for role in roles for name in as_list(self.roles.get(role)) if name in self.positions]

    def use(self, name: str) -> str:
        """Read this column. Its first spelling stands, so that one column in two roles is noticed."""
        position = self.header.find(name)
        name = self._spelling.setdefault(position, name)
        self.positions[name] = position
        return name

    def _entries(self, given: Any) -> list[str]:
        return [name for name in names_in(given, self.header) if name]

    def _covariates(self, given: Any) -> list[str]:
        """A pattern passes over the columns that already have a role."""
        taken = set(self._spelling)
        names = []
        for entry in self._entries(given):
            skipped = self._excluded | taken if self.header.is_pattern(entry) else self._excluded
            names += [self.use(name) for name in self.header.expand(entry) if self.header.find(name) not in skipped]
        return list(dict.fromkeys(names))
