"""From the names and patterns that a user wrote to the columns of each role."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tmlekit._base.errors import OptionError
from tmlekit.cli.components import COLUMN_KINDS, ROLES, Option, components_in
from tmlekit.files.names import Header

ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d)?")
STEP_ROLES = ("outcome", "treatment", "observed", "attended", "competing")
GROUP_ROLES = ("cluster", "strata", "fold_column", "id")
TIME_ROLES = ("time", "origin", "end", "stop")
SINGLE_ROLES = ("weights", *TIME_ROLES, *GROUP_ROLES)


def names_in(given: Any, header: Header) -> list[str]:
    """Text is one column's name, or else names separated by commas. Empty entries are kept."""
    if isinstance(given, list | tuple):
        return [name for item in given for name in names_in(item, header)]
    text = " ".join(str(given).splitlines())
    names = [text] if text in header else next(csv.reader([text], skipinitialspace=True)) or [""]
    return [name.strip() for name in names]


def _is_value(role: str, analysis: Mapping[str, Any], header: Header) -> bool:
    """Whether a role is given as a layout, a time or statuses, in place of a column."""
    if role == "competing":
        return {"id", "grid"} <= analysis.keys() and str(analysis[role]) not in header
    return "grid" not in analysis if role == "end" else role in ROLES and isinstance(analysis[role], dict)


class Columns:
    """The roles of a file's columns, as ``fit`` or ``widen`` takes them."""

    def __init__(
        self, analysis: Mapping[str, Any], added: Mapping[str, Any], for_learners: Sequence[str], header: Header
    ) -> None:
        self.header = header
        self.positions: dict[str, int] = {}
        self.roles: dict[str, Any] = {}
        self._spelling: dict[int, str] = {}
        self._by_kind: dict[str, list[str]] = {kind: [] for kind in COLUMN_KINDS}
        self._read: dict[str, list[str]] = {}  # a pattern's matches depend on what was taken before it
        for role in (role for role in (*STEP_ROLES, *SINGLE_ROLES) if role in analysis):
            if _is_value(role, analysis, header):
                self.roles[role] = analysis[role]
                continue
            names = [self.use(name) if name else None for name in names_in(analysis[role], header)]
            if len(names) != 1 and (role in SINGLE_ROLES or "time" in analysis):
                raise OptionError(f"`{role}` takes one column here, not {len(names)}.")
            self.roles[role] = names[0] if len(names) == 1 else names
            kind = "group" if role in GROUP_ROLES else "time" if role in TIME_ROLES else "column"
            self._by_kind[kind] += filter(None, names)
        # Such a column, of known propensities say, keeps the learner's spelling and is no match for a pattern.
        for name in for_learners:
            self.positions[name] = self.positions[self.use(name)]

        self._excluded = {at for name in self._entries(analysis.get("exclude", ())) for at in header.match(name)}
        for written, options in [*components_in(analysis), *components_in({"estimands": added})]:
            for key, option in options.items():
                if key in written and option.names_columns:
                    self.read(key, written[key], option)
        if "negative_controls" in analysis:
            labels = analysis["outcomes"] if isinstance(analysis.get("outcomes"), dict) else ()
            self.roles["negative_controls"] = [
                name
                for entry in self._entries(analysis["negative_controls"])
                for name in ([entry] if entry in labels else self._matching(entry, excluded=set()))
            ]
        for key in (key for key in ROLES.values() if key in analysis):
            self.roles[key] = self._several(analysis[key], analysis["covariates"])
        if "time_varying" in analysis:
            steps = analysis["time_varying"]
            steps = [steps] if "time" in analysis or not isinstance(steps, list | tuple) else steps
            by_step = [self._covariates(step) for step in steps]
            self.roles["time_varying"] = by_step[0] if "time" in analysis else by_step
        self.roles["covariates"] = self._covariates(analysis["covariates"])

    @property
    def group_labels(self) -> list[str]:
        """Columns that only tell groups apart, so that whatever they hold is a label."""
        return [name for name in self._by_kind["group"] if name not in self.roles["covariates"]]

    @property
    def times(self) -> list[str]:
        """Columns that say when something happened in follow-up."""
        return self._by_kind["time"]

    def read(self, key: str, given: Any, option: Option) -> Any:
        """The column or columns that a component's option names."""
        assert option.refers is not None
        if option.refers.to == "time" and ISO_DATE.fullmatch(str(given)) and str(given) not in self.header:
            return str(given)
        if (asked := repr(given)) not in self._read:
            self._read[asked] = self._matching(given, excluded=set())
        names = self._read[asked]
        self._by_kind[option.refers.to] += names
        if not option.is_list and len(names) != 1:
            raise OptionError(f"`{key}` takes one column here, not {len(names)}.")
        return names if option.is_list else names[0]

    def use(self, name: str) -> str:
        """Read this column. Its first spelling stands, so that one column in two roles is noticed."""
        position = self.header.find(name)
        name = self._spelling.setdefault(position, name)
        self.positions[name] = position
        return name

    def _entries(self, given: Any) -> list[str]:
        return [name for name in names_in(given, self.header) if name]

    def _several(self, given: Any, covariates: Any) -> Any:
        """Outcomes or treatments: columns, or a table of columns and layouts by label."""
        if not isinstance(given, dict):
            # A covariate that is named in full is no match for a pattern of outcomes.
            named = {self.header.find(name) for name in self._entries(covariates) if name in self.header}
            return self._matching(given, excluded=set(), passed_over=named)
        return {label: self._one_of_several(own) for label, own in given.items()}

    def _one_of_several(self, given: Any) -> Any:
        if isinstance(given, list):  # a column for each step
            return [self.use(str(name)) for name in given]
        return given if isinstance(given, dict) else self.use(str(given))

    def _covariates(self, given: Any) -> list[str]:
        return self._matching(given, self._excluded)

    def _matching(self, given: Any, excluded: set[int], passed_over: Iterable[int] = ()) -> list[str]:
        """A pattern passes over the columns that already have a role, and those under ``exclude``."""
        taken = {*self._excluded, *self._spelling, *passed_over}
        names = []
        for entry in self._entries(given):
            skipped = taken if self.header.is_pattern(entry) else excluded
            names += [self.use(name) for name in self.header.expand(entry) if self.header.find(name) not in skipped]
        return list(dict.fromkeys(names))
