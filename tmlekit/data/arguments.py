"""The shapes that the arguments of ``fit`` may have: columns are given by name, never by their values."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
import pydantic

from tmlekit._base.errors import OptionError

SHAPES = ("the name of one column", "the name of a column, or a list of names", "a list of names for each step")


def is_list(value: Any) -> bool:
    if isinstance(value, str | bytes | type | pydantic.BaseModel):
        return False
    return isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0


def _holds_values(value: Any) -> bool:
    """An array or a series can hold names too, but names neither repeat nor have fractions."""
    if not hasattr(value, "dtype") or np.ndim(value) != 1:
        return False
    series = pd.Series(np.asarray(value))
    return series.dtype.kind in "fb" or bool(series.dropna().astype(str).duplicated().any())


def _names(depth: int, value: Any, field: pydantic.ValidationInfo) -> Any:
    """Names, in lists nested at most ``depth`` deep. An iterator becomes a list, so that it can be read twice."""

    def checked(value: Any, depth_left: int) -> Any:
        if _holds_values(value):
            raise OptionError(
                f"`{field.field_name}` takes {SHAPES[depth]}, not the values themselves. "
                "Put them in a column of the table, and pass its name."
            )
        # A tuple in a name's place is a name: pandas uses them for columns with several header rows.
        if is_list(value) and not (depth_left == 0 and isinstance(value, tuple)):
            if depth_left == 0:
                combine = " To combine several columns, make one column of them first." if depth == 0 else ""
                raise OptionError(
                    f"`{field.field_name}` takes {SHAPES[depth]}, but has a list in a name's place.{combine}"
                )
            items = [checked(item, depth_left - 1) for item in value]
            return items if isinstance(value, Iterator | list) else value
        if not pd.api.types.is_hashable(value) or value is pd.NA:
            raise OptionError(f"`{field.field_name}` takes {SHAPES[depth]}, not a {type(value).__name__}.")
        return value

    return value if isinstance(value, str) else checked(value, depth)


def _one_value(value: Any, field: pydantic.ValidationInfo) -> Any:
    if value is not None and (not pd.api.types.is_scalar(value) or pd.isna(value)):
        raise OptionError(f"`{field.field_name}` takes one value that occurs in its column, not {value!r:.60}.")
    return value


OneName = Annotated[Any, pydantic.AfterValidator(partial(_names, 0))]
Names = Annotated[Any, pydantic.AfterValidator(partial(_names, 1))]
NameLists = Annotated[Any, pydantic.AfterValidator(partial(_names, 2))]
OneValue = Annotated[Any, pydantic.AfterValidator(_one_value)]
