"""A column of text as its distinct cells, and the doubt that stops it from being read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tmlekit._base.arrays import Floats, Indices, Mask
from tmlekit._base.errors import listing

ALWAYS_MISSING = ("", "NA", ".", "#N/A", "NaN", "<NA>")
# Among levels these can mean something (a null genotype, Na for sodium); among numbers they cannot.
MISSING_NUMBER = r"(?i:na|n/a|n\.a\.|nan|nat|null|#null!|\\n|\.[a-z_])"


@dataclass(frozen=True)
class Cells:
    """A column's distinct texts, and which of them each row holds."""

    texts: Any  # Arrow strings
    codes: Indices  # -1 in gaps

    @classmethod
    def of(cls, column: Any, gaps: Sequence[str] = ALWAYS_MISSING) -> "Cells":
        """From Arrow strings, without their padding."""
        column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        encoded = (column.fill_null("") if column.null_count else column).dictionary_encode()
        texts = pc.replace_substring_regex(pc.utf8_trim_whitespace(encoded.dictionary), r'^"([^"]*)"$', r"\1")
        return cls(texts, np.asarray(encoded.indices)).without(np.asarray(pc.is_in(texts, pa.array(gaps))))

    def without(self, missing: Mask) -> "Cells":
        positions = np.append(np.where(missing, -1, np.cumsum(~missing) - 1), -1)
        return Cells(self.texts.filter(~missing), positions[self.codes]) if missing.any() else self

    def spread(self, values: Floats) -> Floats:
        """From a number or date for each text to one for each row."""
        return np.append(values, np.datetime64("NaT") if values.dtype.kind == "M" else np.nan)[self.codes]

    def as_levels(self, labels: Sequence[Any]) -> Any:
        levels = pd.Categorical(labels)
        return pd.Categorical.from_codes(np.concatenate([levels.codes, [-1]])[self.codes], dtype=levels.dtype)

    def rows_with(self, chosen: Mask) -> Mask:
        return np.append(chosen, False)[self.codes]

    def examples(self, chosen: Mask) -> str:
        return listing(text[:40] for text in self.texts.filter(chosen)[:6].to_pylist())


@dataclass
class Doubt(Exception):
    """To read these texts would be a guess. The reader of a file or of a frame words it for its own users."""

    odd: Mask  # among the distinct texts
    what: str  # follows the column's name, and leads up to the examples
    mend: str  # a change to the data that settles it
    option: str | None = None  # an option of the file reader that settles it
