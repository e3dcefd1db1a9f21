# Tries a coarse grid of settings, then a fine one around the best of those, and prints the best of all.
#
#   launcher run examples/sweep/sweep.yaml
#   launcher run examples/sweep/sweep.yaml --rates 0.003,0.03
params:
  rates: [0.001, 0.01, 0.1]
files: [train.py, refine.py]
stages:
  coarse:
    each:
      matrix: {rate: "${rates}", depth: [2, 6, 10]}
    run: python3 train.py
  refine:
    from: {coarse: broadcast}
    parallelism: 1
    run: python3 refine.py
  fine:
    each: {from: refine, variables: [rate, depth]}
    run: python3 train.py
  best:
    from: {fine: broadcast}
    parallelism: 1
    run: sort -g | head -1
