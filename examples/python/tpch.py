"""TPC-H's queries 1, 3 and 5, with DuckDB on each partition: python tpch.py FOLDER 1|3|5

`tpchgen-cli parquet --scale-factor 1 --output-dir FOLDER` writes the tables.
"""

import sys
from collections.abc import Callable

import duckdb
import pyarrow

import launcher

database = launcher.per_worker(lambda: duckdb.connect(config={"threads": 1}))


def sql(query: str, *names: str) -> Callable[..., pyarrow.Table]:
    """Returns a function that runs the query on some partitions, which have these names in it."""

    def run(*tables: pyarrow.Table) -> pyarrow.Table:
        with database().cursor() as cursor:
            for name, table in zip(names, tables, strict=True):
                cursor.register(name, table)
            return cursor.sql(query).to_arrow_table()

    return run


def read(folder: str, table: str, columns: str) -> launcher.Table:
    return launcher.read_parquet(f"{folder}/{table}.parquet", columns=columns.split())


def pricing_summary(folder: str) -> launcher.Table:
    """Each partition is summed where it is read, so only a few rows move."""
    items = read(folder, "lineitem", "l_returnflag l_linestatus l_quantity l_extendedprice l_discount l_tax l_shipdate")
    partial_sums = """
        select l_returnflag, l_linestatus, count(*) as n, sum(l_quantity) as quantity, sum(l_discount) as discount,
          sum(l_extendedprice) as price, sum(l_extendedprice * (1 - l_discount)) as net,
          sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) as charge
        from items where l_shipdate <= date '1998-09-02' group by all"""
    totals = """
        select l_returnflag, l_linestatus, sum(quantity), sum(price), sum(net), sum(charge),
          sum(quantity) / sum(n), sum(price) / sum(n), sum(discount) / sum(n), sum(n)
        from sums group by all order by all"""
    return items.map_partitions(sql(partial_sums, "items")).repartition(1).map_partitions(sql(totals, "sums"))


def shipping_priority(folder: str) -> launcher.Table:
    """The customers are few, and are broadcast. Orders and their items meet by the order's key."""
    customers = read(folder, "customer", "c_custkey c_mktsegment").map_partitions(
        sql("select c_custkey from customers where c_mktsegment = 'BUILDING'", "customers")
    )
    early_orders = """
        select o_orderkey, o_orderdate, o_shippriority from orders join customers on o_custkey = c_custkey
        where o_orderdate < date '1995-03-15'"""
    orders = read(folder, "orders", "o_orderkey o_custkey o_orderdate o_shippriority").map_partitions(
        sql(early_orders, "orders", "customers"), customers.broadcast()
    )
    late_items = """
        select l_orderkey, l_extendedprice * (1 - l_discount) as net from items where l_shipdate > date '1995-03-15'"""
    items = read(folder, "lineitem", "l_orderkey l_extendedprice l_discount l_shipdate").map_partitions(
        sql(late_items, "items")
    )
    revenues = """
        select l_orderkey, sum(net) as revenue, o_orderdate, o_shippriority
        from items join orders on l_orderkey = o_orderkey group by all order by revenue desc, o_orderdate limit 10"""
    best = items.repartition(by="l_orderkey").map_partitions(
        sql(revenues, "items", "orders"), orders.repartition(by="o_orderkey")
    )
    return best.repartition(1).map_partitions(sql("from best order by revenue desc, o_orderdate limit 10", "best"))


def local_supplier_volume(folder: str) -> launcher.Table:
    """One region's nations narrow the customers and the suppliers, which narrow the two large tables."""
    in_asia = "select n_nationkey, n_name from nations join regions on n_regionkey = r_regionkey where r_name = 'ASIA'"
    regions = read(folder, "region", "r_regionkey r_name").broadcast()
    nations = (
        read(folder, "nation", "n_nationkey n_name n_regionkey")
        .map_partitions(sql(in_asia, "nations", "regions"), regions)
        .broadcast()
    )

    def of_asia(table: str, letter: str, key: str) -> launcher.Table:
        query = f"select {key}, n_nationkey, n_name from members join nations on {letter}_nationkey = n_nationkey"
        return read(folder, table, f"{key} {letter}_nationkey").map_partitions(
            sql(query, "members", "nations"), nations
        )

    orders_of_year = """
        select o_orderkey, n_nationkey, n_name from orders join customers on o_custkey = c_custkey
        where o_orderdate >= date '1994-01-01' and o_orderdate < date '1995-01-01'"""
    orders = read(folder, "orders", "o_orderkey o_custkey o_orderdate").map_partitions(
        sql(orders_of_year, "orders", "customers"), of_asia("customer", "c", "c_custkey").broadcast()
    )
    supplied_items = """
        select l_orderkey, n_nationkey, l_extendedprice * (1 - l_discount) as net
        from items join suppliers on l_suppkey = s_suppkey"""
    items = read(folder, "lineitem", "l_orderkey l_suppkey l_extendedprice l_discount").map_partitions(
        sql(supplied_items, "items", "suppliers"), of_asia("supplier", "s", "s_suppkey").broadcast()
    )
    revenues = """
        select n_name, sum(net) as revenue
        from items join orders on l_orderkey = o_orderkey and items.n_nationkey = orders.n_nationkey group by all"""
    sums = items.repartition(by="l_orderkey").map_partitions(
        sql(revenues, "items", "orders"), orders.repartition(by="o_orderkey")
    )
    totals = "select n_name, sum(revenue) as revenue from sums group by all order by revenue desc"
    return sums.repartition(1).map_partitions(sql(totals, "sums"))


QUERIES = {"1": pricing_summary, "3": shipping_priority, "5": local_supplier_volume}

if __name__ == "__main__":
    result = QUERIES[sys.argv[2]](sys.argv[1]).collect()
    for row in zip(*(column.to_pylist() for column in result.columns), strict=True):
        print(*row, sep="\t")
