"""Runs a query on the tables that it names: python python_tpch.py PySpark|DuckDB FOLDER QUERY_FILE"""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path


def with_spark(tables: list[Path], query: str) -> Iterable[Sequence[object]]:
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.config("spark.ui.enabled", "false").getOrCreate()
    for table in tables:
        spark.read.parquet(str(table)).createTempView(table.stem)
    return list(spark.sql(query).collect())


def with_duckdb(tables: list[Path], query: str) -> Iterable[Sequence[object]]:
    import duckdb

    for table in tables:
        duckdb.read_parquet(str(table)).create_view(table.stem)
    return duckdb.execute(query).fetchall()


if __name__ == "__main__":
    text = Path(sys.argv[3]).read_text()
    named = [table for table in Path(sys.argv[2]).iterdir() if table.stem in text.split()]
    for row in {"PySpark": with_spark, "DuckDB": with_duckdb}[sys.argv[1]](named, text):
        print(*row, sep="\t")
