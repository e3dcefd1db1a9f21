"""Tables: Arrow data in partitions, to each of which the user brings DuckDB, Polars, pandas or pyarrow."""

from importlib.util import find_spec

if find_spec("pyarrow") is None:
    raise ModuleNotFoundError("tables need pyarrow; install it, or the launcher's extra `tables`", name="pyarrow")

from .table import Table, read_csv, read_parquet

__all__ = ["Table", "read_csv", "read_parquet"]
