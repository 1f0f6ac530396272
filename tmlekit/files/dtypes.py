"""The one way from a library's column, whatever its dtype, to the few kinds that we tell apart."""

from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

Content = Literal["numbers", "booleans", "dates", "durations", "categories", "labels"]

NUMBER_TYPES = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
MICROSECONDS = pa.timestamp("us")  # unlike nanoseconds, these reach every year from 1 to 9999


def plain_column(column: "pd.Series[Any]") -> tuple[Content, Any]:
    """What a column holds, and its values in one form for each kind of content.

    A gap often changes the dtype that a library gives, to ``object`` say, so the values decide and not the dtype.
    Numbers, dates (by the local clock) and durations come as NumPy arrays, and the rest as a Series.
    """
    if isinstance(column.dtype, pd.ArrowDtype):
        column = pa.chunked_array([pa.array(column)]).to_pandas(date_as_object=False)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "categories", column
    if column.dtype.kind == "M":
        moments = column if column.dt.tz is None else column.dt.tz_localize(None)
        return "dates", moments.to_numpy().astype("datetime64[us]")
    if column.dtype == object and column.hasnans:
        column = column.where(column.notna(), None)  # NaN, NaT and NA alike
    inferred = pd.api.types.infer_dtype(column)
    if inferred == "integer" and not column.hasnans and (whole := np.asarray(column.infer_objects())).dtype != object:
        return "numbers", whole
    if inferred in NUMBER_TYPES:
        is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind == "f"
        return "numbers", column.to_numpy() if is_plain else column.to_numpy(dtype=float, na_value=np.nan)
    if inferred == "boolean":
        return "booleans", column.astype("boolean" if column.hasnans else bool)
    if inferred in ("date", "datetime", "datetime64"):
        if inferred == "datetime":
            column = pd.Series([moment and moment.replace(tzinfo=None) for moment in column], dtype=object)
        moments = pa.array(column, MICROSECONDS if inferred == "datetime" else None)
        return "dates", moments.cast(MICROSECONDS, safe=False).to_numpy(zero_copy_only=False)
    if inferred == "time":
        column, inferred = column.map(lambda time: f"{time:%H:%M:%S.%f}", na_action="ignore"), "timedelta"
    if inferred in ("timedelta", "timedelta64"):
        return "durations", pd.to_timedelta(column).to_numpy()
    return "labels", column


def as_text(labels: "pd.Series[Any]") -> Any:
    """Labels as Arrow strings, with a null in each gap."""
    if pd.api.types.infer_dtype(labels) not in ("string", "bytes"):
        labels = labels.astype(object).map(str, na_action="ignore")
    texts = pa.array(labels, from_pandas=True).cast(pa.string())
    return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
