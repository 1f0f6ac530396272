"""Makes components from their written options, with each column and level spelt as the table spells it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from tmlekit._base.errors import DataError, OptionError, did_you_mean
from tmlekit.cli.columns import Columns, names_in
from tmlekit.cli.components import Option, factory_of, options_of
from tmlekit.data.long.people import MOST_TIMES
from tmlekit.files.contract import FileOptions
from tmlekit.files.levels import level_key
from tmlekit.files.names import Header
from tmlekit.files.reading import read_table
from tmlekit.plugin.forms import Refers
from tmlekit.plugin.registry import Kind
from tmlekit.plugin.resolving import resolve


def level_in(columns: Sequence["pd.Series[Any]"], given: Any) -> Any:
    """The value in these columns that a user means, who may have typed a number as text, or a label in another case."""
    levels = [level for column in columns if column.dtype.kind not in "iuf" for level in column.dropna().unique()]
    for spelling in (str, level_key):
        for level in levels:
            if spelling(str(level)) == spelling(str(given)):
                return level.item() if isinstance(level, np.generic) else level
    with suppress(ValueError):
        number = float(str(given).strip("%$£€ "))
        return int(number) if number.is_integer() else number
    return given


def levels_in(columns: Sequence["pd.Series[Any]"], given: Any) -> list[Any]:
    """The same for several, in a list or separated by commas."""
    found = Header([str(level) for column in columns for level in column.dropna().unique()], "the levels")
    return [level_in(columns, level) for level in names_in(given, found) if level]


def numbers_in(text: str, key: str) -> list[float]:
    """Numbers separated by commas, or FROM:TO:BY with both ends."""
    if text.count(":") != 2:
        return [number_in(time, key) for time in text.split(",")]
    start, end, width = (number_in(part, key) for part in text.split(":"))
    steps = (end - start) / width if width > 0 else 0
    if not 0.5 < steps <= MOST_TIMES or abs(steps - round(steps)) > 1e-6:
        raise OptionError(f"In `{key}`, {text} must reach its end in a whole number of steps, at most {MOST_TIMES:,}.")
    return [float(time) for time in np.linspace(start, end, round(steps) + 1)]


def number_in(text: str, key: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise OptionError(f"`{key}` takes numbers, and not {text!r}.") from None


@dataclass
class Builder:
    """Knows the table that was read."""

    data: pd.DataFrame
    columns: Columns
    covariates: Sequence[str]
    file: FileOptions
    treatments: Sequence[str] = field(default_factory=list)

    def build(self, kind: Kind, written: Mapping[str, Any], inner: Callable[[Any, Option], Any] | None = None) -> Any:
        """``inner`` makes the estimands and policies among the options."""
        factory = factory_of(kind, written)
        options = {key: value for key, value in written.items() if key != "name"}
        if hasattr(factory, "model_fields"):  # a constructor of its own might complain of something else first
            for key in options.keys() - options_of(factory):
                raise OptionError(f"{factory.__name__} has no option {key!r}. {did_you_mean(key, options_of(factory))}")
        for key, option in options_of(factory).items():
            if inner is not None and option.refers_to("policies"):
                options[key] = inner(written.get(key), option)
            elif key not in written:
                continue
            elif inner is not None and option.refers_to("estimand"):
                options[key] = inner(written[key], option)
            elif option.refers_to("table"):
                own = [name for name, other in options_of(factory).items() if other.refers and other.refers.of == key]
                options[key] = self._second_table(written[key], [written[name] for name in own if name in written], key)
            else:
                options[key] = self.value(key, option, written)
        return (
            resolve(kind, {"name": written["name"], **options})
            if factory is not written["name"]
            else factory(**options)
        )

    def value(self, key: str, option: Option, written: Mapping[str, Any]) -> Any:
        """An option as Python takes it."""
        given, refers = written[key], option.refers
        if refers is None:
            return given
        if option.names_columns:
            return self._kept(self.columns.read(key, given, option), key)
        if refers.to == "covariate":
            return self.covariates_in(given) if option.is_list else self.covariate(given)
        if refers.to == "numbers" and isinstance(given, str):
            return numbers_in(given, key)
        if refers.to == "level":
            names = self.treatments
            if refers.of is not None:
                names = self.columns.read(refers.of, written.get(refers.of, ()), Option(Refers("column"), is_list=True))
            columns = [self.data[name] for name in names]
            return levels_in(columns, given) if option.is_list else level_in(columns, given)
        return given

    def treatment_level(self, given: Any) -> Any:
        return level_in([self.data[name] for name in self.treatments], given)

    def covariate(self, name: Any) -> str:
        return self.covariates[self._baseline.find(str(name))]

    def covariates_in(self, given: Any) -> list[str]:
        return [self.covariate(name) for name in names_in(given, self._baseline) if name]

    @property
    def _baseline(self) -> Header:
        return Header(self.covariates, "the baseline covariates")

    def _kept(self, names: Any, key: str) -> Any:
        for name in names if isinstance(names, list) else [names]:
            if name in self.columns.positions and name not in self.data:
                raise OptionError(f"`{key}` needs a file with a row per person, or {name!r} among the `covariates`.")
        return names

    def _second_table(self, given: Any, further: Sequence[Any], key: str) -> pd.DataFrame:
        """Its covariates are read as the first table's were, and under the same spellings."""
        own = dict(given) if isinstance(given, Mapping) else {"path": given}
        if not isinstance(path := own.pop("path", None), str):
            raise OptionError(f'`{key}` is the name of a file, or a table such as {{path = "b.xlsx", sheet = "Data"}}.')
        header = self.columns.header

        def fitting(pattern: str) -> list[str]:
            return [name for name in self.covariates if self.columns.positions.get(name) in header.match(pattern)]

        options: dict[str, Any] = {name: getattr(self.file, name) for name in ("decimal", "encoding", "date_format")}
        for kind in ("categorical", "numeric", "verbatim", "dates"):
            options[kind] = [name for pattern in getattr(self.file, kind) for name in fitting(pattern)]
        options["missing"] = {}
        for pattern, codes in self.file.missing.items():
            for name in ["*"] if pattern == "*" else fitting(pattern):
                options["missing"].setdefault(name, []).extend(codes)
        if not options["dates"] and not any(self.data[name].dtype.kind == "M" for name in self.covariates):
            del options["date_format"]
        names = [*self.covariates, *(name for entry in further for name in names_in(entry, Header([], "")))]
        try:
            table = read_table(path, names, **options | own)
        except DataError as error:
            raise DataError(f"In the table for `{key}`: {error}") from error
        for name in self.covariates:
            if all(isinstance(frame[name].dtype, pd.CategoricalDtype) for frame in (table, self.data)):
                spellings = {level: level_in([self.data[name]], level) for level in table[name].cat.categories}
                table[name] = table[name].astype(object).map(spellings).astype("category")
        return table
