"""What a worker does within one task of a table."""

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from ..tasks import built
from ..worker.attempt import Attempt
from . import pandas_index

Function = Callable[..., Any]
# This gives `None` for a task that has no partition, as a split in which no row group begins.
Evaluate = Callable[[Attempt], pa.Table | None]
Sink = Callable[[pa.Table, Attempt], None]

# Polars and DuckDB can give these types, which many of Arrow's own functions do not take.
_PLAIN_TYPES: dict[pa.DataType, pa.DataType] = {
    pa.string_view(): pa.large_string(),
    pa.binary_view(): pa.large_binary(),
}


_REMEDIES = {"Series": "call `to_frame()` on it", "LazyFrame": "call `collect()` on it"}


def run(evaluate: Evaluate, sink: Sink, attempt: Attempt) -> None:
    table = evaluate(attempt)
    if table is not None:
        sink(table, attempt)


def apply(function: Function, inputs: Sequence[Evaluate], attempt: Attempt) -> pa.Table | None:
    first = inputs[0](attempt)
    if first is None:
        return None
    others = [evaluate(attempt) for evaluate in inputs[1:]]
    return to_arrow(built(function)(first, *others))


def print_count(table: pa.Table, attempt: Attempt) -> None:
    attempt.write(b"%d\n" % table.num_rows)


def to_arrow(result: Any) -> pa.Table:
    kind = type(result).__name__
    if kind == "Series" or not (isinstance(result, dict) or hasattr(result, "__arrow_c_stream__")):
        remedy = _REMEDIES.get(kind, "return a table of pyarrow, DuckDB, Polars or pandas")
        raise TypeError(f"the function has returned a {kind}; {remedy}")
    table = result if isinstance(result, pa.Table) else pa.table(result)
    table = pandas_index.to_columns(pandas_index.without_row_numbers(table))
    return _with_types(table, lambda field: _PLAIN_TYPES.get(field.type, field.type))


def concatenate(tables: Sequence[pa.Table]) -> pa.Table:
    """A library has to guess the types of an empty table, so those count only if there is no other."""
    with_rows = [table for table in tables if table.num_rows]
    if not with_rows:
        return tables[0] if tables else pa.table({})
    # Arrow cannot put a dictionary's column together with a plain one.
    plain = {field.name for table in with_rows for field in table.schema if not pa.types.is_dictionary(field.type)}

    def common_type(field: pa.Field) -> pa.DataType:
        return field.type.value_type if field.name in plain and pa.types.is_dictionary(field.type) else field.type

    return pa.concat_tables([_with_types(table, common_type) for table in with_rows], promote_options="permissive")


def _with_types(table: pa.Table, type_of: Callable[[pa.Field], pa.DataType]) -> pa.Table:
    schema = pa.schema([field.with_type(type_of(field)) for field in table.schema], table.schema.metadata)
    return table if schema == table.schema else table.cast(schema)
