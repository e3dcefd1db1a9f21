# Visits per user, from gzipped web logs joined with a CSV file. A visit ends after 30 minutes without a request.
#
#   python3 examples/sample_data.py visits
#   launcher run examples/visits/visits.yaml
params:
  input: data
  output: result
files: [hits.py, users.py, visits.py]
stages:
  hits:
    read: ${input}/logs/*.gz
    run: python3 hits.py
  users:
    read: {path: "${input}/users.csv", header: repeat}
    run: python3 users.py
  visits:
    from: {hits: hash, users: hash}
    sorted: true # by user, and then by time
    parallelism: 3
    run: python3 visits.py
    write: {path: "${output}", compression: gzip}
