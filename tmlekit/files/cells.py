"""Turns one column of a file into numbers, dates or levels, or says why that would be a guess."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tmlekit._base.arrays import Floats, Indices, Mask
from tmlekit._base.errors import DataError, listing
from tmlekit.files.levels import YES_NO, level_key, merge_spellings
from tmlekit.files.names import trimmed
from tmlekit.files.numbers import NOTATIONS, NUMBER, fits, parse

Kind = Literal["categorical", "numeric", "verbatim"]

ALWAYS_MISSING = ("", "NA", ".", "#N/A", "NaN", "<NA>")
# Among levels these can mean something (a null genotype, Na for sodium); among numbers they cannot.
MISSING_NUMBER = r"(?i:na|n/a|n\.a\.|nan|nat|null|#null!|\\n|\.[a-z_])"
ISO_DATE = r"\d{4}-\d\d-\d\d([T ].+)?"
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\pL*"
WORDED_DATE = rf"(?:\d\d?[- ]?{MONTH}[- ]?|{MONTH} \d\d?,? )"  # up to the year
DATE = rf"(?:\d{{1,4}}[-/.]\d\d?[-/.]|{WORDED_DATE})\d{{2,4}}(?:[T :].+)?"
AMOUNT = r"[(<>≤≥~+-]?\p{Sc}? ?[+-]?\d[\d.,: ]*(?:[%°\p{Sc}\pL][\pL/]*\d?)?[)-]?"
FEW_LEVELS = 12
EXACT_WHOLE_NUMBERS = 2**53


@dataclass(frozen=True)
class Cells:
    """A column's distinct texts, and which of them each row holds."""

    texts: Any  # Arrow strings
    codes: Indices  # -1 in gaps

    def without(self, missing: Mask) -> "Cells":
        positions = np.append(np.where(missing, -1, np.cumsum(~missing) - 1), -1)
        return Cells(self.texts.filter(~missing), positions[self.codes]) if missing.any() else self

    def spread(self, values: Floats) -> Floats:
        return np.append(values, np.nan)[self.codes]

    def as_levels(self, labels: Sequence[Any]) -> Any:
        levels = pd.Categorical(labels)
        return pd.Categorical.from_codes(np.concatenate([levels.codes, [-1]])[self.codes], dtype=levels.dtype)


@dataclass(frozen=True)
class ColumnReader:
    name: str
    rows: Indices
    kind: Kind | None
    missing: tuple[str, ...]
    decimal: str | None
    date_format: str | None

    def read(self, column: Any, value_labels: Mapping[Any, str] | None) -> Any:
        if not isinstance(column, pd.Series):
            return self._from_text(column)
        if isinstance(column.dtype, pd.CategoricalDtype):
            return self._from_categories(column)
        content = pd.api.types.infer_dtype(column)
        if content == "string":
            labels = value_labels if value_labels and self.kind != "numeric" else {}
            texts = pa.array(column.mask(column.isin(self.missing)).replace(dict(labels)), pa.string())
            # A few digits stored as text are codes; many are numbers that were stored carelessly.
            is_coded = self.kind is None and column.nunique() <= FEW_LEVELS
            is_coded = is_coded and bool(fits(texts.unique().drop_null(), r"\s*(?:\d*|NA|\.)\s*").all())
            return replace(self, kind="categorical" if is_coded else self.kind)._from_text(texts.fill_null(""))
        if content in ("date", "datetime"):
            return pd.to_datetime(column, utc=True).dt.tz_localize(None).array
        if content == "decimal":
            column = column.astype(float)
        if column.dtype.kind not in "iuf":
            return column.array
        return self._from_numbers(column.to_numpy(), value_labels or {})

    def _from_text(self, column: Any) -> Any:
        if self.kind in (None, "numeric") and (plain := self._plain_numbers(column)) is not None:
            return self._from_numbers(plain, {})
        encoded = (column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column).dictionary_encode()
        texts = pc.replace_substring_regex(pc.utf8_trim_whitespace(encoded.dictionary), r'^"([^"]*)"$', r"\1")
        missing = np.asarray(pc.is_in(texts, pa.array([""] if self.kind == "verbatim" else ALWAYS_MISSING)))
        if self.missing:
            missing = missing | np.asarray(pc.is_in(pc.utf8_lower(texts), pc.utf8_lower(pa.array(self.missing))))
        cells = Cells(texts, np.asarray(encoded.indices)).without(missing)
        if self.kind == "verbatim":
            return cells.as_levels(cells.texts.to_pylist())
        present = cells.without(fits(cells.texts, MISSING_NUMBER))
        is_number = fits(present.texts, NUMBER.pattern)
        if self.kind == "categorical":
            return self._levels(cells)
        if is_number.all():
            return self._numbers(present)
        if len(is_number) <= 4 * FEW_LEVELS and all(level_key(text) in YES_NO for text in present.texts.to_pylist()):
            return self._levels(present)
        if self.kind == "numeric" or is_number.sum() >= max(2, len(is_number) / 2):
            raise self._refusal(present, ~is_number, "is numbers, except for", "Correct it, or name it under `missing`")
        if fits(present.texts, DATE).mean() > 0.5:
            return self._dates(present)
        if len(is_number) > FEW_LEVELS and (is_amount := fits(present.texts, AMOUNT)).mean() > 0.5:
            raise self._refusal(present, is_amount & ~is_number, "has signs or units in", "Leave only the numbers")
        return self._levels(cells)

    def _plain_numbers(self, column: Any) -> Floats | None:
        """The quick way, for a column that holds nothing but numbers with decimal points, and gaps."""
        if self.decimal in (".", None):
            with suppress(pa.ArrowInvalid):
                texts = pc.if_else(pc.is_in(column, pa.array(ALWAYS_MISSING)), None, column)
                texts[:100].cast(pa.float64())  # a cast that fails is slow, so fail on a few
                values: Floats = np.asarray(texts.cast(pa.float64()))
                return None if (np.abs(values) >= EXACT_WHOLE_NUMBERS).any() else values
        return None

    def _numbers(self, cells: Cells) -> Any:
        point, comma = (fits(cells.texts, NOTATIONS[mark]) for mark in ".,")
        settle = "Say which is the decimal mark with `decimal`"
        if point.all() and comma.all():
            mark = self.decimal if self.decimal in NOTATIONS else "."
            doubtful = fits(cells.texts, ".*[.,].*" if self.decimal == "?" else ".*,.*")
            if self.decimal not in NOTATIONS and doubtful.any():
                raise self._refusal(cells, doubtful, "could have decimals or thousands in", settle)
        elif point.all():
            mark = "."
        elif comma.all() and self.decimal != ".":
            mark = ","
        elif comma.all():
            raise self._refusal(cells, ~point, "has decimal commas, where points were expected:", settle)
        else:
            odd = ~comma if comma.sum() > point.sum() else ~point
            raise self._refusal(cells, odd, "mixes decimal points and commas:", "Write them all alike")
        values = parse(cells.texts, mark)
        if (np.abs(values) >= EXACT_WHOLE_NUMBERS).any() and fits(cells.texts, "[0-9]+").all():
            return cells.as_levels(cells.texts.to_pylist())  # long ids, which floats would merge
        return self._from_numbers(cells.spread(values), {})

    def _from_numbers(self, values: Any, value_labels: Mapping[Any, str]) -> Any:
        codes = [float(code) for code in pd.to_numeric(pd.Series(self.missing), errors="coerce").dropna()]
        named = {level_key(code) for code in self.missing}
        codes += [code for code, label in value_labels.items() if level_key(label) in named]
        # Stata's single precision holds 99.9 as another number than Python does.
        if (is_missing := np.isin(values, [*codes, *np.array(codes, np.float32)])).any():
            values = np.where(is_missing, np.nan, values)
        if self.kind != "numeric" and (value_labels or self.kind is not None):
            return self._coded_levels(values, value_labels)
        is_whole = values.dtype.kind == "f" and ((values == values.round()) & (abs(values) < EXACT_WHOLE_NUMBERS)).all()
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
            return replace(self, kind=kind).read(pd.Series(np.asarray(column)), None)
        named = {level_key(code) for code in self.missing}
        return column.array.remove_categories([c for c in column.cat.categories if level_key(str(c)) in named])

    def _levels(self, cells: Cells) -> Any:
        labels = [trimmed(text) for text in cells.texts.to_pylist()]
        counts = np.bincount(cells.codes + 1)[1:].tolist()
        if self.kind is None or not all(label.isascii() and label.isdigit() for label in labels):
            labels = merge_spellings(self.name, labels, counts)
        return cells.as_levels(labels)

    def _dates(self, cells: Cells) -> Any:
        if fits(cells.texts, WORDED_DATE + r"\d{4}(?: \d\d?:.+)?").all():
            form = "mixed"
        else:
            form = "ISO8601" if fits(cells.texts, ISO_DATE).all() else self.date_format or "ISO8601"
        dates = pd.to_datetime(cells.texts.to_pylist(), format=form, errors="coerce", utc=True).tz_localize(None)
        if (odd := np.asarray(dates.isna())).any():
            what = f"holds dates, but not in the form {self.date_format or '2024-01-31'}:"
            raise self._refusal(cells, odd, what, "Correct it, or give the form, as in `date_format='%d/%m/%Y'`")
        return dates.array.take(cells.codes, allow_fill=True)

    def _refusal(self, cells: Cells, odd: Mask, what: str, remedy: str) -> DataError:
        rows = self.rows[np.append(odd, False)[cells.codes]]
        texts = [text[:40] for text in cells.texts.filter(odd)[:6].to_pylist()]
        return DataError(
            f"Column {self.name!r} {what} {listing(texts)} (row{'s' * (len(rows) > 1)} {listing(rows[:6].tolist())}). "
            f"{remedy}; or, if the values are levels, list the column under `categorical`."
        )
