"""A part of the summary and the report, as plain data. A saved result holds it, and the views only lay it out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from tmlekit._base.disclosure import withheld_lines
from tmlekit._base.errors import OptionError, did_you_mean
from tmlekit._base.findings import Finding
from tmlekit._base.units import Unit

Cell = str | int | float | None
Concern = Literal["overlap", "balance", "confounding"]
Form = Literal["intervals", "curves", "bars", "stacked"]


@dataclass(frozen=True)
class SectionTable:
    """A table in a ``tk.Section``. ``of`` makes one from a frame."""

    columns: Sequence[str]
    """The headings. The report spells out names such as ``ci_lower``."""
    rows: Sequence[Sequence[Cell]]
    """Text, numbers, and None for a blank."""
    caption: str = ""
    """The text above it."""
    shares: Sequence[str] = ()
    """The columns that are shown in percent."""
    counts: Sequence[str] = ()
    """The columns that count people. What is shared leaves out the lines of a few, and any that would reveal them."""
    unit_of: str | Unit | None = None
    """An estimand, a column that names each line's, or a ``tk.Unit``. The columns ``in_unit`` are shown in its unit."""
    in_unit: Sequence[str] = ("estimate", "std_error", "ci_lower", "ci_upper")
    """See ``unit_of``."""
    is_private: bool = False
    """Whether it shows cells or single rows, and so is shared only with ``include_rows``."""
    is_folded: bool = False
    """Whether the report shows only its caption until that is clicked. The summary then leaves it out."""

    def __post_init__(self) -> None:
        _keep(self, columns=map(str, self.columns), rows=map(_cells, self.rows))
        _keep(self, shares=self.shares, counts=self.counts, in_unit=self.in_unit)
        if any(len(row) != len(self.columns) for row in self.rows) or len(set(self.columns)) < len(self.columns):
            raise OptionError(f"The table {self.caption!r} needs distinct headings, and a cell under each in each row.")
        for name in {*self.shares, *self.counts} - set(self.columns):
            raise OptionError(f"The table {self.caption!r} has no column {name!r}. {did_you_mean(name, self.columns)}")

    @classmethod
    def of(cls, frame: pd.DataFrame, caption: str = "", **options: Any) -> SectionTable:
        """A frame's values, with its index if that is named.

        Parameters
        ----------
        frame
            Any table.
        caption, **options
            The other fields.
        """
        frame = frame.reset_index() if any(name is not None for name in frame.index.names) else frame
        return cls(list(frame.columns), list(frame.itertuples(index=False, name=None)), caption, **options)

    def to_frame(self, include_rows: bool = True) -> pd.DataFrame:
        """The lines that one reader may see.

        Parameters
        ----------
        include_rows
            Whether the reader may see cells and small counts.
        """
        frame = pd.DataFrame([list(row) for row in self.rows], columns=list(self.columns))
        if include_rows:
            return frame
        return frame[:0] if self.is_private else frame[~withheld_lines(frame[list(self.counts)].fillna(0))]


@dataclass(frozen=True)
class Series:
    """One set of values in a ``tk.SectionFigure``."""

    at: Sequence[Cell]
    """Where each lies: a number, or the name of its row."""
    values: Sequence[Cell]
    """The estimates. None or NaN leaves a blank."""
    lower: Sequence[Cell] | None = None
    """The lower ends of their intervals, or of the band."""
    upper: Sequence[Cell] | None = None
    """The upper ends."""
    name: str = ""
    """What the legend calls it."""

    def __post_init__(self) -> None:
        given = {name: getattr(self, name) for name in ("at", "values", "lower", "upper")}
        _keep(self, **{name: _cells(values) for name, values in given.items() if values is not None})
        ends = [end for end in (self.lower, self.upper) if end is not None]
        if len(ends) == 1 or any(len(values) != len(self.at) for values in (self.values, *ends)):
            raise OptionError(f"The series {self.name!r} needs one value, and both ends or neither, for each of `at`.")

    @classmethod
    def of(cls, frame: pd.DataFrame, name: str = "") -> Series:
        """A frame's ``estimate``, ``ci_lower`` and ``ci_upper``, at its index.

        Parameters
        ----------
        frame
            Such as ``result.curve`` gives.
        name
            What the legend calls it.
        """
        return cls(list(frame.index), list(frame["estimate"]), list(frame["ci_lower"]), list(frame["ci_upper"]), name)


@dataclass(frozen=True)
class SectionFigure:
    """What a figure in a ``tk.Section`` shows. The report draws it."""

    form: Form
    """Estimates with "intervals", "curves" with bands, "bars", or "stacked" bars. Values at names get a row each."""
    series: Sequence[Series]
    """Each has its own colour and marker."""
    caption: str
    """The text below it."""
    at_label: str = ""
    """What the axis of ``at`` is called."""
    value_label: str = "Estimate"
    """What the axis of the values is called."""
    unit_of: str | Unit | None = None
    """An estimand, in whose unit the values are shown, or a ``tk.Unit``."""
    reference: float | Literal["diagonal"] | None = None
    """A dashed line at this value, such as that of no effect. On the diagonal, ``at`` has the values' unit too."""
    log_scale: bool = False
    """Whether the axis of the values is logarithmic."""
    is_private: bool = False
    """Whether it shows cells or single rows, and so is shared only with ``include_rows``."""

    def __post_init__(self) -> None:
        _keep(self, series=self.series)
        if self.form not in get_args(Form):
            raise OptionError(f"A figure has no form {self.form!r}. {did_you_mean(self.form, get_args(Form))}")
        if self.has_rows and (self.form == "curves" or self.reference == "diagonal"):
            raise OptionError(f"The figure {self.caption!r} needs numbers in `at`, for a curve or a diagonal.")

    @property
    def has_rows(self) -> bool:
        """Whether its values lie in named rows, and not along an axis of numbers."""
        return self.form in ("bars", "stacked") or any(
            isinstance(at, str) for series in self.series for at in series.at
        )


Block = str | Finding | SectionTable | SectionFigure


@dataclass(frozen=True)
class Section:
    """What one question adds to the summary and the report.

    Wherever it takes text, a ``tk.Finding`` gives the analyst another text than the one that is shared.

    Examples
    --------
    >>> import tmlekit as tk
    >>> table = tk.SectionTable(["group", "rows"], [["young", 3], ["middle", 40], ["old", 57]], counts=["rows"])
    >>> section = tk.Section("Ages", ["Most are old.", table], headline=["The effect grows with age."])
    >>> section.blocks[1].to_frame(include_rows=False)["group"].tolist()
    ['old']
    """

    title: str
    """Its heading."""
    blocks: Sequence[Block] = ()
    """Paragraphs, tables and figures, in order. The summary leaves out the figures. Without any, it has no heading."""
    headline: Sequence[str | Finding] = ()
    """Sentences that say what was found. They open the report."""
    speaks_for: Sequence[str] = ()
    """The estimands, or families of them, that the headline covers, and that so get no sentence of their own."""
    methods: Sequence[str | Finding] = ()
    """Sentences for the report's methods paragraph."""
    assumptions: Sequence[str] = ()
    """What a causal reading needs, where that is not the usual. They replace the report's opening note on it."""
    omits: Sequence[Concern] = ()
    """Those of "overlap", "balance" and "confounding" that the design puts beyond doubt. The report leaves them out."""

    def __post_init__(self) -> None:
        for name in ("blocks", "headline", "speaks_for", "methods", "assumptions", "omits"):
            if isinstance(getattr(self, name), str):
                raise OptionError(f"In the section {self.title!r}, `{name}` is one text. Give a list.")
        _keep(self, blocks=self.blocks, headline=self.headline, speaks_for=self.speaks_for, methods=self.methods)
        _keep(self, assumptions=self.assumptions, omits=self.omits)
        for name in set(self.omits) - set(get_args(Concern)):
            raise OptionError(f"A section cannot omit {name!r}. {did_you_mean(name, get_args(Concern))}")
        for block in self.blocks:
            if not isinstance(block, Block):
                raise OptionError(
                    f"The section {self.title!r} holds a {type(block).__name__}. "
                    "Give text, a tk.Finding, a tk.SectionTable or a tk.SectionFigure."
                )


def omitted(sections: Sequence[Section]) -> set[Concern]:
    """The concerns that any of these sections puts beyond doubt."""
    return {concern for section in sections for concern in section.omits}


def _keep(frozen: object, **sequences: Any) -> None:
    """As tuples, so that what is saved and opened again is equal to what was made."""
    for name, values in sequences.items():
        object.__setattr__(frozen, name, tuple(values))


def _cells(values: Any) -> tuple[Cell, ...]:
    plain = (value.item() if isinstance(value, np.number | np.bool_) else value for value in values)
    return tuple(None if pd.isna(v) is True else v if isinstance(v, str | int | float) else str(v) for v in plain)
