"""Joins a share of the events with all customers, and leaves a Parquet file in the folder of each day."""

import os

import duckdb

os.chdir(os.environ["LAUNCHER_INPUTS"])
# With the columns given, a share that has no rows is a table too.
duckdb.execute(
    """CREATE TABLE activity AS
       FROM read_ndjson('events', columns = {day: 'DATE', event: 'BIGINT', customer: 'TEXT', cents: 'BIGINT'}) AS e
       LEFT JOIN read_ndjson('customers', columns = {customer: 'TEXT', name: 'TEXT', address: 'TEXT'}) AS c
       USING (customer)"""
)
os.chdir(os.environ["LAUNCHER_OUTPUT"])
task = int(os.environ["LAUNCHER_TASK"])
duckdb.execute(f"COPY activity TO '.' (FORMAT parquet, PARTITION_BY (day), FILENAME_PATTERN 'task-{task}-{{i}}')")
