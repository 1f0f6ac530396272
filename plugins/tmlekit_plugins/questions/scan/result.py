"""What a scan gives back."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import tmlekit as tk

from .question import FALSE_DISCOVERY_RATE, Question, q_values
from .report import ASSUMPTIONS, CONTRASTS, REFITS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMAT_KEY, FORMAT_VERSION = b"tmlekit_scan", 1
NAMES = ["outcome", "treatment"]
SHOWN = [*NAMES, "estimate", "ci_lower", "ci_upper", "p_value", "q_value", "refitted"]
IN_SUMMARY, IN_REPORT = 10, 100
MOST_POINTS = 2_000  # of a plot's series: all of the leading half of them, and an even sample of the rest
SMALLEST_P_VALUE = 1e-300


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """The effect of each treatment on each outcome. ``TMLE.scan`` makes one."""

    rows: pd.DataFrame
    """A row for each pair. Read them through ``to_frame``."""
    estimand: str
    """The contrast: ate, rr or or."""
    confidence_level: float
    """The coverage that each interval aims at."""
    methods: str
    """How the numbers were found, in a paragraph."""
    warnings: tuple[str, ...] = ()
    """What was found amiss, in words that quote no cell of the table."""
    question: Question | None = field(default=None)
    """The estimator and the data, for ``fit``. A saved scan has none."""

    def to_frame(self) -> pd.DataFrame:
        """A row for each pair, outcome by outcome in the order given.

        Returns
        -------
        pandas.DataFrame
            The ``estimate`` with its ``std_error`` (of the logarithm, for a ratio) and interval; the ``p_value`` and
            ``q_value``; the ``effective_size`` of the arm in which that is less; whether it was ``refitted`` in full;
            and the ``reason`` if it has no p-value.
        """
        frame = self.rows.copy()
        frame.insert(list(frame.columns).index("p_value") + 1, "q_value", q_values(frame["p_value"]))
        return frame

    def discoveries(self, rate: float = FALSE_DISCOVERY_RATE) -> pd.DataFrame:
        """The rows whose q-value is at most ``rate``, with the smallest p-value first.

        Parameters
        ----------
        rate
            The false discovery rate.
        """
        frame = self.to_frame()
        return frame[frame["q_value"] <= rate].sort_values("p_value", kind="stable")

    def fit(self, outcome: tk.Name | None = None, treatment: tk.Name | None = None) -> tk.Result:
        """Fit one pair in full, as ``TMLE.fit`` would, with its own models, diagnostics and report.

        Parameters
        ----------
        outcome, treatment
            The pair. Either may be left out if the scan has only one.
        """
        if self.question is None:
            raise tk.DataError("A saved scan does not hold the data. Use `estimator.fit` for this pair.")
        pair = []
        for name, columns in ((outcome, self.question.outcomes), (treatment, self.question.treatments)):
            if name is None and len(columns) > 1:
                raise tk.OptionError(f"The scan has {len(columns):,} {columns.role}s. Say which, by `{columns.role}=`.")
            if name is not None and name not in columns.names:
                hint = tk.did_you_mean(name, columns.names)
                raise tk.UnknownLabelError(f"The scan has no {columns.role} {name!r}. {hint}")
            pair.append(columns.names[0] if name is None else name)
        return self.question.fit(pair[0], pair[1], warn=True)

    def plot_volcano(self, ax: Axes | None = None) -> Axes:
        """Each estimate against its p-value, with the discoveries marked.

        Parameters
        ----------
        ax
            Where to draw; by default on a new figure.
        """
        frame = self._tested()
        is_found = frame["q_value"] <= FALSE_DISCOVERY_RATE
        parts = {"Others": _thinned(frame[~is_found]), f"q ≤ {FALSE_DISCOVERY_RATE:g}": _thinned(frame[is_found])}
        series = [tk.Series(list(part["estimate"]), list(part["height"]), name=name) for name, part in parts.items()]
        label = CONTRASTS[self.estimand].capitalize()
        ax = _as_dots(tk.draw(tk.SectionFigure("intervals", series, "", label, "-log10 p"), ax))
        if self.estimand != "ate":
            ax.set_xscale("log")
        return ax

    def plot_quantiles(self, ax: Axes | None = None) -> Axes:
        """The p-values against those expected without any effect. A rise along the whole line suggests confounding.

        Parameters
        ----------
        ax
            Where to draw; by default on a new figure.
        """
        frame = self._tested()
        frame = _thinned(frame.assign(expected=-np.log10((np.arange(len(frame)) + 0.5) / max(len(frame), 1))))
        series = [tk.Series(list(frame["expected"]), list(frame["height"]))]
        figure = tk.SectionFigure("intervals", series, "", "Expected -log10 p", "-log10 p", reference="diagonal")
        return _as_dots(tk.draw(figure, ax))

    def summary(self) -> str:
        """The number of discoveries, the leading rows, the reasons for rows without a p-value, and the assumptions."""
        leading, reasons = self._tested()[SHOWN][:IN_SUMMARY], self._reasons()
        parts = [self._headline()]
        if len(leading):
            parts.append(leading.to_string(index=False, float_format="{:.4g}".format))
        parts += [f"Without a p-value ({count:,}): {reason}" for reason, count in reasons.itertuples(index=False)]
        return "\n\n".join([*parts, *(f"Warning: {text}" for text in self.warnings), ASSUMPTIONS])

    def __repr__(self) -> str:
        return self.summary()

    def report(self, path: str | os.PathLike[str] | None = None) -> str:
        """A page of HTML that needs no other file, and holds no cell of the table.

        Parameters
        ----------
        path
            Where to write it, if anywhere.
        """
        figures = tk.html_row(
            tk.html_figure(self.plot_volcano, "Each estimate against its p-value."),
            tk.html_figure(self.plot_quantiles, "The p-values against those expected without any effect."),
        )
        caption = f"The smallest p-values, with {100 * self.confidence_level:g}% intervals. {REFITS}"
        blocks = [
            tk.html_paragraph(self._headline(), "lead"),
            *(tk.html_paragraph(text, "warning") for text in self.warnings),
            figures,
            tk.html_section("Leading rows", tk.html_table(self._tested()[SHOWN][:IN_REPORT], caption)),
        ]
        if len(reasons := self._reasons()):
            blocks.append(tk.html_section("Rows without a p-value", tk.html_table(reasons)))
        blocks.append(tk.html_section("Methods", tk.html_paragraph(self.methods), tk.html_paragraph(ASSUMPTIONS)))
        page = tk.html_page("A scan of effects", *blocks)
        if path is not None:
            with tk.replacing(path) as file:
                file.write(page.encode())
        return page

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rows as a Parquet file, which ``tk.Scan.load`` and pandas both read.

        Parameters
        ----------
        path
            The file.
        """
        frame = self.to_frame()
        mixed = {name: str for name in NAMES if pd.api.types.infer_dtype(frame[name]) not in ("string", "integer")}
        table = pa.Table.from_pandas(frame.astype(mixed), preserve_index=False)
        facts = {name: getattr(self, name) for name in ("estimand", "confidence_level", "methods", "warnings")}
        metadata = {FORMAT_KEY: json.dumps({"version": FORMAT_VERSION, **facts})}
        with tk.replacing(path) as file:
            pq.write_table(table.replace_schema_metadata(metadata), file, write_page_checksum=True)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Scan:
        """Open a saved scan.

        Parameters
        ----------
        path
            A file that ``save`` wrote.
        """
        try:
            table = pq.read_table(Path(path).expanduser(), page_checksum_verification=True)
            facts: dict[str, Any] = json.loads((table.schema.metadata or {})[FORMAT_KEY])
        except (OSError, pa.ArrowException, KeyError, ValueError) as error:
            raise tk.FileError(f"{path} cannot be read as a saved scan ({error!r}).") from error
        if (version := facts.pop("version")) > FORMAT_VERSION:
            raise tk.FileError(
                f"{path} has format {version}, but this tmlekit reads up to {FORMAT_VERSION}. Upgrade it."
            )
        facts["warnings"] = tuple(facts["warnings"])
        return Scan(table.to_pandas().drop(columns="q_value"), **facts)

    def _tested(self) -> pd.DataFrame:
        """The rows with a p-value, smallest first, and their height in a plot."""
        frame = self.to_frame().dropna(subset="p_value").sort_values("p_value", kind="stable")
        return frame.assign(height=-np.log10(frame["p_value"].clip(SMALLEST_P_VALUE)))

    def _reasons(self) -> pd.DataFrame:
        return self.rows["reason"][self.rows["reason"] != ""].value_counts().reset_index(name="pairs")

    def _headline(self) -> str:
        return (
            f"Of {self.rows['p_value'].count():,} pairs of a treatment and an outcome that could be tested, "
            f"{len(self.discoveries()):,} show an effect at a false discovery rate of {FALSE_DISCOVERY_RATE:.0%}. "
            f"Each estimate is the {CONTRASTS[self.estimand]}."
        )


def _thinned(frame: pd.DataFrame) -> pd.DataFrame:
    half = MOST_POINTS // 2
    return pd.concat([frame[:half], frame[half :: max(1, len(frame) // half)]])


def _as_dots(ax: Axes) -> Axes:
    for line in ax.get_lines():
        line.set_markersize(2.5)
    return ax
