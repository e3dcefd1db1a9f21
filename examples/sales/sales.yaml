# Orders and revenue per store and product, from Parquet to Parquet with DuckDB.
#
#   python3 examples/sample_data.py sales    # needs the duckdb package
#   launcher run examples/sales/sales.yaml
params:
  input: data
  output: result
files: [partial.py, total.py]
setup: python3 -m pip install --quiet --target packages 'duckdb>=1.1'
stages:
  partial:
    each: {glob: "${input}/*.parquet", batch: 4}
    env: {PYTHONPATH: packages}
    run: python3 partial.py
  total:
    from: {partial: files}
    parallelism: 2
    env: {PYTHONPATH: packages}
    run: python3 total.py
    write: ${output}
