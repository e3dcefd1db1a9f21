"""Makes a line of JSON from each row. However an export was saved, it arrives as UTF-8 and in whole rows."""

import csv
import json
import sys

for row in csv.DictReader(sys.stdin, delimiter=";"):
    print(json.dumps({"customer": row["Customer"], "name": row["Name"], "address": row["Address"]}))
