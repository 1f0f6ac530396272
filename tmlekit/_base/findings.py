"""What an analysis has to tell its reader, as plain data."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from tmlekit._base.disclosure import Private
from tmlekit._base.errors import OptionError, PositivityWarning, TmlekitWarning, did_you_mean

Severity = Literal["note", "warning"]

POSITIVITY = "positivity"
HEAVY_ROWS = "heavy rows"
WITHHELD = "Its text may quote the table, so it is shown only with `include_rows`."


@dataclass(frozen=True)
class Finding:
    """One thing that a reader of a result must be told, in a text to share and one for the analyst.

    Examples
    --------
    >>> import tmlekit as tk
    >>> finding = tk.Finding.of("wild cell", "Column 'age' holds ", tk.Private("999", "a wild value"), ".")
    >>> finding.text, finding.detail
    ("Column 'age' holds a wild value.", "Column 'age' holds 999.")
    """

    topic: str
    """What it is about, in a word or two. "positivity" raises a ``PositivityWarning``, and marks overlap as poor."""
    text: str
    """What reports and JSON say. It holds no cell of the table, no row's position and no count of a few people."""
    detail: str | None = None
    """What the analyst is told in its place, if that is more."""
    severity: Severity = "warning"
    """A warning is raised by ``fit``, and stands out. A note is only shown."""

    def __post_init__(self) -> None:
        if self.severity not in get_args(Severity):
            raise OptionError(f"{self.severity!r} is no severity. {did_you_mean(self.severity, get_args(Severity))}")

    @classmethod
    def of(cls, topic: str, *parts: str | Private, severity: Severity = "warning") -> Finding:
        """Write both texts at once.

        Parameters
        ----------
        topic, severity
            As in the class.
        *parts
            They are joined. Each ``tk.Private`` reads differently in the two texts.
        """
        text, detail = ("".join(shown(part, include_rows) for part in parts) for include_rows in (False, True))
        if parts and isinstance(parts[0], Private):
            text = text[:1].upper() + text[1:]
        return cls(topic, text, None if detail == text else detail, severity)

    @classmethod
    def of_warning(cls, warning: Warning | str) -> Finding:
        """The finding behind a warning that was caught. Any other warning's text is kept for the analyst.

        Parameters
        ----------
        warning
            As ``warnings.catch_warnings`` records it.
        """
        if isinstance(finding := getattr(warning, "finding", None), Finding):
            return finding
        kind = type(warning).__name__ if isinstance(warning, Warning) else "warning"
        return cls("other", f"A {kind} was raised. {WITHHELD}", str(warning))

    def shown(self, include_rows: bool) -> str:
        """The text for one reader.

        Parameters
        ----------
        include_rows
            Whether the reader may see cells and small counts, as the analyst does.
        """
        return self.detail if include_rows and self.detail is not None else self.text

    def warning(self) -> TmlekitWarning:
        """What to raise: the analyst's text, with the finding as its attribute ``finding``."""
        warning = (PositivityWarning if self.topic == POSITIVITY else TmlekitWarning)(self.shown(include_rows=True))
        warning.finding = self
        return warning


def shown(words: str | Private | Finding, include_rows: bool) -> str:
    """Plain text is for everybody."""
    return words if isinstance(words, str) else words.shown(include_rows)


def texts(findings: Iterable[Finding], severity: Severity, include_rows: bool) -> tuple[str, ...]:
    """The texts of one severity, each once."""
    return tuple(dict.fromkeys(each.shown(include_rows) for each in findings if each.severity == severity))


def warnings_of(findings: Iterable[Finding]) -> tuple[TmlekitWarning, ...]:
    return tuple(finding.warning() for finding in findings if finding.severity == "warning")
