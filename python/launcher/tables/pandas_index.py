"""pandas keeps a table's index apart from its columns, and may store it only as a note. Here all data is in columns."""

import json

import pyarrow as pa


def to_columns(table: pa.Table, rows: list[range] | None = None) -> pa.Table:
    """Turns a named index into a column. `rows` says which part of a file the table is."""
    notes = table.schema.pandas_metadata
    if notes is None:
        return table
    for index in notes["index_columns"]:
        if isinstance(index, dict) and index["name"] is not None and str(index["name"]) not in table.column_names:
            whole = range(index["start"], index["stop"], index["step"])
            parts = [whole] if rows is None else [whole[part.start : part.stop] for part in rows]
            # The note outlives a change to the rows, and is then wrong.
            if sum(map(len, parts)) == table.num_rows:
                values = pa.array([value for part in parts for value in part], pa.int64())
                table = table.append_column(str(index["name"]), values)
    # The rest of the notes stays, since pandas would otherwise read integers with nulls as floats.
    return table.replace_schema_metadata(
        {**table.schema.metadata, b"pandas": json.dumps({**notes, "index_columns": []})}
    )


def without_row_numbers(table: pa.Table) -> pa.Table:
    """An index of integers that has no name, as a filter leaves it, means nothing outside of its partition."""
    indexes = (table.schema.pandas_metadata or {}).get("index_columns", [])
    unnamed = [field for field in table.schema if field.name in indexes and field.name.startswith("__index_level_")]
    for field in unnamed:
        if not pa.types.is_integer(field.type) and table.num_rows:
            raise TypeError("the function's DataFrame has values in an index with no name; call `reset_index()` on it")
    return table.drop_columns([field.name for field in unnamed])
