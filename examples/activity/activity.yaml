# A table of purchases in Parquet, with a partition for each day. It joins gzipped events with spreadsheet exports.
#
#   python3 examples/sample_data.py activity
#   launcher run examples/activity/activity.yaml                              # every day
#   launcher run examples/activity/activity.yaml --days 2026-03-02            # one day again
#   launcher run examples/activity/activity.yaml --days '2026-03-{03..07}'    # a backfill
params:
  input: data
  output: result
  days: "*"
files: [customers.py, events.py, join.py]
env: {PYTHONPATH: packages, PYTHONUTF8: 1}
setup: python3 -m pip install --quiet --target packages 'duckdb>=1.1'
stages:
  customers:
    read: {path: "${input}/customers/*.csv", header: repeat}
    run: python3 customers.py
  events:
    read: ${input}/events/day=${days}
    run: python3 events.py
  join:
    from: {customers: broadcast, events: rebalance}
    parallelism: 2
    run: python3 join.py
    write: {path: "${output}", replace: partitions}
