"""Adds up what each task of the first stage left for this one."""

import os

import duckdb

partial = duckdb.read_parquet(f"{os.environ['LAUNCHER_INPUTS']}/partial/*/*.parquet")
totals = partial.aggregate("store, product, sum(orders)::BIGINT AS orders, sum(revenue) AS revenue")
totals.write_parquet(f"{os.environ['LAUNCHER_OUTPUT']}/sales-{os.environ['LAUNCHER_TASK']}.parquet")
