# Stage 3 reads 0 and 2, and 2 reads 1. So 0 and 1 start together, then 2, then 3.
#
#   launcher info examples/stages.yaml
#   launcher run examples/stages.yaml
name: stages

stages:
  prices:
    run: printf 'apple\t3\npear\t4\n'

  orders:
    each: [apple, pear, apple]
    run: printf '%s\t1\n' "$LAUNCHER_ITEM"

  totals:
    from: {orders: hash}
    sorted: true
    parallelism: 2
    run: cut -f1 | uniq -c | awk '{print $2 "\t" $1}'

  revenue:
    from: {prices: broadcast, totals: forward}
    run: |
      cd "$LAUNCHER_INPUTS"
      awk 'FILENAME == "prices" {price[$1] = $2; next} {print $1 "\t" $2 * price[$1]}' prices totals
