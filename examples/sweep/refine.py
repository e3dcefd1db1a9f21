"""Prints the settings around the best result on stdin, one JSON object to a line."""

import json
import sys

_, rate, depth = min([float(field) for field in line.split("\t")] for line in sys.stdin)
for factor in (0.5, 1, 2):
    for step in (-1, 0, 1):
        print(json.dumps({"rate": rate * factor, "depth": int(depth) + step}))
