"""Aggregates one batch of files, and leaves each task of the next stage the stores that fall to it."""

import os
import sys

import duckdb

partitions = int(os.environ["LAUNCHER_PARTITIONS"])
orders = duckdb.read_parquet(sys.stdin.read().splitlines())
orders.aggregate("store, product, count(*) AS orders, sum(amount) AS revenue").create("partial")
for task in range(partitions):
    share = duckdb.table("partial").filter(f"hash(store) % {partitions} = {task}")
    share.write_parquet(f"{os.environ['LAUNCHER_OUTPUT']}/{task}/partial.parquet")
