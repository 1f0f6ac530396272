"""Turns one column of a file into numbers, dates or levels, or says why that would be a guess."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tmlekit._base.arrays import Floats, Indices
from tmlekit._base.errors import DataError, listing
from tmlekit.files.cells import ALWAYS_MISSING, MISSING_NUMBER, Cells, Doubt
from tmlekit.files.dates import are_dates, in_format, read_dates
from tmlekit.files.dtypes import as_text, plain_column
from tmlekit.files.levels import YES_NO, level_key, merge_spellings
from tmlekit.files.names import trimmed
from tmlekit.files.numbers import NUMBER, fits
from tmlekit.files.serials import Serial
from tmlekit.files.text import EXACT_WHOLE_NUMBERS, FEW_LEVELS, read_values
from tmlekit.files.zones import are_in_utc, zone_of

Kind = Literal["categorical", "numeric", "verbatim", "dates"]
EVERY_ROW = slice(None)


@dataclass(frozen=True)
class ColumnReader:
    """One column's options. ``rows`` are its rows' numbers in the file."""

    name: str
    rows: Indices
    kind: Kind | None
    missing: tuple[str, ...]
    decimal: str | None
    date_format: str | None
    can_skip_rows: bool
    serial: Serial | None = None  # if the column's numbers are dates

    def read(self, column: Any, value_labels: Mapping[Any, str]) -> Any:
        """From Arrow strings, where the format has no types, or else from a Series of any dtype."""
        if self.serial is not None and self.kind != "numeric":
            counts = replace(self, kind=None, serial=None).read(column, {})
            is_counts = isinstance(counts, np.ndarray) and counts.dtype.kind in "iuf"
            column = pd.Series(self.serial.read(counts.astype(float))) if is_counts else column
        may_be_dates = self.kind in (None, "dates")
        if may_be_dates and self.date_format and (dates := self._in_given_format(column, self.date_format)) is not None:
            return dates
        found = self._read(column, value_labels)
        if self.kind == "dates" and found.dtype.kind != "M":
            raise DataError(
                f"Column {self.name!r} is to be read as dates, but does not hold any in a form that is known. Give "
                "their form with `date_format`: in the codes of strftime, or as excel, sas or stata."
            )
        return found

    def _in_given_format(self, column: Any, date_format: str) -> Any:
        """Dates that only their format shows to be dates, such as 20150131. None for any other column."""
        if isinstance(column, pd.Series):
            content, values = plain_column(column)
            if content not in ("numbers", "labels", "categories"):
                return None
            column = as_text(pd.Series(values))
        column = pc.replace_substring_regex(column, r"^\s*(-?\d+)[.,]0+\s*$", r"\1")  # whole numbers beside a gap
        cells = self._without_named(Cells.of(column))
        cells = cells.without(fits(cells.texts, MISSING_NUMBER))
        first = cells.texts[:100]
        if len(first) == 0 or are_dates(first, are_many=False) or np.isnat(in_format(first, date_format)).mean() > 0.5:
            return None
        dates = in_format(cells.texts, date_format)
        if np.isnat(dates).any():
            what = f"holds dates, but some are impossible or unlike {date_format!r}:"
            raise self._refusal(cells, Doubt(np.isnat(dates), what, "Correct these", "name them under `missing`"))
        return cells.spread(dates)

    def _read(self, column: Any, value_labels: Mapping[Any, str]) -> Any:
        if self.kind == "dates":
            return replace(self, kind=None)._read(column, {})
        if not isinstance(column, pd.Series):
            return self._from_text(column)
        content, values = plain_column(column)
        if content == "numbers":
            # Stata and SAS also label their missing values, which are letters.
            labels = {code: label for code, label in value_labels.items() if not isinstance(code, str)}
            return self._from_numbers(values, labels)
        if content == "labels":
            return self._from_labels(values, value_labels)
        if content == "categories":
            return self._from_categories(values)
        if content == "dates":
            values = np.where(np.isin(values, self._missing_dates()), np.datetime64("NaT"), values)
        if self.kind in ("categorical", "verbatim"):
            return pd.Categorical(values)
        return _in_zone(values, zone_of(column)) if content == "dates" else pd.Series(values).array

    def _from_labels(self, column: "pd.Series[Any]", value_labels: Mapping[Any, str]) -> Any:
        try:
            encoded = as_text(column).fill_null("").dictionary_encode()
        except pa.ArrowInvalid:
            raise DataError(f"Column {self.name!r} holds bytes that are not UTF-8 text. Save it as text.") from None
        texts = encoded.dictionary
        if value_labels and self.kind != "numeric":
            texts = pa.array(
                ["" if text in self.missing else value_labels.get(text, text) for text in texts.to_pylist()]
            )
        # A few digits stored as text are codes; many are numbers that were stored carelessly.
        is_digits = fits(texts, r"\s*\d+\s*")
        is_coded = is_digits.sum() <= FEW_LEVELS and (is_digits | fits(texts, r"\s*(?:NA|\.)?\s*")).all()
        reader = replace(self, kind="categorical") if is_coded and self.kind is None else self
        return reader._from_text(texts, np.asarray(encoded.indices))

    def _from_text(self, column: Any, places: Indices | slice = EVERY_ROW) -> Any:
        """``places`` says where in the column each row's text is."""
        if self.kind in (None, "numeric") and (plain := self._plain_numbers(column)) is not None:
            return self._from_numbers(plain[places], {})
        cells = Cells.of(column, [""] if self.kind == "verbatim" else ALWAYS_MISSING)
        cells = self._without_named(Cells(cells.texts, cells.codes[places]))
        if self.kind == "verbatim":
            return cells.as_levels(cells.texts.to_pylist())
        if self.kind == "categorical":
            return self._levels(cells)
        present = cells.without(fits(cells.texts, MISSING_NUMBER))
        if _are_yes_and_no(present.texts):
            return self._levels(present)
        try:
            values = read_values(
                present.texts, decimal=self.decimal, date_format=self.date_format, numeric=self.kind == "numeric"
            )
        except Doubt as doubt:
            raise self._refusal(present, doubt) from None
        if values is None:
            return self._levels(present if fits(present.texts, "[0-9]+").all() else cells)
        if values.dtype.kind == "M":
            return _in_zone(present.spread(values), "UTC" if are_in_utc(present.texts) else None)
        return self._from_numbers(present.spread(values), {})

    def _without_named(self, cells: Cells) -> Cells:
        if not self.missing:
            return cells
        return cells.without(np.asarray(pc.is_in(pc.utf8_lower(cells.texts), pc.utf8_lower(pa.array(self.missing)))))

    def _plain_numbers(self, column: Any) -> Floats | None:
        """The quick way, for a column that holds nothing but numbers without thousands separators, and gaps."""
        if self.decimal != "?":
            with suppress(pa.ArrowInvalid):
                _as_floats(column[:100], self.decimal)  # a cast that fails is slow, so fail on a few
                values = _as_floats(column, self.decimal)
                return None if (np.abs(values) >= EXACT_WHOLE_NUMBERS).any() else values
        return None

    def _from_numbers(self, values: Any, value_labels: Mapping[Any, str]) -> Any:
        codes = [float(code) for code in pd.to_numeric(pd.Series(self.missing), errors="coerce").dropna()]
        named = {level_key(code) for code in self.missing}
        codes += [code for code, label in value_labels.items() if level_key(label) in named]
        # Stata's single precision holds 99.9 as another number than Python does.
        if codes and (is_missing := np.isin(values, [*codes, *np.array(codes, np.float32)])).any():
            values = np.where(is_missing, np.nan, values)
        if self.kind != "numeric" and (value_labels or self.kind is not None):
            return self._coded_levels(values, value_labels)
        is_whole = values.dtype.kind == "f" and _are_whole(values[:100]) and _are_whole(values)
        return values.astype(np.int64) if is_whole else values

    def _coded_levels(self, values: Any, value_labels: Mapping[Any, str]) -> Any:
        positions, found = pd.factorize(values, sort=True)
        if len(found) == 1 and found[0] in (0, 1) and {0, 1} <= value_labels.keys():
            # A visit at which nobody has the event still needs to say which label is the 1.
            positions, found = np.where(positions < 0, -1, int(found[0])), np.arange(2)
        codes = [int(code) if float(code).is_integer() else code for code in found.tolist()]
        labelled = {code: trimmed(value_labels[code]) for code in codes if value_labels.get(code, "").strip()}
        if self.kind is None and not labelled:
            return self._from_numbers(values, {})
        if self.kind is None and len(labelled) < len(codes):
            shown = ", ".join(f"{code} = {label!r}" for code, label in list(labelled.items())[:5])
            raise DataError(
                f"Column {self.name!r} has value labels for only some of its values ({shown}). If those stand for no "
                "answer, name them under `missing`. Otherwise list the column under `numeric` or `categorical`."
            )
        labels: list[Any] = [labelled.get(code, str(code)) for code in codes] if labelled else codes
        if len(set(labels)) < len(labels):
            labels = [f"{label} ({code})" for label, code in zip(labels, codes, strict=True)]
        # As with bare numbers, 0 against 1 says which is the reference or the event, and 1 against 2 does not.
        return pd.Categorical.from_codes(positions, pd.Index(labels), ordered=codes == [0, 1])

    def _from_categories(self, column: "pd.Series[Any]") -> Any:
        if self.kind == "numeric" or not column.cat.ordered:
            kind = self.kind or "categorical"
            return replace(self, kind=kind).read(pd.Series(np.asarray(column)), {})
        named = {level_key(code) for code in self.missing}
        return column.cat.remove_categories([c for c in column.cat.categories if level_key(str(c)) in named]).array

    def _levels(self, cells: Cells) -> Any:
        labels = [trimmed(text) for text in cells.texts.to_pylist()]
        counts = np.bincount(cells.codes + 1)[1:].tolist()
        if self.kind is None or not all(label.isascii() and label.isdigit() for label in labels):
            labels = merge_spellings(self.name, labels, counts)
        return cells.as_levels(labels)

    def _missing_dates(self) -> Any:
        """Those of the missing codes that are dates, such as 9999-12-31."""
        dates = []
        for code in self.missing:
            with suppress(Doubt):
                dates.extend(read_dates(pa.array([code]), self.date_format))
        return np.array(dates, "datetime64[us]")

    def _refusal(self, cells: Cells, doubt: Doubt) -> DataError:
        rows = self.rows[cells.rows_with(doubt.odd)]
        remedy = doubt.mend if doubt.option is None else f"{doubt.mend}, or {doubt.option}"
        message = (
            f"Column {self.name!r} {doubt.what} {cells.examples(doubt.odd)} ({'row' if len(rows) == 1 else 'rows'} "
            f"{listing(rows[:6].tolist())}). {remedy}. If the values are levels, list the column under `categorical`."
        )
        if self.can_skip_rows and rows.tolist() == [self.rows[0]]:
            message += f" If that row is not data, leave it out with `skip_rows={rows[0]}`."
        return DataError(message)


def _in_zone(moments: Any, zone: str | None) -> Any:
    """Local times lose their zone. UTC is kept, so that it is never subtracted from a local time unnoticed."""
    dates = pd.Series(moments)
    return (dates.dt.tz_localize("UTC") if zone == "UTC" else dates).array


def _as_floats(column: Any, decimal: str | None) -> Floats:
    is_missing = pc.is_in(column, pa.array(ALWAYS_MISSING))
    texts = pc.if_else(is_missing, None, column) if pc.any(is_missing).as_py() else column
    if decimal == ",":
        # A point here may part thousands, so it becomes something that the cast refuses.
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "?"), ",", ".")
    return np.asarray(texts.cast(pa.float64()))


def _are_whole(values: Floats) -> bool:
    return bool(((values == values.round()) & (abs(values) < EXACT_WHOLE_NUMBERS)).all())


def _are_yes_and_no(texts: Any) -> bool:
    if len(texts) > 4 * FEW_LEVELS or fits(texts, NUMBER.pattern).all():
        return False
    return all(level_key(text) in YES_NO for text in texts.to_pylist())
