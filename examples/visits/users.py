"""Turns CSV rows into `user<TAB>[team, country]`."""

import csv
import json
import sys

with open(sys.stdin.fileno(), encoding="utf-8", newline="") as rows:
    for row in csv.DictReader(rows):
        print(row["user"], json.dumps([row["team"], row["country"]]), sep="\t")
