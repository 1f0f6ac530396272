"""The columns of a study's rows, and how to join tables that each add columns of their own."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

KEYS = ["scenario", "size", "estimator", "estimand"]
NUMBERS = ("estimate", "std_error", "ci_lower", "ci_upper", "p_value", "bounded_share", "out_of_range")
# What a replicate records. An estimator's extra outputs follow these.
SCHEMA = pa.schema(
    {"estimand": pa.string(), "replicate": pa.int64()}
    | dict.fromkeys(NUMBERS, pa.float64())
    | {"error": pa.string(), "warning": pa.string(), "seconds": pa.float64()}
    | {"machine_error": pa.bool_(), "attempt": pa.int64()}
)
# An extra column, in the rows whose truth depends on the replicate. It takes the place of the scenario's.
OWN_TRUTH = "replicate_truth"
# What a store adds to each row, before the scenario's parameters.
CONTEXT = (
    "configuration",
    "scenario",
    "size",
    "estimator",
    "seed",
    "truth",
    "truth_mcse",
    "log_scale",
    "confidence_level",
    "tmlekit_version",
    "software",
)
MEASURES = (
    "bias",
    "empirical_se",
    "model_se",
    "se_ratio",
    "mse",
    "rmse",
    "coverage",
    "bias_eliminated_coverage",
    "width",
    "power",
    "failure_rate",
    "warning_rate",
    "out_of_range_rate",
)
SUMMARY = ("replicates", "failures", "intervals", "outcome_model", "propensity_model", "reference", "pairs")
RESERVED = frozenset([*SCHEMA.names, *CONTEXT, *SUMMARY, *MEASURES, *(f"{name}_mcse" for name in MEASURES)])


def parameter_column(name: str) -> str:
    return f"{name}_parameter" if name in RESERVED else name


def common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Every column of any schema. Where types differ, numbers become floats and anything else becomes text."""
    types: dict[str, set[pa.DataType]] = {}
    for schema in schemas:
        for name, kind in zip(schema.names, schema.types, strict=True):
            types.setdefault(name, set()).add(kind)
    return pa.schema({name: _common_type(found - {pa.null()}) for name, found in types.items()})


def _common_type(types: set[pa.DataType]) -> pa.DataType:
    if len(types) <= 1:
        return next(iter(types), pa.null())
    return pa.float64() if types == {pa.int64(), pa.float64()} else pa.string()


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """The tables one below another, with gaps where one lacks a column."""
    if all(table.schema == tables[0].schema for table in tables):
        return pa.concat_tables(tables)
    schema = common_schema(table.schema for table in tables)
    alike = [table.cast(pa.schema(map(schema.field, table.column_names))) for table in tables]
    return pa.concat_tables(alike, promote_options="default")


def extra_column(values: Sequence[Any]) -> pa.Array:
    """Floats, or text if any value is text."""
    if any(isinstance(value, str) for value in values):
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    return pa.array(values, pa.float64())
