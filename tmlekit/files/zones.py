"""Time zones. A moment is read as the local clock showed it, so that a week has seven days when the clocks change."""

from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tmlekit.files.dtypes import as_text
from tmlekit.files.numbers import fits

TIME_OF_DAY = r"\d:\d\d(?::[\d.]+)?(?: ?[AaPp][Mm])?"
ZONE = r" ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)"
UTC = r" ?(?:Z|UTC|GMT|\+00(?::?00)?)"


def without_zones(texts: Any) -> Any:
    """Written moments without their offsets from UTC."""
    return pc.replace_substring_regex(texts, f"({TIME_OF_DAY}){ZONE}$", r"\1")


def are_in_utc(texts: Any) -> bool:
    """Whether written moments are in UTC, and so need not be local. At midnight they are plain dates."""
    is_midnight = fits(texts, rf".*[T ]00:00(?::[0.]+)?{UTC}")
    return bool(fits(texts, f".*{TIME_OF_DAY}{UTC}").all() and not is_midnight.all())


def zone_of(dates: "pd.Series[Any]") -> str | None:
    """The name of a column's zone. None if its times are local, as they are in text that gives each its offset."""
    if isinstance(dates.dtype, pd.ArrowDtype):
        dates = pa.chunked_array([pa.array(dates)]).to_pandas(date_as_object=False)
    if dates.dtype.kind == "M":
        return None if dates.dt.tz is None else str(dates.dt.tz)
    texts = pc.utf8_trim_whitespace(as_text(pd.Series(dates.dropna().unique(), dtype=object)))
    return "UTC" if are_in_utc(texts.filter(pc.not_equal(texts, ""))) else None
